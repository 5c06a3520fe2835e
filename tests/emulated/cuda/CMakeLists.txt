# The CUDA executor with its kernels compiled for the host. Linked first, it replaces the library's.
add_library(emulated_cuda OBJECT device.cpp kernels.cpp threads.cpp)
target_sources(emulated_cuda INTERFACE $<TARGET_OBJECTS:dunnock_cuda_host>)
target_include_directories(emulated_cuda PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(emulated_cuda PUBLIC dunnock_backends)
# The kernels read words of any memory, and the fibers jump between stacks.
target_compile_options(emulated_cuda PRIVATE -fno-strict-aliasing -Wno-unknown-pragmas -U_FORTIFY_SOURCE)

add_executable(emulated_cuda_test device_test.cpp $<TARGET_OBJECTS:backends_test>)
target_link_libraries(emulated_cuda_test PRIVATE emulated_cuda dunnock_cpu GTest::gtest_main)
add_test(NAME emulated_cuda COMMAND emulated_cuda_test --gtest_filter=*Cuda*)
set_tests_properties(emulated_cuda PROPERTIES FAIL_REGULAR_EXPRESSION SKIPPED)

add_executable(emulated_cuda_cli $<TARGET_OBJECTS:dunnock_cli>)
set_target_properties(emulated_cuda_cli PROPERTIES OUTPUT_NAME dunnock)
target_link_libraries(emulated_cuda_cli PRIVATE emulated_cuda $<TARGET_PROPERTY:dunnock_cli,LINK_LIBRARIES>)
