#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/os/append_file.h"
#include "batch/layout.h"

namespace dunnock::batch {

/// A batch's output. First the records of an earlier run are matched with the rows, and then the rest is appended.
/// Nothing is changed before that, and then only a last record that was cut short is removed.
class Output {
 public:
  enum class Found : std::uint8_t { nothing, result, error };

  /// Throws if the file starts with anything but the layout's header.
  Output(std::filesystem::path path, const Layout& layout);

  /// The date in the first record, if that is whole. Ask before any row is matched.
  std::optional<std::string> first_date();

  /// What the file holds for the next row. Once that is nothing, it stays so. Throws if it holds something else.
  Found match(const Frame& frame);

  void append(std::string_view records) { file_.append(records); }

  /// Throws if the file holds more records than were matched. Otherwise waits until it is on the disk.
  void finish();

 private:
  bool read_more();
  std::optional<std::size_t> find_record(std::string_view opening);
  void take(std::size_t size);
  void start_writing(std::string_view expected);
  [[noreturn]] void refuse() const;

  std::filesystem::path path_;
  const Layout& layout_;
  base::AppendFile file_;
  std::string buffer_;
  std::string_view unmatched_;  ///< The end of `buffer_`.
  std::uint64_t matched_bytes_ = 0;
  std::size_t matched_rows_ = 0;
  bool writing_ = false;
};

}  // namespace dunnock::batch
