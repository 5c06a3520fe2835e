# Finds the libraries. Those that are missing are fetched into the build folder by scripts/get-packages.
set(DUNNOCK_FETCH missing CACHE STRING "Which libraries to fetch on Debian and Ubuntu: missing, all or none")
set_property(CACHE DUNNOCK_FETCH PROPERTY STRINGS missing all none)
set(DUNNOCK_FETCHED ${PROJECT_BINARY_DIR}/packages/usr)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# `mode` is QUIET or REQUIRED.
macro(dunnock_find_libraries mode)
  find_package(fmt ${mode})
  find_package(nlohmann_json ${mode})
  find_package(CURL ${mode})
  find_package(CLI11 ${mode})
  pkg_check_modules(pcre2 ${mode} IMPORTED_TARGET libpcre2-8)
  pkg_check_modules(utf8proc ${mode} IMPORTED_TARGET libutf8proc)
  pkg_check_modules(edit ${mode} IMPORTED_TARGET libedit)
  if(DUNNOCK_TESTS)
    find_package(GTest ${mode})
  endif()
endmacro()

set(names fmt json curl cli11 pcre2 utf8proc edit)
set(targets fmt::fmt nlohmann_json::nlohmann_json CURL::libcurl CLI11::CLI11 PkgConfig::pcre2 PkgConfig::utf8proc
            PkgConfig::edit)
if(DUNNOCK_TESTS)
  list(APPEND names gtest gmock)
  list(APPEND targets GTest::gtest_main GTest::gmock)
endif()

list(PREPEND CMAKE_PREFIX_PATH ${DUNNOCK_FETCHED})
if(APPLE)
  # Homebrew keeps its libedit out of the usual folders.
  list(APPEND CMAKE_PREFIX_PATH /opt/homebrew/opt/libedit /usr/local/opt/libedit)
endif()

set(missing "")
if(DUNNOCK_FETCH STREQUAL "all" AND NOT EXISTS ${DUNNOCK_FETCHED})
  set(missing ${names})
elseif(NOT DUNNOCK_FETCH STREQUAL "none" AND NOT CMAKE_CROSSCOMPILING)
  dunnock_find_libraries(QUIET)
  foreach(name target IN ZIP_LISTS names targets)
    if(NOT TARGET ${target})
      list(APPEND missing ${name})
    endif()
  endforeach()
endif()
if(missing)
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/get-packages ${PROJECT_BINARY_DIR}/packages ${missing}
                  RESULT_VARIABLE failed)
  if(failed)
    list(JOIN missing ", " missing)
    message(FATAL_ERROR "Missing libraries: ${missing}")
  endif()
endif()
dunnock_find_libraries(REQUIRED)

if(EXISTS ${DUNNOCK_FETCHED})
  # Unlike the default RUNPATH, an RPATH also serves the libraries that a fetched library needs.
  add_link_options(LINKER:--disable-new-dtags)
endif()
