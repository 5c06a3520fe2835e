#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"
#include "batch/csv.h"
#include "batch/line_reader.h"

namespace dunnock::batch {

enum class RowFormat : std::uint8_t { json_lines, csv };

struct Row {
  std::size_t number = 0;  ///< From 1, without the header and empty rows.
  std::size_t line = 0;
  base::Json fields = {};    ///< An object, or null if the row could not be read.
  std::string problem = {};  ///< Why the row cannot be used, if so.
};

/// The format that a file's name states, if any.
std::optional<RowFormat> format_of(const std::filesystem::path& path);

/// Gives out names that differ from all before, by adding a number where need be.
class UniqueNames {
 public:
  std::string add(const std::string& name);

 private:
  std::set<std::string> taken_;
  std::map<std::string, std::size_t> repeats_;
};

/// Reads the rows of JSON Lines or CSV, and holds only a few at a time.
class RowReader {
 public:
  /// Without `format`, the first line tells it. The header of a CSV is the line that has all the columns in `needed`,
  /// or with none needed, a column `prompt` or `text`. Throws if there is no such line.
  RowReader(LineReader lines, std::optional<RowFormat> format, const std::vector<std::string>& needed);

  std::optional<Row> next();

  /// The fields of the first row that can be read, if it is near the start, and otherwise null.
  base::Json first_fields();

  /// Empty for JSON Lines.
  const std::vector<std::string>& columns() const { return columns_; }
  char delimiter() const { return dialect_.delimiter; }
  const LineReader& lines() const { return lines_; }

 private:
  void read_header(const std::vector<std::string>& needed);
  std::optional<Row> next_json();
  std::optional<Row> next_csv();

  LineReader lines_;
  CsvDialect dialect_;
  std::vector<std::string> columns_;
  std::size_t rows_ = 0;
};

}  // namespace dunnock::batch
