# What the ready packages add to the build. scripts/package has CMake read it right after project().

# The system's C++ runtime must throw the exceptions, since nanobind's backend catches them. So the oldest one that is
# supported gives what it has, and only what it lacks is linked in, from the compiler's own.
add_link_options(LINKER:--push-state,--no-as-needed,${DUNNOCK_KIT}/runtime/lib/libstdc++.so.6,--pop-state
                 -static-libstdc++ LINKER:--exclude-libs,libstdc++.a)
add_link_options(LINKER:--as-needed LINKER:-rpath-link,${DUNNOCK_KIT}/libraries/lib)

add_link_options(LINKER:--wrap=curl_easy_init)
set(certificates ${CMAKE_CURRENT_LIST_DIR}/certificates.cpp)
cmake_language(DEFER CALL target_sources dunnock_hub PRIVATE ${certificates})
cmake_language(DEFER CALL set_source_files_properties ${certificates} TARGET_DIRECTORY dunnock_hub
               PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
