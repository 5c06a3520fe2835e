# A project of its own, which needs no C++ compiler:
#   cmake -S examples/c -B build/c-examples -DCMAKE_PREFIX_PATH=WHERE_DUNNOCK_IS_INSTALLED
#   cmake --build build/c-examples
cmake_minimum_required(VERSION 3.22)
project(dunnock_c_examples LANGUAGES C)

find_package(dunnock 0.1 REQUIRED COMPONENTS c)
add_executable(stream_and_score stream_and_score.c)
target_link_libraries(stream_and_score PRIVATE dunnock::c)
