#include "batch/row_reader.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/json_writer.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "batch/prompt_pattern.h"

namespace dunnock::batch {
namespace {

using base::Json;
using Names = std::vector<std::string>;

/// How far from the start a header, or the row that tells the kind of a file, may be.
constexpr std::size_t opening_lines = 16;
constexpr std::size_t most_columns = 16384;  ///< As in spreadsheets.

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

bool is_blank(const Line& line) { return !line.too_long && trimmed(line.text).empty(); }

/// A line of the fence that rows have around them where they were copied from Markdown.
bool is_fence(std::string_view text) {
  return text.starts_with("```") && text.find_first_of(" `", 3) == std::string_view::npos;
}

/// Also comments, and the brackets of an array that has an object on each line.
bool holds_no_json_row(const Line& line) {
  const std::string_view text = trimmed(line.text);
  return is_blank(line) || is_fence(text) || text.starts_with('#') || text.starts_with("//") || text == "[" ||
         text == "]";
}

std::size_t count_filled(const Names& cells) {
  return static_cast<std::size_t>(
      std::ranges::count_if(cells, [](const auto& cell) { return !trimmed(cell).empty(); }));
}

/// Empty for UTF-8 text. A NUL byte is valid, but in a file it means binary data or an unmarked wide encoding.
std::string encoding_problem(std::string_view text) {
  const std::size_t good = std::min(base::valid_utf8_prefix(text), text.find('\0'));
  if (good == text.size()) return {};
  if (text[good] == '\0') return "it has a NUL byte, which no text has: remove it, or save the file as UTF-8";
  return fmt::format("it is not UTF-8 text (it has the byte 0x{:02X}): save the file as UTF-8",
                     static_cast<unsigned char>(text[good]));
}

/// Python writes a missing number as NaN, which is not JSON. It becomes null.
void write_finite(base::JsonWriter& out, const Json& value) {
  if (value.is_object()) {
    out.begin_object();
    for (const auto& [key, member] : value.members()) write_finite(out.key(key), member);
    out.end_object();
  } else if (value.is_array()) {
    out.begin_array();
    for (const Json& item : value.items()) write_finite(out, item);
    out.end_array();
  } else {
    out.raw(value.is_number() && !std::isfinite(value.as_double()) ? "null" : value.dump());
  }
}

Row json_row(const Line& line, std::size_t max_bytes) {
  Row row = {.line = line.number, .problem = encoding_problem(line.text)};
  if (line.too_long) row.problem = fmt::format("the row is longer than the limit of {} bytes", max_bytes);
  if (!row.problem.empty()) return row;
  std::string_view text = trimmed(line.text);
  if (text.ends_with("},")) text.remove_suffix(1);
  if (!text.starts_with('{') || text == "{") {
    row.problem = "expected a whole JSON object on each line, as in JSON Lines";
    return row;
  }
  try {
    base::JsonWriter out;
    write_finite(out,
                 Json::parse(text, {.name = "the row", .max_depth = 64, .non_finite = true, .lone_surrogates = true}));
    row.fields = Json::parse(out.text(), {.name = "the row"});
  } catch (const Error& error) {
    row.problem = error.what();
  }
  return row;
}

/// Exactly, or else in any case.
std::size_t count_columns(const Names& header, std::string_view name) {
  const auto exact = std::ranges::count_if(header, [&](const auto& cell) { return trimmed(cell) == name; });
  const auto loose = std::ranges::count_if(
      header, [&](const auto& cell) { return base::lower_case(trimmed(cell)) == base::lower_case(name); });
  return static_cast<std::size_t>(exact > 0 ? exact : loose);
}

bool has_columns(const Names& header, const Names& needed) {
  const auto has = [&](std::string_view name) { return count_columns(header, name) > 0; };
  return needed.empty() ? has("prompt") || has("text") : std::ranges::all_of(needed, has);
}

struct Header {
  CsvDialect dialect = {};
  Names cells = {};
  std::size_t end = 0;  ///< How many lines come before the first row.
};

/// The record that starts in the line `index`, which stays unread.
Header peek_record(LineReader& lines, std::size_t index, const CsvDialect& dialect) {
  std::string text;
  bool in_quotes = false;
  for (std::size_t i = index; i == index || (in_quotes && i < opening_lines && lines.peek(i) != nullptr); ++i) {
    text += lines.peek(i)->text + '\n';
    in_quotes = in_quotes != lines.peek(i)->odd_quotes;
  }
  std::string_view rest = text;
  const auto source = [&](std::span<char> buffer) {
    const std::size_t count = rest.copy(buffer.data(), buffer.size());
    rest.remove_prefix(count);
    return count;
  };
  LineReader copy(source, lines.name(), lines.max_bytes());
  Header header = {dialect, read_csv_record(copy, dialect).value_or(CsvRecord()).cells, index + 1};
  for (const std::string& cell : header.cells) header.end += static_cast<std::size_t>(std::ranges::count(cell, '\n'));
  return header;
}

/// The line `index` as a header, by the delimiter that gives it the `needed` columns, and else the most columns.
Header split_header(LineReader& lines, std::size_t index, const Names& needed) {
  const auto merit = [&](const Header& header) {
    return std::pair(has_columns(header.cells, needed), header.cells.size());
  };
  Header best = peek_record(lines, index, {.delimiter = 0});
  for (const char delimiter : {'\t', ';', ',', '|'}) {
    const bool padded = lines.peek(index)->text.find(std::string{delimiter, ' '}) != std::string::npos;
    Header header = peek_record(lines, index, {.delimiter = delimiter});
    const auto starts_with_space = [](const std::string& cell) { return cell.starts_with(' '); };
    if (padded &&
        (header.cells.empty() || std::all_of(header.cells.begin() + 1, header.cells.end(), starts_with_space))) {
      header = peek_record(lines, index, {.delimiter = delimiter, .padded = true});
    }
    if (merit(header) > merit(best)) best = std::move(header);
  }
  return best;
}

Header find_header(LineReader& lines, const Names& needed) {
  std::optional<Header> first;
  std::size_t widest_title = 0;
  for (std::size_t i = 0; i < opening_lines && lines.peek(i) != nullptr; ++i) {
    const Line& line = *lines.peek(i);
    if (is_blank(line) || line.text.starts_with("sep=")) continue;
    if (const std::string problem = encoding_problem(line.text); !problem.empty() && widest_title <= 1) {
      fail(ErrorKind::bad_file, "{}: line {}: {}", lines.name(), line.number, problem);
    }
    Header header = split_header(lines, i, needed);
    // A title above the header has fewer cells than it. Otherwise this is a row that happens to hold the names.
    const std::size_t width = count_filled(header.cells);
    if (has_columns(header.cells, needed) && width > widest_title) return header;
    if (width > widest_title && widest_title <= 1) first = std::move(header);
    widest_title = std::max(widest_title, width);
  }
  if (!first) fail(ErrorKind::bad_file, "{} has no header and no rows", lines.name());
  const auto missing =
      std::ranges::find_if(needed, [&](const auto& name) { return !count_columns(first->cells, name); });
  const std::string wanted = missing == needed.end() ? "'prompt' or 'text', and no prompt names another"
                                                     : fmt::format("'{}'", base::printable(*missing));
  fail(ErrorKind::bad_file, "{} has no column {}: its header has {}", lines.name(), wanted, list_names(first->cells));
}

}  // namespace

std::optional<RowFormat> format_of(const std::filesystem::path& path) {
  const std::string extension = base::lower_case(path.extension().string());
  if (extension == ".csv" || extension == ".tsv") return RowFormat::csv;
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") return RowFormat::json_lines;
  return std::nullopt;
}

std::string UniqueNames::add(const std::string& name) {
  std::string unique = name;
  while (!taken_.insert(unique).second) unique = fmt::format("{}_{}", name, ++repeats_[name] + 1);
  return unique;
}

RowReader::RowReader(LineReader lines, std::optional<RowFormat> format, const Names& needed)
    : lines_(std::move(lines)) {
  const Line* first = lines_.peek(0);
  for (; first != nullptr && (is_blank(*first) || is_fence(first->text)); first = lines_.peek(0)) lines_.next();
  if (first == nullptr) fail(ErrorKind::bad_file, "{} is empty", lines_.name());
  if (base::is_web_page(first->text)) fail(ErrorKind::bad_file, "{} is an HTML page, not rows", lines_.name());
  const bool starts_as_json = trimmed(first->text).starts_with('{') || trimmed(first->text).starts_with('[');
  if (format ? format == RowFormat::csv : !starts_as_json) read_header(needed);
}

void RowReader::read_header(const Names& needed) {
  const Header header = find_header(lines_, needed);
  if (header.cells.size() > most_columns) {
    fail(ErrorKind::bad_file, "{} has more than the limit of {} columns", lines_.name(), most_columns);
  }
  for (const std::string& name : needed.empty() ? Names{"prompt", "text"} : needed) {
    if (count_columns(header.cells, name) > 1) {
      fail(ErrorKind::bad_file, "{} has more than one column '{}'", lines_.name(), base::printable(name));
    }
  }
  for (std::size_t i = 0; i < header.end; ++i) lines_.next();
  dialect_ = header.dialect;
  UniqueNames names;
  for (const std::string& cell : header.cells) {
    const std::string name = base::repair_utf8(trimmed(cell));
    columns_.push_back(names.add(name.empty() ? fmt::format("column_{}", columns_.size() + 1) : name));
  }
}

std::optional<Row> RowReader::next() {
  std::optional<Row> row = columns_.empty() ? next_json() : next_csv();
  if (row) row->number = ++rows_;
  return row;
}

Json RowReader::first_fields() {
  for (std::size_t i = 0; columns_.empty() && i < opening_lines && lines_.peek(i) != nullptr; ++i) {
    const Row row = json_row(*lines_.peek(i), lines_.max_bytes());
    if (row.problem.empty()) return row.fields;
  }
  return {};
}

std::optional<Row> RowReader::next_json() {
  while (const std::optional<Line> line = lines_.next()) {
    if (!holds_no_json_row(*line)) return json_row(*line, lines_.max_bytes());
  }
  return std::nullopt;
}

std::optional<Row> RowReader::next_csv() {
  const auto is_no_row = [](const Names& cells) { return count_filled(cells) == 0 || cells == Names{"```"}; };
  std::optional<CsvRecord> record = read_csv_record(lines_, dialect_);
  while (record && record->problem.empty() && is_no_row(record->cells)) record = read_csv_record(lines_, dialect_);
  if (!record) return std::nullopt;
  Row row = {.line = record->line, .problem = record->problem};
  if (!row.problem.empty()) return row;

  Names& cells = record->cells;
  while (cells.size() > columns_.size() && trimmed(cells.back()).empty()) cells.pop_back();
  if (cells.size() > columns_.size()) {
    row.problem = fmt::format("the row has {} cells and the header {}: put quotes around a cell that holds '{}'",
                              cells.size(), columns_.size(), base::printable({&dialect_.delimiter, 1}));
  }
  cells.resize(columns_.size());
  base::JsonWriter fields;
  fields.begin_object();
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (row.problem.empty()) row.problem = encoding_problem(cells[i]);
    fields.field(columns_[i], cells[i]);
  }
  row.fields = Json::parse(fields.end_object().text());
  return row;
}

}  // namespace dunnock::batch
