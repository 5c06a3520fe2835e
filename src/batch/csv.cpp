#include "batch/csv.h"

#include <csv.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <new>
#include <ranges>
#include <utility>

namespace dunnock::batch {
namespace {

/// Reads one record with libcsv, a line at a time.
class RecordParser {
 public:
  enum class Status : std::uint8_t { complete, in_quotes, broken };

  RecordParser(const CsvDialect& dialect, bool strict) {
    csv_init(&parser_, static_cast<unsigned char>(CSV_REPALL_NL | (strict ? CSV_STRICT : 0)));
    // No line holds a carriage return.
    csv_set_delim(&parser_, static_cast<unsigned char>(dialect.delimiter == 0 ? '\r' : dialect.delimiter));
    csv_set_term_func(&parser_, [](unsigned char byte) -> int { return byte == '\n'; });
    csv_set_space_func(&parser_, dialect.padded ? is_space : never);
    csv_set_blk_size(&parser_, 1 << 14);
  }
  RecordParser(const RecordParser&) = delete;
  RecordParser& operator=(const RecordParser&) = delete;
  ~RecordParser() { csv_free(&parser_); }

  Status feed(const Line& line) {
    const std::string text = line.text + '\n';
    if (csv_parse(&parser_, text.data(), text.size(), on_cell, on_record, this) == text.size()) {
      return complete_ ? Status::complete : Status::in_quotes;
    }
    if (csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc();
    return Status::broken;
  }

  std::vector<std::string> take_cells() { return std::move(cells_); }

 private:
  static int is_space(unsigned char byte) { return byte == ' '; }
  static int never(unsigned char /*byte*/) { return 0; }
  static void on_record(int /*ending*/, void* self) { static_cast<RecordParser*>(self)->complete_ = true; }

  static void on_cell(void* text, std::size_t size, void* self) {
    static_cast<RecordParser*>(self)->cells_.emplace_back(std::string_view(static_cast<const char*>(text), size));
  }

  csv_parser parser_ = {};
  std::vector<std::string> cells_;
  bool complete_ = false;
};

using Status = RecordParser::Status;

/// Skips the rest of a record that is too long. `last` has been read.
CsvRecord skip_long_record(LineReader& lines, std::size_t first, std::size_t last, bool in_quotes) {
  while (in_quotes) {
    const std::optional<Line> line = lines.next();
    if (!line) break;
    last = line->number;
    in_quotes = !line->odd_quotes;
  }
  const std::string extent = last == first ? "" : fmt::format(", which ends in line {},", last);
  return {.line = first,
          .problem = fmt::format("the row{} is longer than the limit of {} bytes", extent, lines.max_bytes())};
}

bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

bool is_number(std::string_view text) {
  if (text.starts_with('+') || text.starts_with('-')) text.remove_prefix(1);
  const std::size_t point = text.find_first_of(".,");
  return is_digits(text.substr(0, point)) && (point == std::string_view::npos || is_digits(text.substr(point + 1)));
}

bool could_be_formula(std::string_view text) {
  if (text.starts_with('\t') || text.starts_with('\r')) return true;
  const auto visible = std::ranges::find_if(text, [](char byte) { return static_cast<unsigned char>(byte) > ' '; });
  const std::string_view start(visible, text.end());
  // Excel in East Asia reads the wide forms too.
  constexpr std::string_view signs[] = {"=", "+", "-", "@", "＝", "＋", "－", "＠"};
  return std::ranges::any_of(signs, [&](std::string_view sign) { return start.starts_with(sign); }) && !is_number(text);
}

}  // namespace

std::optional<CsvRecord> read_csv_record(LineReader& lines, const CsvDialect& dialect) {
  const std::optional<Line> first = lines.next();
  if (!first) return std::nullopt;
  if (first->too_long) return skip_long_record(lines, first->number, first->number, first->odd_quotes);

  RecordParser parser(dialect, true);
  Status status = parser.feed(*first);
  std::vector<Line> more;
  for (std::size_t size = first->text.size(); status == Status::in_quotes;) {
    std::optional<Line> line = lines.next();
    if (!line) break;
    size += 1 + line->text.size();
    if (line->too_long || size > lines.max_bytes()) {
      return skip_long_record(lines, first->number, line->number, !line->odd_quotes);
    }
    status = parser.feed(*line);
    more.push_back(std::move(*line));
  }
  if (status == Status::complete) return CsvRecord{.line = first->number, .cells = parser.take_cells()};

  for (Line& line : more | std::views::reverse) lines.put_back(std::move(line));
  // People write a quote within a cell, as in 5" disk, and spreadsheets read it as text.
  RecordParser lenient(dialect, false);
  if (lenient.feed(*first) == Status::complete) return CsvRecord{.line = first->number, .cells = lenient.take_cells()};
  return CsvRecord{.line = first->number, .problem = "a cell starts with a quote, and does not end with one"};
}

std::string csv_cell(std::string_view text) {
  std::string cell = (could_be_formula(text) ? "'" : "") + std::string(text);
  // A spreadsheet may be set to split at any of these.
  if (cell.find_first_of("\",;|\t\r\n ") == std::string::npos) return cell;
  std::string quoted(csv_write(nullptr, 0, cell.data(), cell.size()), '\0');
  csv_write(quoted.data(), quoted.size(), cell.data(), cell.size());
  return quoted;
}

}  // namespace dunnock::batch
