dunnock_test(base USES dunnock_base)

if(WIN32)
  file(GLOB own CONFIGURE_DEPENDS windows/*.cpp)
else()
  file(GLOB own CONFIGURE_DEPENDS posix/*.cpp)
endif()
target_sources(base_test PRIVATE ${own})
set_source_files_properties(posix/topology_test.cpp PROPERTIES COMPILE_DEFINITIONS DUNNOCK_HWLOC=$<BOOL:${DUNNOCK_HWLOC}>)
