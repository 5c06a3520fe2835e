# `cmake --install` gives the program, its completion, the libraries, their headers, and what
# find_package(dunnock) and pkg-config read. With `--component c`, it gives only what the C interface needs.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/dunnock)
set(fetched_folder ${CMAKE_INSTALL_LIBDIR}/dunnock)

install(TARGETS dunnock EXPORT dunnock-targets)
install(TARGETS dunnock_c EXPORT dunnock-c-targets COMPONENT c)
install(TARGETS dunnock_cli)
install(DIRECTORY include/dunnock TYPE INCLUDE PATTERN c.h EXCLUDE)
install(FILES include/dunnock/c.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/dunnock COMPONENT c)
install(FILES LICENSE TYPE DOC COMPONENT c)
install(FILES apps/cli/completion/dunnock.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME dunnock)
install(FILES apps/cli/completion/dunnock.zsh DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions RENAME _dunnock)
install(FILES apps/cli/completion/dunnock.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)

# To leave room for another path at install, CMake would end the built program's library path with an empty entry. That
# means the current folder, which may be a stranger's. So one path serves both copies.
set_target_properties(dunnock_cli dunnock_c PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)

# Fetched libraries go along, so that an installed copy outlives the build folder.
if(EXISTS ${DUNNOCK_FETCHED})
  set(libraries ${DUNNOCK_FETCHED}/lib/${CMAKE_LIBRARY_ARCHITECTURE})
  install(DIRECTORY ${libraries}/ DESTINATION ${fetched_folder} COMPONENT c
          FILES_MATCHING PATTERN "lib*.so*" PATTERN cmake EXCLUDE PATTERN pkgconfig EXCLUDE)
  file(RELATIVE_PATH from_built ${PROJECT_BINARY_DIR} ${libraries})
  file(RELATIVE_PATH from_installed /${CMAKE_INSTALL_BINDIR} /${fetched_folder})
  set_target_properties(dunnock_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${from_built};$ORIGIN/${from_installed}")
  set_target_properties(dunnock_c PROPERTIES INSTALL_RPATH "$ORIGIN/${from_built};$ORIGIN/dunnock")
  target_link_options(dunnock_cli PRIVATE "-Wl,-rpath-link=${libraries}")
endif()

install(EXPORT dunnock-targets NAMESPACE dunnock:: DESTINATION ${package_folder})
install(EXPORT dunnock-c-targets NAMESPACE dunnock:: DESTINATION ${package_folder} COMPONENT c)
configure_package_config_file(cmake/dunnock-config.cmake.in dunnock-config.cmake
                              INSTALL_DESTINATION ${package_folder} PATH_VARS fetched_folder)
write_basic_package_version_file(dunnock-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/dunnock-config.cmake ${PROJECT_BINARY_DIR}/dunnock-config-version.cmake
        DESTINATION ${package_folder} COMPONENT c)

# Its paths are relative, so that an installed copy may be moved.
file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/dunnock.pc.in dunnock.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/dunnock.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT c)
