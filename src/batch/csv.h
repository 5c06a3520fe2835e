#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "batch/line_reader.h"

namespace dunnock::batch {

struct CsvDialect {
  char delimiter = ',';  ///< 0 in a file of one column, where no character parts cells.
  bool padded = false;   ///< Whether spaces around a cell are no part of it.
};

struct CsvRecord {
  std::size_t line = 0;  ///< Its first.
  std::vector<std::string> cells = {};
  std::string problem = {};  ///< If it is not empty, there are no cells.
};

/// The next record, which may span lines. A quote that is never closed spoils its own line alone.
std::optional<CsvRecord> read_csv_record(LineReader& lines, const CsvDialect& dialect);

/// `text` as a cell that no spreadsheet takes for a formula.
std::string csv_cell(std::string_view text);

}  // namespace dunnock::batch
