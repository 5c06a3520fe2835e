# A project of its own, as yours would be:
#   cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=WHERE_DUNNOCK_IS_INSTALLED
#   cmake --build build/examples
cmake_minimum_required(VERSION 3.22)
project(dunnock_examples LANGUAGES CXX)

if(NOT TARGET dunnock::dunnock)
  find_package(dunnock 0.1 REQUIRED)
endif()

foreach(example streaming best_of_n multiple_choice custom_sampler)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE dunnock::dunnock)
endforeach()
