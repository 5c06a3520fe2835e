#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace dunnock::base {

inline constexpr std::size_t max_text_file_bytes = std::size_t{256} << 20;

/// A link to nowhere counts as a file, so that reading it fails and no default takes its place.
bool is_present(const std::filesystem::path& path);

/// The bytes of a file or pipe as they are. "-" is standard input. `on_wait` is called once if a pipe keeps the
/// reader waiting after its first second.
std::string read_file(const std::filesystem::path& path, std::size_t max_bytes = max_text_file_bytes,
                      std::function<void()> on_wait = {});

/// Text as people save it, as valid UTF-8: a byte order mark is dropped, UTF-16 that starts with one is converted, and
/// CRLF becomes LF. Any other encoding is an error that speaks of `name`.
std::string decode_text(std::string bytes, std::string_view name);

/// `read_file`, then `decode_text`.
std::string read_text_file(const std::filesystem::path& path, std::size_t max_bytes = max_text_file_bytes);

/// Whether `start`, the beginning of a file, is that of an HTML page.
bool is_web_page(std::string_view start);

/// Throws if `start`, the beginning of what should be a model's file, shows an empty file, a Git LFS pointer, a web
/// page or an archive.
void reject_placeholder(std::string_view start, std::string_view name);

}  // namespace dunnock::base
