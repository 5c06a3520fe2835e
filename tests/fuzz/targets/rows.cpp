// An input is a file of rows: JSON Lines or CSV, with a field "text".

#include <algorithm>

#include "base/utf8.h"
#include "batch/layout.h"
#include "batch/prompt_pattern.h"
#include "batch/row_reader.h"
#include "fuzz/fuzz.h"

namespace dunnock::fuzz {
namespace {

constexpr std::size_t max_bytes = 200;
constexpr std::string_view date = "2026-05-01";

batch::LineReader lines_of(std::string_view bytes, std::size_t piece, std::size_t limit) {
  const auto source = [bytes, piece](std::span<char> buffer) mutable {
    const std::size_t count = bytes.copy(buffer.data(), std::min(piece, buffer.size()));
    bytes.remove_prefix(count);
    return count;
  };
  return {source, "the rows", limit};
}

void check_csv_record(const std::string& record, std::size_t width) {
  batch::LineReader lines = lines_of(record, record.size(), record.size());
  const std::vector<std::string> cells = batch::read_csv_record(lines, {.delimiter = '\t'})->cells;
  require(cells.size() == width && !lines.next(), "a record does not read back as one row of the header's width");
  for (const std::string& cell : cells) require(!cell.starts_with('=') && !cell.starts_with('@'), "a formula");
}

}  // namespace

std::vector<std::string> seeds() {
  using namespace std::string_literals;
  return {"id,text\r\n1,\"a, \"\"b\"\"\nc\"\r\n2,=5\" disk\r\n3,\"open\r\n4,d,e\r\n",
          "\xEF\xBB\xBFsep=;\nTitle;\nid; Text;;\n1; \"{text}\"\n", "\xFF\xFEt\0e\0x\0t\0\n\0\x3D\xD8\x26\xDC"s,
          "{\"text\": \"{a} {{b}}\", \"n\": [NaN, 1e5]}\n\n{broken\r{\"custom_id\": 1, \"text\": null}"};
}

void run(std::string_view input) {
  batch::RowReader rows(lines_of(input, input.size(), max_bytes), std::nullopt, {"text"});
  batch::RowReader in_pieces(lines_of(input, 3, max_bytes), std::nullopt, {"text"});
  const auto csv = batch::csv_layout(rows, {"reply"}, "out.tsv", true);
  const auto json = batch::json_lines_layout();
  const std::size_t width = (rows.columns().empty() ? 2 : rows.columns().size()) + 4;
  check_csv_record(csv->header(), width);

  while (const std::optional<batch::Row> row = rows.next()) {
    const std::optional<batch::Row> again = in_pieces.next();
    require(again && again->fields.dump() == row->fields.dump() && again->problem == row->problem,
            "a row depends on how the file was read");
    require(row->fields.is_object() || !row->problem.empty(), "a row has neither fields nor a problem");
    require(base::is_valid_utf8(row->problem) && row->problem.find('\n') == std::string::npos, "a bad message");

    const auto record = [&](const batch::Layout& layout) {
      const batch::Frame frame = layout.frame(*row, "key", date);
      return frame.opening + layout.error(ErrorKind::bad_file, row->problem) + frame.closing;
    };
    check_csv_record(record(*csv), width);
    require(batch::date_of(record(*csv)) == date && batch::date_of(record(*json)) == date, "a record loses its date");
    try {
      require(base::Json::parse(record(*json)).at("input") == row->fields, "a record's input differs from the row");
    } catch (const Error&) {
      require(false, "a record is not JSON");
    }
    try {
      // Each text serves as a prompt too.
      if (row->problem.empty()) batch::PromptPattern(row->fields.at("text").as_string()).fill(row->fields);
    } catch (const Error&) {
      continue;
    }
  }
  require(!in_pieces.next(), "the number of rows depends on how the file was read");
}

}  // namespace dunnock::fuzz
