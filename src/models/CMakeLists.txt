dunnock_library(models USES dunnock_formats dunnock_media dunnock_text)

# The towers give their parts the same names.
file(GLOB towers CONFIGURE_DEPENDS towers/*.cpp)
set_source_files_properties(${towers} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
