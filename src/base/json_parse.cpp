#include <algorithm>
#include <array>
#include <bit>
#include <deque>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/json.h"
#include "base/json_document.h"
#include "base/text_file.h"
#include "base/utf8.h"

namespace dunnock::base {
namespace {

using Node = JsonDocument::Node;
using Number = JsonDocument::Number;

/// Bounds the memory that a text of tiny values takes. The largest tokenizers have two million.
constexpr std::size_t max_nodes = 16'000'000;

/// Text in which NaN and Infinity, which the parser refuses, have become null.
struct Rewritten {
  std::string text;
  std::deque<std::string_view> nulls;  ///< How each of its nulls was spelled.
};

/// The length of the string that `text` starts with, or 1 if it starts with anything else.
std::size_t step_length(std::string_view text) {
  if (text[0] != '"') return 1;
  std::size_t at = 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

Rewritten hide_non_finite(std::string_view text) {
  constexpr std::array<std::string_view, 4> words = {"null", "NaN", "Infinity", "-Infinity"};
  Rewritten result;
  while (!text.empty() && result.nulls.size() <= max_nodes) {
    const auto* word = std::find_if(words.begin(), words.end(), [&](auto each) { return text.starts_with(each); });
    const bool found = word != words.end();
    const std::string_view next = found ? *word : text.substr(0, step_length(text));
    result.text += found ? "null" : next;
    if (found) result.nulls.push_back(next);
    text.remove_prefix(next.size());
  }
  return result;
}

/// Whether `text` starts with the escape of a surrogate whose second digit is one of `digits`.
bool starts_with_surrogate(std::string_view text, std::string_view digits) {
  return text.size() >= 6 && (text.starts_with("\\ud") || text.starts_with("\\uD")) &&
         digits.find(text[3]) != std::string_view::npos &&
         text.substr(4, 2).find_first_not_of("0123456789abcdefABCDEF") == std::string_view::npos;
}

/// The result has the same length, so errors keep their places.
std::string replace_lone_surrogates(std::string_view text) {
  constexpr std::string_view high = "89abAB";
  constexpr std::string_view low = "cdefCDEF";
  std::string result(text);
  for (auto at = text.find('\\'); at != std::string_view::npos; at = text.find('\\', at + 2)) {
    const std::string_view rest = text.substr(at);
    if (starts_with_surrogate(rest, high) && starts_with_surrogate(rest.substr(6), low)) {
      at += 6;
    } else if (starts_with_surrogate(rest, high) || starts_with_surrogate(rest, low)) {
      result.replace(at + 2, 4, "fffd");
    }
  }
  return result;
}

/// For an error, the parser spells out all that it has read since the last string, with eight bytes for a line break or
/// a tab. Where that could be long, this gives a copy of `text` with spaces in their place.
std::optional<std::string> blank_long_gaps(std::string_view text) {
  constexpr std::size_t block = 1 << 16;
  std::size_t at = 0;
  while (at + block < text.size() && text.substr(at, block).find('"') != std::string_view::npos) at += block;
  if (at + block >= text.size()) return std::nullopt;
  std::string blanked(text);
  for (at = 0; at < text.size(); at += step_length(text.substr(at))) {
    if (text[at] == '\n' || text[at] == '\r' || text[at] == '\t') blanked[at] = ' ';
  }
  return blanked;
}

/// Builds a document from the parser's events.
class Builder {
 public:
  Builder(const JsonOptions& options, std::deque<std::string_view> nulls)
      : max_depth_(options.max_depth), nulls_(std::move(nulls)) {
    document_.name = options.name;
    document_.error = options.error;
  }

  JsonDocument take() { return std::move(document_); }
  const std::string& problem() const { return problem_; }
  std::size_t problem_offset() const { return problem_offset_; }

  bool null() {
    if (nulls_.empty()) return add({});
    const std::string_view word = nulls_.front();
    nulls_.pop_front();
    if (word == "null") return add({});
    if (word == "NaN") return number_float(std::numeric_limits<double>::quiet_NaN(), word);
    return number_float(std::numeric_limits<double>::infinity() * (word[0] == '-' ? -1 : 1), word);
  }
  bool boolean(bool value) { return add({.kind = JsonKind::boolean, .bits = value ? 1U : 0U}); }
  bool number_unsigned(std::uint64_t value) { return add({.kind = JsonKind::number, .bits = value}); }
  bool number_integer(std::int64_t value) {
    return add({.kind = JsonKind::number,
                .number = value < 0 ? Number::negative : Number::natural,
                .bits = static_cast<std::uint64_t>(value)});
  }
  bool number_float(double value, std::string_view spelling) {
    Node node = store(JsonKind::number, spelling);
    // The parser has put the locale's decimal point into the spelling.
    std::replace(document_.text.begin() + node.first, document_.text.end(), ',', '.');
    node.number = Number::real;
    node.bits = std::bit_cast<std::uint64_t>(value);
    return add(node);
  }
  bool string(std::string_view text) { return add(store(JsonKind::string, text)); }
  bool key(std::string_view text) {
    document_.nodes.push_back(store(JsonKind::string, text));
    return true;
  }
  static bool binary(const nlohmann::json::binary_t& /*never in text*/) { return false; }
  bool start_array(std::size_t /*unknown size*/) { return open(JsonKind::array); }
  bool start_object(std::size_t /*unknown size*/) { return open(JsonKind::object); }
  bool end_array() { return close(); }
  bool end_object() {
    merge_repeated_keys();
    close();
    document_.links.insert(document_.links.end(), table_.begin(), table_.end());
    return true;
  }
  bool parse_error(std::size_t offset, const std::string& /*token*/, const std::exception& error) {
    // Of "[id] parse error at line L, column C: syntax error while parsing X - CAUSE; last read: ...", keep the cause.
    std::string_view cause = error.what();
    cause = cause.substr(0, cause.find("; last read"));
    const std::size_t dash = cause.find(" - ");
    problem_ = printable(dash == std::string_view::npos ? cause.substr(cause.find(' ') + 1) : cause.substr(dash + 3));
    problem_offset_ = offset;
    return false;
  }

 private:
  struct Open {
    std::uint32_t node;
    std::size_t first_child;  ///< In `children_`.
  };

  Node store(JsonKind kind, std::string_view text) {
    const auto first = static_cast<std::uint32_t>(document_.text.size());
    document_.text += text;
    return {.kind = kind, .first = first, .size = static_cast<std::uint32_t>(text.size())};
  }

  bool add(Node node) {
    if (document_.nodes.size() >= max_nodes) {
      fail(document_.error, "{} has more than the limit of {} keys and values", document_.name, max_nodes);
    }
    if (!open_.empty()) node.parent = open_.back().node;
    children_.push_back(static_cast<std::uint32_t>(document_.nodes.size()));
    document_.nodes.push_back(node);
    return true;
  }

  bool open(JsonKind kind) {
    if (open_.size() == max_depth_) {
      fail(document_.error, "{} nests deeper than the limit of {} levels", document_.name, max_depth_);
    }
    add({.kind = kind});
    open_.push_back({children_.back(), children_.size()});
    return true;
  }

  bool close() {
    const auto children = std::span(children_).subspan(open_.back().first_child);
    Node& node = document_.nodes[open_.back().node];
    node.first = static_cast<std::uint32_t>(document_.links.size());
    node.size = static_cast<std::uint32_t>(children.size());
    document_.links.insert(document_.links.end(), children.begin(), children.end());
    children_.resize(open_.back().first_child);
    open_.pop_back();
    return true;
  }

  /// Leaves the innermost object's table in `table_`.
  void merge_repeated_keys() {
    const auto members = std::span(children_).subspan(open_.back().first_child);
    table_.assign(members.size() > JsonDocument::small_object ? std::bit_ceil(2 * members.size()) : 0, 0);
    std::size_t kept = 0;
    for (const std::uint32_t member : members) {
      std::size_t position = 0;
      if (table_.empty()) {
        position = document_.position(members.first(kept), document_.key_of(member));
      } else {
        std::uint32_t& slot = table_[document_.slot(table_, members, document_.key_of(member))];
        if (slot == 0) slot = static_cast<std::uint32_t>(kept + 1);
        position = slot - 1;
      }
      members[position] = member;
      if (position == kept) ++kept;
    }
    children_.resize(open_.back().first_child + kept);
    document_.nodes[open_.back().node].bits = table_.size();
  }

  std::size_t max_depth_;
  std::deque<std::string_view> nulls_;
  JsonDocument document_;
  std::vector<Open> open_;
  std::vector<std::uint32_t> children_;  ///< Of all open containers, the innermost last.
  std::vector<std::uint32_t> table_;
  std::string problem_;
  std::size_t problem_offset_ = 0;
};

constexpr std::array<std::string_view, 5> curly_quotes = {"\u201C", "\u201D", "\u201E", "\u2018", "\u2019"};

/// Whether the first line that is no comment starts a YAML document, list or mapping.
bool is_yaml(std::string_view text) {
  const auto skip = [&](std::size_t count) { text.remove_prefix(std::min(count, text.size())); };
  for (skip(text.find_first_not_of(" \r\n")); text.starts_with('#'); skip(text.find_first_not_of(" \r\n"))) {
    skip(text.find('\n'));
  }
  if (text.starts_with("---\n") || text.starts_with("- ") || text.starts_with("%YAML")) return true;
  const std::size_t key = text.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_$");
  skip(key);
  return key > 0 && (text.starts_with(": ") || text.starts_with(":\n"));
}

/// Names the habits of people who type or paste JSON, for which the parser has only "invalid literal" and the like.
std::string_view plain_cause(std::string_view before, std::string_view rest, std::string_view problem) {
  const char culprit = rest[0];
  // A curly quote that should have ended a key leaves the parser inside the string, up to the next straight one.
  const bool ends_key_curly = before.substr(before.rfind('\n') + 1).find("\u201D:") != std::string_view::npos;
  const auto is_next = [&](std::string_view quote) { return rest.starts_with(quote); };
  if (ends_key_curly || std::ranges::any_of(curly_quotes, is_next)) return R"(JSON has straight quotes ("), not curly)";
  if (problem == "invalid literal" && culprit == '\'') return R"(JSON has double quotes ("), not single)";
  if (problem == "invalid literal" && (culprit == '/' || culprit == '#')) return "JSON has no comments";
  if (problem == "invalid literal" && culprit == '`') return "a Markdown fence is not part of JSON";
  const bool after_comma = before.substr(0, before.find_last_not_of(" \t\r\n") + 1).ends_with(',');
  return after_comma && (culprit == '}' || culprit == ']') ? "JSON has no comma after the last item" : problem;
}

