dunnock_test(text USES dunnock_text)

add_executable(text_driver driver/main.cpp)
target_link_libraries(text_driver PRIVATE dunnock_text)
