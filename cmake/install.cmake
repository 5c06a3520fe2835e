# `cmake --install` gives the program, the library, its headers, and what find_package(dunnock) reads.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/dunnock)
set(fetched_folder ${CMAKE_INSTALL_LIBDIR}/dunnock)

install(TARGETS dunnock EXPORT dunnock-targets)
install(TARGETS dunnock_cli)
install(DIRECTORY include/dunnock TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

# Fetched libraries go along, so that an installed copy outlives the build folder.
if(EXISTS ${DUNNOCK_FETCHED})
  install(DIRECTORY ${DUNNOCK_FETCHED}/lib/${CMAKE_LIBRARY_ARCHITECTURE}/ DESTINATION ${fetched_folder}
          FILES_MATCHING PATTERN "lib*.so*" PATTERN cmake EXCLUDE PATTERN pkgconfig EXCLUDE)
  file(RELATIVE_PATH from_program /${CMAKE_INSTALL_BINDIR} /${fetched_folder})
  set_target_properties(dunnock_cli PROPERTIES INSTALL_RPATH $ORIGIN/${from_program})
endif()

install(EXPORT dunnock-targets NAMESPACE dunnock:: DESTINATION ${package_folder})
configure_package_config_file(cmake/dunnock-config.cmake.in dunnock-config.cmake
                              INSTALL_DESTINATION ${package_folder} PATH_VARS fetched_folder)
write_basic_package_version_file(dunnock-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/dunnock-config.cmake ${PROJECT_BINARY_DIR}/dunnock-config-version.cmake
        DESTINATION ${package_folder})
