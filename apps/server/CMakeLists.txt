# The page is compiled in, so that the program is one file.
foreach(kind html css js)
  file(READ page/page.${kind} page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/page.${kind})
endforeach()
configure_file(page/page_files.inc.in page_files.inc @ONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(dunnock_server STATIC ${sources})
dunnock_unity(dunnock_server)
target_include_directories(dunnock_server PRIVATE . ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(dunnock_server PRIVATE dunnock fmt::fmt dunnock_beast PkgConfig::crypto Threads::Threads)
