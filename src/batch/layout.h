#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "batch/job.h"
#include "batch/row_reader.h"

namespace dunnock::batch {

/// How a row's record starts and ends, whatever its result is. One of the two holds the row's key, so a later run can
/// tell its own records without running the model.
struct Frame {
  std::string opening = {};
  std::string closing = {};  ///< It ends the line.
  std::string key = {};
};

/// The form of an output.
class Layout {
 public:
  virtual ~Layout() = default;

  /// What comes before the first record.
  virtual std::string header() const { return {}; }

  /// Whether a line break between quotes is within a record.
  virtual bool has_quoted_lines() const { return false; }

  /// What the first record starts with, whatever its row is.
  virtual std::string first_record_start() const { return {}; }

  /// `date` is the one that the chat template was told, if it asks. It is the last thing in the record.
  virtual Frame frame(const Row& row, std::string key, std::string_view date) const = 0;

  // What goes between a frame's opening and its closing.
  virtual std::string result(const Frame& frame, const RowResult& result) const = 0;
  virtual std::string error(ErrorKind kind, std::string_view message) const = 0;

  /// What every error starts with, and no result.
  virtual std::string error_start() const = 0;
};

std::unique_ptr<Layout> json_lines_layout();
std::unique_ptr<Layout> openai_layout();

/// It has the columns of `input`, and follows its delimiter and its byte order mark.
std::unique_ptr<Layout> csv_layout(const RowReader& input, const std::vector<std::string>& result_columns,
                                   const std::filesystem::path& output, bool dated);

/// The date at the end of a record, or nothing if it has none.
std::optional<std::string> date_of(std::string_view record);

}  // namespace dunnock::batch
