dunnock_library(testing USES dunnock_session)
