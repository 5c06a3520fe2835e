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

if(DUNNOCK_DOWNLOADS OR DUNNOCK_CODECS)
  target_link_libraries(dunnock_c PRIVATE dunnock)
  return()
endif()

# The small core holds the few libraries that are left. It links dunnock's file, since the target brings the shared ones.
target_sources(dunnock_c PRIVATE core/fmt.cpp)
target_include_directories(dunnock_c PRIVATE $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
add_dependencies(dunnock_c dunnock)
target_link_libraries(dunnock_c PRIVATE $<TARGET_FILE:dunnock>)
foreach(module pcre2 utf8proc xxhash crypto)
  list(GET ${module}_LIBRARIES 0 name)
  find_library(DUNNOCK_${module}_ARCHIVE lib${name}.a HINTS ${${module}_LIBDIR})
  if(NOT DUNNOCK_${module}_ARCHIVE)
    message(FATAL_ERROR "A build without downloads and codecs links lib${name}.a, which is missing")
  endif()
  target_link_libraries(dunnock_c PRIVATE ${DUNNOCK_${module}_ARCHIVE})
endforeach()
target_link_libraries(dunnock_c PRIVATE Threads::Threads $<$<BOOL:${DUNNOCK_CUDA}>:CUDA::cudart_static>)
