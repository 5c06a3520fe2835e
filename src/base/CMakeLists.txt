dunnock_library(base USES fmt::fmt nlohmann_json::nlohmann_json PkgConfig::xxhash dunnock_utfcpp Threads::Threads)

# os/posix and os/windows define the same functions.
get_target_property(sources dunnock_base SOURCES)
if(WIN32)
  list(FILTER sources EXCLUDE REGEX "/base/os/posix/")
else()
  list(FILTER sources EXCLUDE REGEX "/base/os/windows/")
endif()
if(DUNNOCK_HWLOC)
  list(FILTER sources EXCLUDE REGEX "/topology_absent.cpp")
  target_link_libraries(dunnock_base PRIVATE PkgConfig::hwloc)
else()
  list(FILTER sources EXCLUDE REGEX "/topology.cpp")
endif()
set_target_properties(dunnock_base PROPERTIES SOURCES "${sources}")

# The tests of emulated kernel sets link their own processor in its place. And only programs that ask for the topology
# should need hwloc.
set_source_files_properties(os/processor.cpp os/topology.cpp os/topology_absent.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
