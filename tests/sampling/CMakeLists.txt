dunnock_test(sampling USES dunnock_sampling)
