dunnock_test(chat USES dunnock_conversation dunnock_testing dunnock_loading)

add_executable(chat_driver driver/main.cpp)
target_link_libraries(chat_driver PRIVATE dunnock_chat)
target_compile_options(chat_driver PRIVATE -O0)
