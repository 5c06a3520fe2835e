# The kernel sets of the target processor family, and the flags that each needs. See src/base/isa.h.
option(DUNNOCK_BASIC_KERNELS "Build only the scalar kernels and those for AVX2 or NEON, for quicker rebuilds" OFF)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(DUNNOCK_KERNEL_SETS scalar avx2 avx2_vnni avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(DUNNOCK_KERNEL_SETS scalar neon neon_i8mm neon_base)
else()
  set(DUNNOCK_KERNEL_SETS scalar)
endif()
if(DUNNOCK_BASIC_KERNELS)
  list(SUBLIST DUNNOCK_KERNEL_SETS 0 2 DUNNOCK_KERNEL_SETS)
  add_compile_definitions(DUNNOCK_BASIC_KERNELS)
endif()

set(DUNNOCK_FLAGS_avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2)
set(DUNNOCK_FLAGS_avx2_vnni ${DUNNOCK_FLAGS_avx2} -mavxvnni)
set(DUNNOCK_FLAGS_avx512 ${DUNNOCK_FLAGS_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
# On Arm, g++ reorders instructions before it assigns registers, which makes the tiles spill.
set(keep_order $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
set(DUNNOCK_FLAGS_neon_base -march=armv8-a ${keep_order})
set(DUNNOCK_FLAGS_neon -march=armv8.2-a+dotprod ${keep_order})
set(DUNNOCK_FLAGS_neon_i8mm -march=armv8.2-a+dotprod+i8mm ${keep_order})

# dunnock_kernel_objects(NAME SET SOURCES...) is an object library of one set's kernels, still without the set's flags.
function(dunnock_kernel_objects name set)
  string(TOUPPER ${set} upper)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(${name} PRIVATE DUNNOCK_SET=${set} DUNNOCK_SET_${upper})
endfunction()

# dunnock_add_kernels(TARGET SOURCES...) compiles the sources into the target once for each set.
function(dunnock_add_kernels target)
  foreach(set IN LISTS DUNNOCK_KERNEL_SETS)
    dunnock_kernel_objects(${target}_${set} ${set} ${ARGN})
    target_compile_options(${target}_${set} PRIVATE ${DUNNOCK_FLAGS_${set}})
    # Instrumenting a vector set takes minutes. To check the kernels too, run with DUNNOCK_ISA=scalar.
    if(NOT set STREQUAL "scalar" AND CMAKE_CXX_FLAGS_DEBUG MATCHES "-fsanitize=")
      target_compile_options(${target}_${set} PRIVATE -fno-sanitize=all)
    endif()
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${target}_${set}>)
    set_property(GLOBAL APPEND PROPERTY DUNNOCK_OBJECT_TARGETS ${target}_${set})
  endforeach()
endfunction()
