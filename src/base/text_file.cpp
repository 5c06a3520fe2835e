#include "base/text_file.h"

#include <utf8cpp/utf8.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <iterator>
#include <utility>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/os/file.h"
#include "base/utf8.h"

namespace dunnock::base {
namespace {

constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";

std::string from_utf16(std::string_view bytes, std::string_view name) {
  if (bytes.size() % 2 != 0) fail(ErrorKind::bad_file, "{} ends in the middle of a UTF-16 character", name);
  std::u16string units(bytes.size() / 2, 0);
  std::memcpy(units.data(), bytes.data(), bytes.size());
  if (units[0] != u'\uFEFF') {  // The byte order mark shows that the order is not this processor's.
    for (char16_t& unit : units) unit = static_cast<char16_t>(unit << 8 | unit >> 8);
  }
  std::string text;
  try {
    utf8::utf16to8(units.begin(), units.end(), std::back_inserter(text));
  } catch (const utf8::exception&) {
    fail(ErrorKind::bad_file, "{} is not valid UTF-16 (line {} has half a character): save it as UTF-8", name,
         1 + std::count(text.begin(), text.end(), '\n'));
  }
  return text;
}

void drop_carriage_returns(std::string& text) {
  std::size_t kept = text.find("\r\n");
  if (kept == std::string::npos) return;
  for (std::size_t at = kept; at < text.size(); ++at) {
    if (text[at] != '\r' || text[at + 1] != '\n') text[kept++] = text[at];
  }
  text.resize(kept);
}

/// The first bytes of a file in lower case, without a byte order mark or space before them.
std::string opening_of(std::string_view start) {
  if (start.starts_with(utf8_mark)) start.remove_prefix(utf8_mark.size());
  std::string opening = lower_case(start.substr(0, 256));
  opening.erase(0, opening.find_first_not_of(" \t\r\n"));
  return opening;
}

}  // namespace

bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

std::string read_file(const std::filesystem::path& path, std::size_t max_bytes, std::function<void()> on_wait) {
  // Linux cannot open /dev/stdin where it is a socket, as it is under Node.js.
  const bool standard_input = path == "-" || path == "/dev/stdin" || path == "/dev/fd/0";
  const File file = standard_input ? File::standard_input() : File::for_reading(path);
  const auto check_size = [&](std::uint64_t size) {
    if (size <= max_bytes) return;
    fail(ErrorKind::bad_file, "{} is larger than the limit of {} bytes", file.path().string(), max_bytes);
  };
  check_size(file.size());
  std::string bytes;
  bytes.reserve(file.size());
  std::string buffer(1 << 16, '\0');
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    if (on_wait && !file.await_input(std::max(left, {}))) std::exchange(on_wait, {})();
    const std::size_t count = file.read(buffer);
    if (count == 0) return bytes;
    check_size(bytes.size() + count);
    bytes.append(buffer, 0, count);
  }
}

std::string decode_text(std::string bytes, std::string_view name) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) bytes = from_utf16(bytes, name);
  if (bytes.starts_with(utf8_mark)) bytes.erase(0, utf8_mark.size());
  // NUL bytes are valid UTF-8, but in a file they mean binary data or an unmarked wide encoding.
  const std::string_view good = std::string_view(bytes).substr(0, std::min(valid_utf8_prefix(bytes), bytes.find('\0')));
  if (good.size() < bytes.size()) {
    fail(ErrorKind::bad_file, "{} is not UTF-8 text (line {} has the byte 0x{:02X}): save it as UTF-8", name,
         1 + std::count(good.begin(), good.end(), '\n'), static_cast<unsigned char>(bytes[good.size()]));
  }
  drop_carriage_returns(bytes);
  return bytes;
}

std::string read_text_file(const std::filesystem::path& path, std::size_t max_bytes) {
  return decode_text(read_file(path, max_bytes), path == "-" ? "standard input" : path.string());
}

bool is_web_page(std::string_view start) {
  constexpr std::array tags = {"<!doctype html", "<html", "<head>", "<body", "<!-- "};
  const std::string opening = opening_of(start);
  return std::any_of(tags.begin(), tags.end(), [&](const char* tag) { return opening.starts_with(tag); });
}

void reject_placeholder(std::string_view start, std::string_view name) {
  constexpr std::string_view redirect = "holds a redirect, not the file itself: download it again, with `curl -L`";
  constexpr std::array<std::pair<std::string_view, std::string_view>, 9> signs = {{
      {"version https://git-lfs", "is a Git LFS pointer, not the file itself: run `git lfs pull` in its folder"},
      {"found. redirecting to", redirect},
      {"temporary redirect. redirecting to", redirect},
      {"{\"error\":\"", "holds a server's error, not the file itself: download it again"},
      {"<?xml", "is an XML page, such as a server's error, not the file itself: download it again"},
      {"entry not found", "holds the Hub's error \"Entry not found\", not the file itself"},
      {"access to model", "holds the Hub's refusal of a gated model, not the file itself"},
      {"invalid username or password", "holds the Hub's refusal, not the file itself"},
      {"pk\x03\x04", "is a ZIP archive or a PyTorch checkpoint: dunnock reads GGUF and safetensors"},
  }};
  if (start.empty()) fail(ErrorKind::bad_file, "{} is empty", name);
  if (is_web_page(start)) {
    fail(ErrorKind::bad_file, "{} is an HTML page, not the file itself: download it again, by its raw link", name);
  }
  const std::string opening = opening_of(start);
  for (const auto& [sign, problem] : signs) {
    if (opening.starts_with(sign)) fail(ErrorKind::bad_file, "{} {}", name, problem);
  }
}

}  // namespace dunnock::base
