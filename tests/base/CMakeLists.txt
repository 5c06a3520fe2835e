dunnock_test(base USES dunnock_base)
