# The C interface: the shared library libdunnock, which exports the functions of <dunnock/c.h> and nothing else.

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(dunnock_c_objects OBJECT ${sources})
dunnock_unity(dunnock_c_objects)
target_include_directories(dunnock_c_objects PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(dunnock_c_objects PUBLIC DUNNOCK_C_BUILD PRIVATE DUNNOCK_VERSION="${PROJECT_VERSION}")
target_link_libraries(dunnock_c_objects PUBLIC fmt::fmt)

add_library(dunnock_c SHARED $<TARGET_OBJECTS:dunnock_c_objects>)
add_library(dunnock::c ALIAS dunnock_c)
# SOVERSION rises only with a change that breaks programs which are linked already.
set_target_properties(dunnock_c PROPERTIES OUTPUT_NAME dunnock EXPORT_NAME c LINKER_LANGUAGE CXX
                      VERSION ${PROJECT_VERSION} SOVERSION 0
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(dunnock_c INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

# On Windows, a DLL exports only what the header marks.
if(APPLE)
  target_link_options(dunnock_c PRIVATE "LINKER:-exported_symbol,_dunnock_*" LINKER:-dead_strip)
elseif(NOT WIN32)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_link_options(dunnock_c PRIVATE "LINKER:--version-script=${exports}" LINKER:--as-needed LINKER:--gc-sections)
  set_target_properties(dunnock_c PROPERTIES LINK_DEPENDS ${exports})
  # clang leaves a sanitizer's runtime to the program.
  if(NOT CMAKE_CXX_FLAGS_DEBUG MATCHES "-fsanitize=")
    target_link_options(dunnock_c PRIVATE LINKER:--no-undefined)
  endif()
endif()

target_link_libraries(dunnock_c PRIVATE dunnock)
