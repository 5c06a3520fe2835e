# Most of the time for one source goes on the standard library's headers and templates, which a unity build shares.
function(dunnock_unity target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${DUNNOCK_UNITY} UNITY_BUILD_BATCH_SIZE 20)
  # g++ takes an included source for a header, where a member of a local type would be a mistake.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

# dunnock_library(NAME USES targets...) builds the current folder as the library dunnock_NAME.
# Sources in its kernels/ folder are compiled once for each kernel set. A folder inside it with a
# CMakeLists.txt is left out, and may be a library of its own.
function(dunnock_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cpp)
  list(REMOVE_ITEM sources ${kernels})
  file(GLOB inner_lists */CMakeLists.txt)
  foreach(inner_list IN LISTS inner_lists)
    get_filename_component(inner ${inner_list} DIRECTORY)
    file(GLOB_RECURSE inner_sources ${inner}/*.cpp)
    list(REMOVE_ITEM sources ${inner_sources})
  endforeach()
  add_library(dunnock_${name} STATIC ${sources})
  dunnock_unity(dunnock_${name})
  target_include_directories(dunnock_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(dunnock_${name} PUBLIC ${arg_USES})
  set_property(GLOBAL APPEND PROPERTY DUNNOCK_OBJECT_TARGETS dunnock_${name})
  if(kernels)
    dunnock_add_kernels(dunnock_${name} ${kernels})
  endif()
endfunction()
