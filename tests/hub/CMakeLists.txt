add_executable(hub_driver driver/main.cpp)
target_link_libraries(hub_driver PRIVATE dunnock_loading)
