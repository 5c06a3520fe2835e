dunnock_library(chat USES dunnock_constraint dunnock_media PkgConfig::utf8proc)
