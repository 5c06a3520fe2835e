# The page is compiled in, so that the program is one file.
file(GLOB page_files CONFIGURE_DEPENDS page/*)
set(page_source ${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp)
add_custom_command(OUTPUT ${page_source} DEPENDS ${page_files} embed_page.cmake VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/page -DOUTPUT=${page_source}
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_page.cmake)
set_source_files_properties(${page_source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(dunnock_server STATIC ${sources} ${page_source})
dunnock_unity(dunnock_server)
target_include_directories(dunnock_server PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(dunnock_server PRIVATE dunnock fmt::fmt dunnock_beast PkgConfig::crypto PkgConfig::md4c
                                             Threads::Threads)
