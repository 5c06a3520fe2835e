dunnock_test(formats USES dunnock_formats)

add_executable(formats_driver driver/main.cpp)
target_link_libraries(formats_driver PRIVATE dunnock_formats)
