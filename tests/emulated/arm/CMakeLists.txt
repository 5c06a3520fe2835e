# The suites that compare kernel sets, and what they call, as one program that needs no third-party library for Arm.
# scripts/check-kernel-sets cross-compiles it.
cmake_minimum_required(VERSION 3.22)
project(dunnock_arm LANGUAGES CXX)
get_filename_component(PROJECT_SOURCE_DIR ../../.. ABSOLUTE)
set(src ${PROJECT_SOURCE_DIR}/src)
set(tests ${PROJECT_SOURCE_DIR}/tests)
set(googletest /usr/src/googletest/googletest CACHE PATH "GoogleTest's source")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Werror -Wno-psabi)
include(${PROJECT_SOURCE_DIR}/cmake/kernel_sets.cmake)

file(GLOB sources CONFIGURE_DEPENDS ${src}/sampling/*.cpp ${src}/backends/shared/*.cpp ${src}/backends/cpu/*.cpp)
foreach(name fail isa math thread_pool utf8 os/cgroup os/cores os/file os/input_file os/processor os/topology_absent
             os/posix/allocation os/posix/cores os/posix/file os/posix/file_calls os/posix/memory)
  list(APPEND sources ${src}/base/${name}.cpp)
endforeach()
add_executable(arm_test ${sources} ${src}/formats/matrix.cpp ${src}/formats/tensor_type.cpp
               ${src}/formats/codebooks.cpp ${src}/formats/scale_search.cpp ${src}/backends/cuda/absent.cpp
               ${tests}/simd/simd_test.cpp ${tests}/sampling/draw_test.cpp ${tests}/sampling/allocations.cpp
               ${tests}/cpu/kernels_test.cpp ${tests}/cpu/byte_attention_test.cpp ${tests}/cpu/scale_search_test.cpp
               ${tests}/backends/executor_test.cpp ${tests}/backends/reference.cpp
               ${googletest}/src/gtest-all.cc ${googletest}/src/gtest_main.cc)
target_include_directories(arm_test PRIVATE ${PROJECT_SOURCE_DIR}/include ${src} ${tests})
target_include_directories(arm_test SYSTEM PRIVATE ${googletest} ${googletest}/include)
target_precompile_headers(arm_test PRIVATE <gtest/gtest.h> <algorithm> <cmath> <filesystem> <random> <span> <thread>)
set_source_files_properties(${src}/base/fail.cpp ${src}/base/utf8.cpp PROPERTIES COMPILE_DEFINITIONS FMT_HEADER_ONLY)
# Unused functions are dropped, and with them their calls to sources that are not listed.
target_compile_options(arm_test PRIVATE -ffunction-sections)
target_link_options(arm_test PRIVATE -pthread -Wl,--gc-sections)

# Only the kernels are optimised.
add_compile_options(-O2)
file(GLOB kernels CONFIGURE_DEPENDS ${src}/sampling/kernels/*.cpp ${src}/backends/cpu/kernels/*.cpp
     ${src}/formats/kernels/*.cpp ${tests}/simd/kernels/*.cpp)
dunnock_add_kernels(arm_test ${kernels})
