#pragma once

#include <filesystem>
#include <string_view>

namespace dunnock::base {

/// What is being saved. It may replace only a file of the same kind, so that a slip in a name destroys nothing else.
struct FileKind {
  std::string_view name;  ///< With its article: "a saved chat".
  bool (*matches)(const std::filesystem::path& file);
};

inline constexpr std::string_view session_magic = "DUNNOCKS";

extern const FileKind session_file;
extern const FileKind gguf_file;

}  // namespace dunnock::base
