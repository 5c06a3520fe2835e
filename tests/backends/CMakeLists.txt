dunnock_test(backends USES dunnock_cpu dunnock_cuda)
