#include "batch/line_reader.h"

#include <utf8cpp/utf8.h>

#include <algorithm>
#include <iterator>
#include <string_view>

#include "base/fail.h"

namespace dunnock::batch {
namespace {

constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";
constexpr std::string_view little_endian_mark = "\xFF\xFE";
constexpr std::string_view big_endian_mark = "\xFE\xFF";

/// Converts and removes the whole characters of `bytes`. Half a character becomes a byte that is not UTF-8, so that it
/// is an error of its own row alone.
std::string take_utf16(std::string& bytes, bool big_endian, bool last) {
  std::u16string units;
  for (std::size_t i = 0; i + 1 < bytes.size(); i += 2) {
    const auto byte = [&](bool second) { return static_cast<unsigned char>(bytes[second ? i + 1 : i]); };
    units += static_cast<char16_t>(byte(!big_endian) << 8 | byte(big_endian));
  }
  const auto is_first_half = [](char16_t unit) { return unit >= 0xD800 && unit < 0xDC00; };
  if (!last && !units.empty() && is_first_half(units.back())) units.pop_back();
  bytes.erase(0, 2 * units.size());

  std::string text;
  for (std::size_t i = 0; i < units.size();) {
    const bool pair = is_first_half(units[i]) && i + 1 < units.size() && (units[i + 1] & 0xFC00) == 0xDC00;
    const std::u16string_view character = std::u16string_view(units).substr(i, pair ? 2 : 1);
    if (pair || (units[i] & 0xF800) != 0xD800) {
      utf8::utf16to8(character.begin(), character.end(), std::back_inserter(text));
    } else {
      text += '\xFF';
    }
    i += character.size();
  }
  if (last && !std::exchange(bytes, {}).empty()) text += '\xFF';
  return text;
}

}  // namespace

LineReader::LineReader(ByteSource source, std::string name, std::size_t max_bytes)
    : source_(std::move(source)), name_(std::move(name)), max_bytes_(max_bytes) {
  while (bytes_.size() < utf8_mark.size() && read_more()) continue;
  for (const std::string_view mark : {utf8_mark, little_endian_mark, big_endian_mark}) {
    if (bytes_.starts_with(mark)) mark_ = mark;
  }
  bytes_.erase(0, mark_.size());
  if (bytes_.starts_with("PK\x03") || bytes_.starts_with("\xD0\xCF\x11")) {
    fail(ErrorKind::bad_file, "{} is a workbook or an archive, not text: save it as CSV in UTF-8", name_);
  }
}

bool LineReader::read_more() {
  if (ended_) return false;
  constexpr std::size_t chunk = 1 << 16;
  const std::size_t held = bytes_.size();
  bytes_.resize(held + chunk);
  bytes_.resize(held + source_(std::span(bytes_).subspan(held)));
  ended_ = bytes_.size() == held;
  return !ended_;
}

/// Returns false at the end.
bool LineReader::refill() {
  position_ = 0;
  do {
    const bool wide = mark_.size() == 2;
    text_ = wide ? take_utf16(bytes_, mark_ == big_endian_mark, ended_) : std::exchange(bytes_, {});
  } while (text_.empty() && (read_more() || !bytes_.empty()));
  return !text_.empty();
}

std::optional<Line> LineReader::read_line() {
  Line line = {.number = lines_ + 1};
  bool complete = false;
  while (!complete && (position_ < text_.size() || refill())) {
    if (std::exchange(after_return_, false) && text_[position_] == '\n') {
      ++position_;
      continue;
    }
    const std::string_view rest = std::string_view(text_).substr(position_);
    const auto end = std::ranges::find_if(rest, [](char byte) { return byte == '\n' || byte == '\r'; });
    const std::string_view part(rest.begin(), end);
    complete = end != rest.end();
    after_return_ = complete && *end == '\r';
    position_ += part.size() + (complete ? 1 : 0);
    if (std::ranges::count(part, '"') % 2 != 0) line.odd_quotes = !line.odd_quotes;
    line.too_long = line.too_long || line.text.size() + part.size() > max_bytes_;
    if (line.too_long) {
      line.text.clear();
    } else {
      line.text += part;
    }
  }
  if (!complete && line.text.empty() && !line.too_long) return std::nullopt;
  ++lines_;
  // Files that were joined end to end have a mark at the start of each.
  if (line.text.starts_with(utf8_mark)) line.text.erase(0, utf8_mark.size());
  return line;
}

const Line* LineReader::peek(std::size_t index) {
  while (ahead_.size() <= index) {
    std::optional<Line> line = read_line();
    if (!line) return nullptr;
    ahead_.push_back(std::move(*line));
  }
  return &ahead_[index];
}

std::optional<Line> LineReader::next() {
  if (peek(0) == nullptr) return std::nullopt;
  Line line = std::move(ahead_.front());
  ahead_.pop_front();
  return line;
}

}  // namespace dunnock::batch
