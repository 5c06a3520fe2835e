# cmake -DFOLDER=... -DOUTPUT=... -P embed_page.cmake
# Writes the source of page_file(). Each file is a list of characters, since compilers limit the length of a string.
file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*.html ${FOLDER}/*.css ${FOLDER}/*.js ${FOLDER}/*.svg)
set(cases "")
foreach(name IN LISTS names)
  file(READ ${FOLDER}/${name} hex HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," characters ${hex})
  string(APPEND cases "  if (name == \"${name}\") {\n    static constexpr char bytes[] = {${characters}};\n"
                      "    return std::string_view(bytes, sizeof bytes);\n  }\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"page_files.h\"\n\n"
     "std::optional<std::string_view> dunnock::server::page_file(std::string_view name) {\n${cases}"
     "  return std::nullopt;\n}\n")
