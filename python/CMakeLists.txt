# The Python package. `pip install` builds it through scikit-build-core. With -DDUNNOCK_PYTHON=INTERPRETER, any other
# build folder gets a copy that can be imported from its python/ folder.
if(DUNNOCK_PYTHON)
  set(Python_EXECUTABLE ${DUNNOCK_PYTHON})
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# For the stable ABI of Python 3.11, nanobind's own core must stay outside, in the package nanobind-backend.
set(stable_abi "")
if(SKBUILD_SABI_VERSION)
  set(stable_abi BACKEND_MODULE nanobind_backend)
endif()
nanobind_add_module(dunnock_python ${stable_abi} NB_SUPPRESS_WARNINGS src/embedding.cpp src/many.cpp src/module.cpp
  src/options.cpp src/results.cpp)
dunnock_unity(dunnock_python)
target_link_libraries(dunnock_python PRIVATE dunnock)
set_source_files_properties(src/module.cpp PROPERTIES COMPILE_DEFINITIONS DUNNOCK_VERSION="${PROJECT_VERSION}")
set(package ${CMAKE_CURRENT_BINARY_DIR}/dunnock)
set_target_properties(dunnock_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
if(NOT APPLE)
  # Only the module's entry point is exported, so nothing clashes with another extension's copy of fmt or of a template.
  target_link_options(dunnock_python PRIVATE LINKER:--exclude-libs,ALL)
endif()

if(NOT SKBUILD)
  file(MAKE_DIRECTORY ${package}/bin)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/dunnock ${package}/bin/dunnock SYMBOLIC)
  # A module that is gone would leave its link behind.
  file(GLOB old_links ${package}/*.py)
  if(old_links)
    file(REMOVE ${old_links})
  endif()
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/dunnock dunnock/*.py*)
  foreach(source IN LISTS sources)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/dunnock/${source} ${package}/${source} SYMBOLIC)
  endforeach()
  return()
endif()

install(TARGETS dunnock_python LIBRARY DESTINATION dunnock COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS dunnock_cli RUNTIME DESTINATION dunnock/bin COMPONENT python EXCLUDE_FROM_ALL)

# Fetched libraries go along. A wheel holds no links, so each goes under the name that the loader asks for.
if(EXISTS ${DUNNOCK_FETCHED})
  file(REAL_PATH ${DUNNOCK_FETCHED} fetched)
  file(GLOB libraries ${fetched}/lib/${CMAKE_LIBRARY_ARCHITECTURE}/lib*.so.*)
  list(FILTER libraries INCLUDE REGEX "\\.so\\.[0-9]+$")
  foreach(library IN LISTS libraries)
    file(REAL_PATH ${library} file)
    cmake_path(GET library FILENAME name)
    cmake_path(IS_PREFIX fetched ${file} is_fetched)
    if(is_fetched)
      install(FILES ${file} DESTINATION dunnock/lib RENAME ${name} COMPONENT python)
    endif()
  endforeach()
  set_target_properties(dunnock_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  set_target_properties(dunnock_cli PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
endif()
