dunnock_library(serving USES dunnock_session)
