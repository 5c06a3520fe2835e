add_subdirectory(shared)
add_subdirectory(cpu)
add_subdirectory(cuda)
