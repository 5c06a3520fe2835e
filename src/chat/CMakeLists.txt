dunnock_library(chat USES dunnock_constraint PkgConfig::utf8proc)
