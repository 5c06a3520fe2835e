dunnock_test(options USES dunnock_options)
