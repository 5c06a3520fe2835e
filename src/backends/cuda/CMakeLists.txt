# The host's side needs no toolkit, so the tests can run it on an emulated device.
add_library(dunnock_cuda_host OBJECT EXCLUDE_FROM_ALL answers.cpp executor.cpp pack.cpp pass.cpp staging.cpp steps.cpp
                                                      weights.cpp)
dunnock_unity(dunnock_cuda_host)
target_link_libraries(dunnock_cuda_host PUBLIC dunnock_backends)
add_library(dunnock_cuda_absent STATIC EXCLUDE_FROM_ALL absent.cpp)
target_link_libraries(dunnock_cuda_absent PUBLIC dunnock_backends)

if(NOT DUNNOCK_CUDA)
  add_library(dunnock_cuda ALIAS dunnock_cuda_absent)
  set_property(GLOBAL APPEND PROPERTY DUNNOCK_OBJECT_TARGETS dunnock_cuda_absent)
  return()
endif()

file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cu)
add_library(dunnock_cuda_device OBJECT device.cu ${kernels})
target_include_directories(dunnock_cuda_device PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20) # Which CMake knows only from 3.25.2 on.
# As on the CPU, a product and a sum are fused only where the code says so.
set(flags --expt-relaxed-constexpr -fmad=false $<$<BOOL:${DUNNOCK_WERROR}>:-Werror=all-warnings>)
set_target_properties(dunnock_cuda_device PROPERTIES COMPILE_OPTIONS "${flags}" EXPORT_COMPILE_COMMANDS OFF)

add_library(dunnock_cuda STATIC $<TARGET_OBJECTS:dunnock_cuda_host> $<TARGET_OBJECTS:dunnock_cuda_device>)
target_link_libraries(dunnock_cuda PUBLIC dunnock_backends CUDA::cudart_static)
set_property(GLOBAL APPEND PROPERTY DUNNOCK_OBJECT_TARGETS dunnock_cuda_host dunnock_cuda_device)
