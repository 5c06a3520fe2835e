#include "batch/layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "base/json_writer.h"
#include "batch/csv.h"

namespace dunnock::batch {
namespace {

/// The members of a JSON object, without its braces.
std::string_view members_of(std::string_view object) { return object.substr(1, object.size() - 2); }

std::string end_of_line(std::string_view date) {
  return date.empty() ? "}\n" : fmt::format(",\"date\":\"{}\"}}\n", date);
}

class JsonLinesLayout final : public Layout {
 public:
  std::string first_record_start() const override { return R"({"row":1,)"; }

  Frame frame(const Row& row, std::string key, std::string_view date) const override {
    return {.opening = fmt::format(R"({{"row":{},"input":{},)", row.number, row.fields.dump()),
            .closing = fmt::format(R"(,"key":"{}"{})", key, end_of_line(date)),
            .key = std::move(key)};
  }

  std::string result(const Frame& /*frame*/, const RowResult& result) const override {
    return std::string(members_of(result.json));
  }

  std::string error(ErrorKind /*kind*/, std::string_view message) const override {
    return error_start() + base::json_quote(message);
  }

  std::string error_start() const override { return R"("error":)"; }
};

class OpenAiLayout final : public Layout {
 public:
  std::string first_record_start() const override { return R"({"id":"batch_req_)"; }

  Frame frame(const Row& row, std::string key, std::string_view date) const override {
    const std::optional<base::Json> id = row.fields.is_object() ? row.fields.get("custom_id") : std::nullopt;
    return {.opening = fmt::format(R"({{"id":"batch_req_{}","custom_id":{},)", key, id ? id->dump() : "null"),
            .closing = end_of_line(date),
            .key = std::move(key)};
  }

  std::string result(const Frame& frame, const RowResult& result) const override {
    return fmt::format(
        R"("response":{{"status_code":200,"request_id":"req_{0}","body":{{"id":"cmpl-{0}",{1}}}}},"error":null)",
        frame.key, members_of(result.json));
  }

  std::string error(ErrorKind kind, std::string_view message) const override {
    const char* code = kind == ErrorKind::context_overflow ? "context_length_exceeded" : "invalid_request";
    if (kind == ErrorKind::bad_output) code = "server_error";
    return fmt::format(R"({},"error":{{"code":"{}","message":{}}})", error_start(), code, base::json_quote(message));
  }

  std::string error_start() const override { return R"("response":null)"; }
};

class CsvLayout final : public Layout {
 public:
  CsvLayout(const RowReader& input, const std::vector<std::string>& result_columns, char delimiter, bool dated)
      : input_columns_(input.columns()), result_columns_(result_columns.size()), delimiter_(delimiter) {
    std::vector<std::string> names = input_columns_;
    if (names.empty()) names = {"row", "input"};
    names.insert(names.end(), result_columns.begin(), result_columns.end());
    names.emplace_back("error");
    UniqueNames unique;
    if (input.lines().has_byte_order_mark()) header_ = "\xEF\xBB\xBF";
    for (const std::string& name : names) header_ += cell(unique.add(name));
    header_ += unique.add("key");
    if (dated) header_ += delimiter_ + unique.add("date");
    header_ += "\r\n";
  }

  std::string header() const override { return header_; }
  bool has_quoted_lines() const override { return true; }

  Frame frame(const Row& row, std::string key, std::string_view date) const override {
    const std::string date_cell = date.empty() ? "" : delimiter_ + std::string(date);
    Frame frame = {.closing = delimiter_ + key + date_cell + "\r\n", .key = std::move(key)};
    const bool read = row.fields.is_object();
    if (input_columns_.empty()) frame.opening = cell(std::to_string(row.number)) + cell(read ? row.fields.dump() : "");
    for (const std::string& name : input_columns_) frame.opening += cell(read ? row.fields.at(name).as_string() : "");
    return frame;
  }

  std::string result(const Frame& /*frame*/, const RowResult& result) const override {
    std::string cells;
    for (const std::string& text : result.cells) cells += cell(text);
    return cells;
  }

  std::string error(ErrorKind /*kind*/, std::string_view message) const override {
    return error_start() + csv_cell(message);
  }

  std::string error_start() const override { return std::string(result_columns_, delimiter_); }

 private:
  std::string cell(std::string_view text) const { return csv_cell(text) + delimiter_; }

  std::vector<std::string> input_columns_;
  std::size_t result_columns_;
  char delimiter_;
  std::string header_;
};

}  // namespace

std::unique_ptr<Layout> json_lines_layout() { return std::make_unique<JsonLinesLayout>(); }
std::unique_ptr<Layout> openai_layout() { return std::make_unique<OpenAiLayout>(); }

std::unique_ptr<Layout> csv_layout(const RowReader& input, const std::vector<std::string>& result_columns,
                                   const std::filesystem::path& output, bool dated) {
  // A spreadsheet that saves with semicolons also opens with them.
  const char usual = input.delimiter() == ';' ? ';' : ',';
  const bool tabs = base::lower_case(output.extension().string()) == ".tsv";
  return std::make_unique<CsvLayout>(input, result_columns, tabs ? '\t' : usual, dated);
}

std::optional<std::string> date_of(std::string_view record) {
  constexpr std::string_view shape = "0000-00-00";
  record = record.substr(0, record.find_last_not_of("\"}\r\n") + 1);
  const std::string_view date = record.substr(record.size() - std::min(record.size(), shape.size()));
  const auto fits = [](char found, char wanted) { return wanted == '0' ? found >= '0' && found <= '9' : found == '-'; };
  return std::ranges::equal(date, shape, fits) ? std::optional<std::string>(date) : std::nullopt;
}

}  // namespace dunnock::batch