[[noreturn]] void reject_syntax(std::string_view text, const Builder& builder, const JsonOptions& options) {
  if (text.find_first_not_of(" \t\r\n") == std::string_view::npos) fail(options.error, "{} is empty", options.name);
  if (is_yaml(text)) fail(options.error, "{} is not valid JSON: it looks like YAML, so convert it", options.name);
  if (builder.problem_offset() > text.size()) {
    fail(options.error, "{} is not valid JSON: it is cut short after {} bytes", options.name, text.size());
  }
  const std::string_view before = text.substr(0, builder.problem_offset() - 1);
  fail(options.error, "{} is not valid JSON: line {}, column {}: {}", options.name,
       1 + std::count(before.begin(), before.end(), '\n'), before.size() - before.rfind('\n'),
       plain_cause(before, text.substr(before.size()), builder.problem()));
}

JsonDocument build(std::string_view text, const JsonOptions& options) {
  // Nodes and offsets are numbered in 32 bits.
  const std::size_t max_bytes = std::min(options.max_bytes, std::size_t{1} << 30);
  if (text.size() > max_bytes) fail(options.error, "{} is larger than the limit of {} bytes", options.name, max_bytes);
  // The parser would take a NUL for the end, and ignore what follows.
  if (text.find('\0') != std::string_view::npos) {
    fail(options.error, "{} is not valid JSON: it has a NUL", options.name);
  }

  Builder builder(options, {});
  const auto parse = [&builder](std::string_view input) {
    const std::optional<std::string> blanked = blank_long_gaps(input);
    if (blanked) input = *blanked;
    return nlohmann::json::sax_parse(input.data(), input.data() + input.size(), &builder);
  };
  if (parse(text)) return builder.take();
  if (options.lone_surrogates) {
    const std::string repaired = replace_lone_surrogates(text);
    if (repaired != text) return build(repaired, options);
  }
  if (!options.non_finite) reject_syntax(text, builder, options);

  Rewritten rewritten = hide_non_finite(text);
  if (rewritten.text == text) reject_syntax(text, builder, options);
  builder = Builder(options, std::move(rewritten.nulls));
  if (!parse(rewritten.text)) reject_syntax(rewritten.text, builder, options);
  return builder.take();
}

}  // namespace

Json Json::parse(std::string_view text, const JsonOptions& options) {
  return {std::make_shared<const JsonDocument>(build(text, options)), 0};
}

Json Json::load(const std::filesystem::path& path, JsonOptions options) {
  options.name = path == "-" ? "standard input" : path.string();
  options.non_finite = true;
  std::string bytes = read_file(path, options.max_bytes);
  reject_placeholder(bytes, options.name);
  return parse(decode_text(std::move(bytes), options.name), options);
}

std::optional<Json> Json::load_if_present(const std::filesystem::path& path) {
  return is_present(path) ? std::optional(load(path)) : std::nullopt;
}

}  // namespace dunnock::base
