dunnock_test(simd USES dunnock_base)
dunnock_add_kernels(simd_test kernels/operations.cpp)
