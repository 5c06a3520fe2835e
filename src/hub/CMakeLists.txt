dunnock_library(hub USES dunnock_formats CURL::libcurl PkgConfig::crypto)
target_compile_definitions(dunnock_hub PRIVATE DUNNOCK_USER_AGENT="dunnock/${PROJECT_VERSION}")
