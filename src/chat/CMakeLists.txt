dunnock_library(chat USES dunnock_constraint dunnock_media PkgConfig::utf8proc)

# The notations give their parts the same names.
set_source_files_properties(tools/gemma4.cpp tools/harmony.cpp tools/lfm2.cpp tools/mistral_args.cpp tools/qwen_xml.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
