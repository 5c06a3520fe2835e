# The objects, and not the shared library, so that a handle can hold a scripted model.
dunnock_test(c USES dunnock_c_objects dunnock)
target_include_directories(c_test PRIVATE ${PROJECT_SOURCE_DIR}/c)

# Only the small core uses these. clang-tidy needs a command for each.
file(GLOB stand_ins ${PROJECT_SOURCE_DIR}/c/core/*.cpp ${PROJECT_SOURCE_DIR}/src/*/absent.cpp
     ${PROJECT_SOURCE_DIR}/src/media/codecs/absent.cpp)
add_library(stand_ins OBJECT EXCLUDE_FROM_ALL ${stand_ins})
target_link_libraries(stand_ins PRIVATE dunnock_hub)
