#include "terminal.h"

#include <fmt/core.h>

#include <algorithm>
#include <system_error>
#include <tuple>
#include <utility>

#include "base/fail.h"
#include "base/os/environment.h"
#include "base/os/terminal.h"
#include "base/utf8.h"
#include "defuse.h"
#include "interrupt.h"

namespace dunnock::cli {
namespace {

using base::Stream;

bool progress_on_screen = false;

bool stderr_is_terminal() { return base::is_terminal(Stream::error) && base::environment_variable("TERM") != "dumb"; }

// A failure here has nowhere to be reported.
void write_to_stderr(std::string_view text) { std::ignore = base::write_to(Stream::error, text); }

void erase_progress() {
  if (std::exchange(progress_on_screen, false)) write_to_stderr("\r\x1b[K");
}

std::string format_duration(double seconds) {
  const auto whole = static_cast<std::uint64_t>(seconds) + 1;
  return whole < 120 ? fmt::format("{} s", whole) : fmt::format("{} min", (whole + 30) / 60);
}

}  // namespace

bool use_colour() { return stderr_is_terminal() && base::environment_variable("NO_COLOR").empty(); }

void print(std::string_view text) {
  static const bool on_terminal = base::is_terminal(Stream::output);
  print_verbatim(on_terminal ? defused(text) : text);
}

void print_verbatim(std::string_view text) {
  erase_progress();
  const std::error_code error = base::write_to(Stream::output, text);
  if (error == std::errc::broken_pipe) {
    request_cancel();
  } else if (error) {
    fail(ErrorKind::io, "cannot write the output: {}", error.message());
  }
}

void print_line(std::string_view text) { print(std::string(text) + '\n'); }

void print_table(std::string_view alignment, const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string table;
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      const bool last = i + 1 == widths.size();
      const std::size_t padding = widths[i] - row[i].size();
      if (alignment[i] == '>') table.append(padding, ' ');
      table += row[i];
      if (alignment[i] == '<' && !last) table.append(padding, ' ');
      table += last ? "\n" : "  ";
    }
  }
  print(table);
}

void note(std::string_view text) {
  erase_progress();
  const std::string shown = base::is_terminal(Stream::error) ? defused(text) : std::string(text);
  write_to_stderr(use_colour() ? fmt::format("\x1b[2m{}\x1b[0m", shown) : shown);
}

void note_line(std::string_view text) { note(std::string(text) + '\n'); }

void report_error(std::string_view message) {
  constexpr std::size_t longest_message = 2000;
  erase_progress();
  write_to_stderr(fmt::format("dunnock: error: {}\n", base::printable(message, longest_message)));
}

std::string format_bytes(std::uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 999.5e6) return fmt::format("{:.2f} GB", size / 1e9);
  if (size >= 999.5e3) return fmt::format("{:.0f} MB", size / 1e6);
  if (size >= 1e3) return fmt::format("{:.0f} kB", size / 1e3);
  return fmt::format("{} B", bytes);
}

std::string format_timing(const Timing& timing) {
  return fmt::format("{} prompt tokens at {:.1f}/s, {} tokens at {:.1f}/s", timing.prefill_tokens,
                     timing.prefill_tokens_per_s(), timing.decode_tokens, timing.decode_tokens_per_s());
}

ProgressBar::ProgressBar(std::string label, Unit unit) : label_(std::move(label)), unit_(unit) {}
ProgressBar::~ProgressBar() { erase_progress(); }

void ProgressBar::update(std::uint64_t done, std::uint64_t total) {
  const auto now = Clock::now();
  // A resumed download starts part of the way in, which must not count towards its speed.
  if (!std::exchange(started_, true) || done < done_at_start_) {
    start_ = now;
    done_at_start_ = done;
  }
  if (total > 0 && done >= total) {
    erase_progress();
    return;
  }
  if (now - drawn_ < std::chrono::milliseconds(200) || !stderr_is_terminal()) return;
  drawn_ = now;
  // A line that wraps could not be erased.
  std::string line = label_ + status(done, total);
  line.resize(base::valid_utf8_prefix(std::string_view(line).substr(0, base::terminal_width() - 1)));
  write_to_stderr(fmt::format("\r{}\x1b[K", line));
  progress_on_screen = true;
}

Progress ProgressBar::callback() {
  return [this](std::size_t done, std::size_t total) { update(done, total); };
}

std::string ProgressBar::status(std::uint64_t done, std::uint64_t total) const {
  if (total == 0) return unit_ == Unit::rows ? fmt::format(" ... {} rows", done) : " ...";
  constexpr std::size_t width = 20;
  const double share = static_cast<double>(done) / static_cast<double>(total);
  std::string text = fmt::format(" [{:<{}}] ", std::string(static_cast<std::size_t>(share * width), '='), width);
  text += unit_ == Unit::bytes ? fmt::format("{} of {}", format_bytes(done), format_bytes(total))
                               : fmt::format("{} of {} {}", done, total, unit_ == Unit::rows ? "rows" : "tokens");
  if (done > done_at_start_) {
    const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();
    const double left = seconds * static_cast<double>(total - done) / static_cast<double>(done - done_at_start_);
    text += fmt::format(", {} left", format_duration(left));
  }
  return text;
}

}  // namespace dunnock::cli
