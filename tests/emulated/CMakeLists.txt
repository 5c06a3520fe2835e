if(CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT CMAKE_CXX_FLAGS_DEBUG MATCHES "-fsanitize=")
  add_subdirectory(cuda)
endif()

# emulated_SET_test runs the suites that use kernels on an x86 set whose intrinsics are emulated with AVX2.
# scripts/check-kernel-sets builds it. Its own kernels and processor are linked first, and so replace the libraries'.
if(NOT avx512 IN_LIST DUNNOCK_KERNEL_SETS)
  return()
endif()

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.cpp ${PROJECT_SOURCE_DIR}/tests/simd/*.cpp)
list(FILTER kernels INCLUDE REGEX "/kernels/[^/]+$")

foreach(set avx2_vnni avx512)
  set(name emulated_${set})
  dunnock_kernel_objects(${name} ${set} ${kernels})
  target_compile_options(${name} PRIVATE ${DUNNOCK_FLAGS_avx2} -O0 -w -Wno-psabi
                                         -include ${CMAKE_CURRENT_SOURCE_DIR}/intrinsics.h)
  set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)

  set(suites simd_test sampling_test cpu_test backends_test ${DUNNOCK_KERNEL_SETS})
  list(REMOVE_ITEM suites ${set})
  list(TRANSFORM suites PREPEND simd_test_ REGEX "^(scalar|avx)")
  list(TRANSFORM suites REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>")
  add_executable(${name}_test EXCLUDE_FROM_ALL processor.cpp $<TARGET_OBJECTS:${name}> ${suites})
  target_compile_definitions(${name}_test PRIVATE DUNNOCK_SET=${set})
  target_link_libraries(${name}_test PRIVATE dunnock_cpu dunnock_cuda GTest::gtest_main)
endforeach()
