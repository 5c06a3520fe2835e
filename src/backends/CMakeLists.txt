dunnock_room(backends USES dunnock_formats dunnock_sampling)
add_subdirectory(cpu)
add_subdirectory(cuda)
