# `cmake --install` gives the program, its completion, the library, its headers, and what find_package(dunnock) reads.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/dunnock)
set(fetched_folder ${CMAKE_INSTALL_LIBDIR}/dunnock)

install(TARGETS dunnock EXPORT dunnock-targets)
install(TARGETS dunnock_cli)
install(DIRECTORY include/dunnock TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(FILES apps/cli/completion/dunnock.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME dunnock)
install(FILES apps/cli/completion/dunnock.zsh DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions RENAME _dunnock)
install(FILES apps/cli/completion/dunnock.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)

# To leave room for another path at install, CMake would end the built program's library path with an empty entry. That
# means the current folder, which may be a stranger's. So one path serves both copies.
set_target_properties(dunnock_cli PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)

# Fetched libraries go along, so that an installed copy outlives the build folder.
if(EXISTS ${DUNNOCK_FETCHED})
  set(libraries ${DUNNOCK_FETCHED}/lib/${CMAKE_LIBRARY_ARCHITECTURE})
  install(DIRECTORY ${libraries}/ DESTINATION ${fetched_folder}
          FILES_MATCHING PATTERN "lib*.so*" PATTERN cmake EXCLUDE PATTERN pkgconfig EXCLUDE)
  file(RELATIVE_PATH from_built ${PROJECT_BINARY_DIR} ${libraries})
  file(RELATIVE_PATH from_installed /${CMAKE_INSTALL_BINDIR} /${fetched_folder})
  set_target_properties(dunnock_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${from_built};$ORIGIN/${from_installed}")
  target_link_options(dunnock_cli PRIVATE "-Wl,-rpath-link=${libraries}")
endif()

install(EXPORT dunnock-targets NAMESPACE dunnock:: DESTINATION ${package_folder})
configure_package_config_file(cmake/dunnock-config.cmake.in dunnock-config.cmake
                              INSTALL_DESTINATION ${package_folder} PATH_VARS fetched_folder)
write_basic_package_version_file(dunnock-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/dunnock-config.cmake ${PROJECT_BINARY_DIR}/dunnock-config-version.cmake
        DESTINATION ${package_folder})
