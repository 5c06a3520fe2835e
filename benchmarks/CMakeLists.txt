# Each X_benchmark.cpp is the program X_benchmark. A comment line `// Uses: dunnock_base dunnock_sampling` in it links
# those folders alone, in place of the whole library.
file(GLOB sources CONFIGURE_DEPENDS *_benchmark.cpp)
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  file(STRINGS ${source} uses REGEX "^// Uses: " LIMIT_COUNT 1)
  string(REGEX MATCHALL "dunnock_[a-z0-9_]+" uses "${uses}")
  if(NOT uses)
    set(uses dunnock)
  endif()
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE ${uses} fmt::fmt)
endforeach()
