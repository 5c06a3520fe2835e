# The one library that C++ programs link: the objects of every folder, with the public headers alone.
include(GNUInstallDirs)

add_library(dunnock STATIC)
add_library(dunnock::dunnock ALIAS dunnock)
get_property(parts GLOBAL PROPERTY DUNNOCK_OBJECT_TARGETS)
foreach(part IN LISTS parts)
  target_sources(dunnock PRIVATE $<TARGET_OBJECTS:${part}>)
endforeach()
set_target_properties(dunnock PROPERTIES LINKER_LANGUAGE CXX)
target_compile_features(dunnock PUBLIC cxx_std_20)
target_include_directories(dunnock PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                          $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

# An installed copy finds the same libraries anew: see dunnock-config.cmake.in.
add_library(dunnock_dependencies INTERFACE)
target_link_libraries(dunnock_dependencies INTERFACE fmt::fmt PkgConfig::pcre2 PkgConfig::utf8proc PkgConfig::xxhash
                                                     PkgConfig::crypto dunnock_csv Threads::Threads
                                                     ${DUNNOCK_CODEC_TARGETS})
if(DUNNOCK_DOWNLOADS)
  target_link_libraries(dunnock_dependencies INTERFACE CURL::libcurl)
endif()
if(DUNNOCK_HWLOC)
  target_link_libraries(dunnock_dependencies INTERFACE PkgConfig::hwloc)
endif()
if(DUNNOCK_CUDA)
  target_link_libraries(dunnock_dependencies INTERFACE CUDA::cudart_static)
endif()
target_link_libraries(dunnock PRIVATE $<BUILD_INTERFACE:dunnock_dependencies>)
target_link_libraries(dunnock INTERFACE $<INSTALL_INTERFACE:dunnock::dependencies>)
