dunnock_test(cpu USES dunnock_cpu)
