#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/options.h"
#include "dunnock/results.h"

namespace dunnock::cli {

/// Whether stderr is a terminal that shows styles, and the user has not turned them off.
bool use_colour();

/// Writes results to stdout at once. Throws if that fails, except that a closed pipe only cancels the work.
/// On a terminal, this and `note` show control characters as escapes.
void print(std::string_view text);
void print_line(std::string_view text = {});

/// As `print`, for text whose control characters are the program's own.
void print_verbatim(std::string_view text);

/// Prints rows as aligned columns. `alignment` holds `<` or `>` for each column.
void print_table(std::string_view alignment, const std::vector<std::vector<std::string>>& rows);

/// Writes to stderr, dimmed on a terminal.
void note(std::string_view text);
void note_line(std::string_view text);

/// Writes "dunnock: error: MESSAGE" to stderr, as one line.
void report_error(std::string_view message);

/// "143 MB"
std::string format_bytes(std::uint64_t bytes);

/// "12 prompt tokens at 410.2/s, 64 tokens at 98.1/s"
std::string format_timing(const Timing& timing);

/// A line on stderr that shows only on a terminal, and only for work that takes a while. Any other output erases it.
class ProgressBar {
 public:
  enum class Unit { tokens, bytes, rows };

  ProgressBar(std::string label, Unit unit);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  /// A `total` of 0 is unknown.
  void update(std::uint64_t done, std::uint64_t total);

  /// Calls `update`. It must not outlive the bar.
  Progress callback();

 private:
  using Clock = std::chrono::steady_clock;

  std::string status(std::uint64_t done, std::uint64_t total) const;

  std::string label_;
  Unit unit_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point drawn_ = start_;
  std::uint64_t done_at_start_ = 0;
  bool started_ = false;
};

}  // namespace dunnock::cli
