dunnock_library(constraint USES dunnock_base PkgConfig::utf8proc)
