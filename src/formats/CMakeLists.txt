dunnock_library(formats USES dunnock_base)

# Weights pass through these loops at load. The flags let them vectorise, and change no result.
set_source_files_properties(tensor_type.cpp scale_search.cpp PROPERTIES COMPILE_OPTIONS
                                                       "$<$<NOT:$<CONFIG:Debug>>:-O3>;-fno-trapping-math")
