dunnock_library(base USES fmt::fmt nlohmann_json::nlohmann_json PkgConfig::xxhash dunnock_utfcpp Threads::Threads)

# os/posix and os/windows define the same functions.
get_target_property(sources dunnock_base SOURCES)
if(WIN32)
  list(FILTER sources EXCLUDE REGEX "/base/os/posix/")
else()
  list(FILTER sources EXCLUDE REGEX "/base/os/windows/")
endif()
set_target_properties(dunnock_base PROPERTIES SOURCES "${sources}")
