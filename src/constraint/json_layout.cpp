#include "constraint/json_layout.h"

namespace dunnock::constraint {

void JsonLayout::read(std::string_view bytes) {
  for (const char byte : bytes) {
    if (in_string_) {
      in_string_ = escaped_ || byte != '"';
      escaped_ = !escaped_ && byte == '\\';
    } else if (byte == '\r') {
      current_.has_return = true;
    } else if (byte == '\n') {
      current_.breaks_line = true;
    } else if (byte == ' ' || byte == '\t') {
      current_.blank = byte;
      ++current_.blanks;
    } else {
      read_outside_string(byte);
    }
  }
}

void JsonLayout::read_outside_string(char byte) {
  const Position position = position_before(byte);
  if (position != other) {
    const std::uint32_t levels = depth_at(position);
    if (current_.breaks_line && levels > 0) current_.blanks /= levels;
    // A break before the last bracket says nothing about indentation.
    if (!current_.breaks_line || levels > 0) seen_[position] = current_;
  }
  current_ = {};
  previous_ = byte;
  in_string_ = byte == '"';
  if (byte == '{' || byte == '[') {
    arrays_ = arrays_ << 1 | (byte == '[' ? 1U : 0U);
    ++depth_;
  } else if (byte == '}' || byte == ']') {
    arrays_ >>= 1;
    --depth_;
  }
}

JsonLayout::Position JsonLayout::position_before(char next) const {
  if (previous_ == '{') return next == '}' ? other : object_start;
  if (previous_ == '[') return next == ']' ? other : array_start;
  if (previous_ == ',') return (arrays_ & 1) != 0 ? array_comma : object_comma;
  if (previous_ == ':') return colon;
  if (next == '}') return object_end;
  return next == ']' ? array_end : other;
}

std::uint32_t JsonLayout::depth_at(Position position) const {
  return position == object_end || position == array_end ? depth_ - 1 : depth_;
}

/// What was seen at this position, or else what goes with the gaps at others.
std::optional<JsonLayout::Gap> JsonLayout::usual_gap(Position position) const {
  if (position == other) return Gap();
  const bool closes = position == object_end || position == array_end;
  const auto& opening = seen_[position == array_end || position == array_comma ? array_start : object_start];
  if (closes) return opening;
  if (seen_[position]) return seen_[position];
  if (position == colon) return Gap{.blanks = 1};
  if (opening && opening->breaks_line) return opening;
  if (position == object_comma || position == array_comma) return seen_[colon].value_or(Gap{.blanks = 1});
  return seen_[position == object_start ? array_start : object_start];
}

std::optional<std::string> JsonLayout::gap_before(char next) const {
  const Position position = position_before(next);
  const auto usual = usual_gap(position);
  const auto spell = [](const Gap& gap, std::size_t levels) {
    return std::string(gap.has_return ? "\r" : "") + (gap.breaks_line ? "\n" : "") +
           std::string(gap.blanks * levels, gap.blank);
  };
  const std::string written = spell(current_, 1);
  if (!usual) return current_.blanks > 0 ? std::optional<std::string>("") : std::nullopt;
  const std::string whole = spell(*usual, usual->breaks_line ? depth_at(position) : 1);
  return whole.starts_with(written) ? whole.substr(written.size()) : "";
}

}  // namespace dunnock::constraint
