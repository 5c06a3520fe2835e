dunnock_library(media USES dunnock_base PkgConfig::crypto)
add_subdirectory(codecs)
