# Cross-compiles for Windows x64 with clang, against the MinGW and the libraries that scripts/get-windows-kit fetches.
# g++ cannot be used: on Windows it spills AVX registers with aligned moves to a stack that it does not align.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)

get_filename_component(kit ${CMAKE_CURRENT_LIST_DIR}/../../build/windows-kit ABSOLUTE)
set(triple x86_64-w64-mingw32)
set(system ${kit}/mingw/${triple}/sysroot/usr)

set(CMAKE_C_COMPILER clang-22)
set(CMAKE_CXX_COMPILER clang++-22)
set(CMAKE_RC_COMPILER ${kit}/mingw/bin/${triple}-windres)
set(CMAKE_AR ${kit}/mingw/bin/${triple}-ar CACHE FILEPATH "")
set(CMAKE_RANLIB ${kit}/mingw/bin/${triple}-ranlib CACHE FILEPATH "")
set(CMAKE_OBJDUMP ${kit}/mingw/bin/${triple}-objdump CACHE FILEPATH "")
set(CMAKE_SYSROOT ${kit}/mingw)
foreach(language C CXX)
  set(CMAKE_${language}_COMPILER_TARGET ${triple})
  set(CMAKE_${language}_FLAGS_INIT "-idirafter \"${system}/include\"")
endforeach()

string(APPEND CMAKE_CXX_FLAGS_INIT " -D_WIN32_WINNT=0x0A00 -DWIN32_LEAN_AND_MEAN -DNOGDI")

# The C++ runtime is linked in, and the C runtime is Windows' own. The limits on nested input assume Linux's 8 MB of stack.
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT
      "-fuse-ld=lld -static -pthread -B \"${system}/lib\" -L \"${system}/lib\" -Wl,--stack,8388608 -lws2_32 -lmswsock")
endforeach()

set(CMAKE_FIND_ROOT_PATH ${kit})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
list(APPEND CMAKE_PREFIX_PATH ${kit}/usr)
set(ENV{PKG_CONFIG_LIBDIR} ${kit}/usr/lib/pkgconfig)
