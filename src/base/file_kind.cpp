#include "base/file_kind.h"

#include <string>

#include "base/os/file.h"

namespace dunnock::base {
namespace {

/// Both formats go on with a small binary number, their version, which a text that starts with the same word lacks.
bool has_magic(const std::filesystem::path& path, std::string_view magic) {
  std::string start(magic.size() + 4, '\0');
  start.resize(File::for_reading(path).read(start));
  return start.starts_with(magic) && start.ends_with('\0');
}

}  // namespace

const FileKind session_file = {"a saved session", [](const auto& path) { return has_magic(path, session_magic); }};
const FileKind gguf_file = {"a GGUF file", [](const auto& path) { return has_magic(path, "GGUF"); }};

}  // namespace dunnock::base
