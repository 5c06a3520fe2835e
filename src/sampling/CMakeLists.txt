dunnock_library(sampling USES dunnock_base)
