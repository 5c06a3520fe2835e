dunnock_library(text USES dunnock_base dunnock_formats PkgConfig::pcre2 PkgConfig::utf8proc)
