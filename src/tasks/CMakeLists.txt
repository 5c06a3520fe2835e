dunnock_library(tasks USES dunnock_base dunnock_sampling)
