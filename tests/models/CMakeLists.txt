dunnock_test(models USES dunnock_models dunnock_session)
