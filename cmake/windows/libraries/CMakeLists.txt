# The small libraries that scripts/get-windows-kit compiles from Debian's source packages, all static.
cmake_minimum_required(VERSION 3.22)
project(dunnock_windows_libraries LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 20)
add_compile_options(-w)

function(c_library name source header)
  add_library(${name} STATIC ${sources}/${source})
  install(TARGETS ${name})
  install(FILES ${sources}/${header} TYPE INCLUDE)
endfunction()

c_library(csv libcsv/libcsv.c libcsv/csv.h)
c_library(md4c md4c/src/md4c.c md4c/src/md4c.h)
c_library(utf8proc utf8proc/utf8proc.c utf8proc/utf8proc.h)
c_library(xxhash xxhash/xxhash.c xxhash/xxhash.h)
target_compile_definitions(utf8proc PRIVATE UTF8PROC_STATIC)

set(FMT_INSTALL ON CACHE BOOL "")
add_subdirectory(${sources}/fmtlib fmt)

set(BUILD_GMOCK OFF CACHE BOOL "")
add_compile_options(-O0)
add_subdirectory(${sources}/googletest googletest)
