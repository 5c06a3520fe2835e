add_executable(media_driver driver/main.cpp)
target_link_libraries(media_driver PRIVATE dunnock_media)
