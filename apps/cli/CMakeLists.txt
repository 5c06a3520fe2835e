file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(dunnock_cli ${sources})
dunnock_unity(dunnock_cli)
set_target_properties(dunnock_cli PROPERTIES OUTPUT_NAME dunnock RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(dunnock_cli PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/apps)
target_link_libraries(dunnock_cli PRIVATE dunnock fmt::fmt CLI11::CLI11 PkgConfig::edit PkgConfig::utf8proc)
if(DUNNOCK_SERVER)
  target_link_libraries(dunnock_cli PRIVATE dunnock_server)
  set_source_files_properties(serve.cpp PROPERTIES COMPILE_DEFINITIONS DUNNOCK_SERVER)
endif()
set_source_files_properties(parse.cpp PROPERTIES COMPILE_DEFINITIONS DUNNOCK_VERSION="${PROJECT_VERSION}")

foreach(shell bash zsh fish)
  file(READ completion/dunnock.${shell} ${shell})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS completion/dunnock.${shell})
endforeach()
configure_file(completion/scripts.inc.in completion_scripts.inc @ONLY)
set_source_files_properties(completion.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

# Reading flags is slow to optimise, and runs once.
set_source_files_properties(completion.cpp flags.cpp option_flags.cpp parse.cpp syntax.cpp
                            PROPERTIES COMPILE_OPTIONS -O0)
