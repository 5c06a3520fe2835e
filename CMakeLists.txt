cmake_minimum_required(VERSION 3.22)
project(dunnock VERSION 0.1.0 LANGUAGES CXX)

option(DUNNOCK_TESTS "Build the tests and benchmarks" OFF)
option(DUNNOCK_SERVER "Build `dunnock serve`, which needs Boost.Beast" ON)
option(DUNNOCK_CODECS "Read files of pictures and sound, which needs a library for each format" ON)
option(DUNNOCK_CUDA "Build the executor for NVIDIA GPUs, which needs nvcc" OFF)
option(DUNNOCK_WERROR "Treat warnings as errors" OFF)
set(DUNNOCK_PYTHON "" CACHE STRING "Build the Python package for this interpreter, which must have nanobind")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# Results must not depend on which products the compiler chooses to fuse.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra $<$<BOOL:${DUNNOCK_WERROR}>:-Werror>)

if(DUNNOCK_CUDA)
  set(CMAKE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "The GPUs to compile for. Newer ones run the last")
  enable_language(CUDA)
  find_package(CUDAToolkit 12 REQUIRED)
endif()

include(cmake/dependencies.cmake)
include(cmake/kernel_sets.cmake)
include(cmake/folder_library.cmake)

# From the bottom up: each folder uses only those before it.
foreach(folder base formats hub text media sampling constraint chat options models backends tasks session testing
               loading conversation serving batch)
  add_subdirectory(src/${folder})
endforeach()
include(cmake/library.cmake)
if(DUNNOCK_SERVER)
  add_subdirectory(apps/server)
endif()
add_subdirectory(apps/cli)
include(cmake/install.cmake)
if(DUNNOCK_PYTHON OR SKBUILD)
  add_subdirectory(python)
endif()

if(DUNNOCK_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
  add_subdirectory(examples EXCLUDE_FROM_ALL)
endif()
