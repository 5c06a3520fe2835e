dunnock_test(batch USES dunnock_batch dunnock_testing)
