dunnock_test(constraint USES dunnock_constraint PkgConfig::pcre2)

add_executable(constraint_driver driver/main.cpp)
target_link_libraries(constraint_driver PRIVATE dunnock_constraint dunnock_text)
