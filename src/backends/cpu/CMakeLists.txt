dunnock_library(cpu USES dunnock_backends)
