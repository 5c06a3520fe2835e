dunnock_library(models USES dunnock_formats)
