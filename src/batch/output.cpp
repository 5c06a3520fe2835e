#include "batch/output.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"

namespace dunnock::batch {
namespace {

/// Whether one of the two starts with the other. After a power cut, a file may end in zeros that were never written.
bool agree(std::string_view found, std::string_view expected) {
  found = found.substr(0, expected.size());
  return expected.starts_with(found.substr(0, found.find_last_not_of('\0') + 1));
}

}  // namespace

Output::Output(std::filesystem::path path, const Layout& layout)
    : path_(std::move(path)), layout_(layout), file_(path_) {
  const std::string header = layout_.header();
  while (unmatched_.size() <= header.size() && read_more()) continue;
  if (unmatched_.starts_with('\0')) refuse();
  if (unmatched_.starts_with(header)) {
    take(header.size());
  } else {
    start_writing(header);
    append(header);
  }
}

bool Output::read_more() {
  constexpr std::size_t chunk = 1 << 16;
  const std::size_t held = unmatched_.size();
  buffer_.erase(0, buffer_.size() - held);
  buffer_.resize(held + chunk);
  buffer_.resize(held + file_.read(std::span(buffer_).subspan(held)));
  unmatched_ = buffer_;
  return buffer_.size() > held;
}

void Output::take(std::size_t size) {
  unmatched_.remove_prefix(size);
  matched_bytes_ += size;
}

/// The size of the next record, if it is whole. It reads no further in one that does not start with `opening`.
std::optional<std::size_t> Output::find_record(std::string_view opening) {
  const bool quotes_count = layout_.has_quoted_lines();
  bool in_quotes = false;
  for (std::size_t size = 0;; ++size) {
    if (size == unmatched_.size() && !(agree(unmatched_, opening) && read_more())) return std::nullopt;
    if (unmatched_[size] == '"' && quotes_count) in_quotes = !in_quotes;
    if (unmatched_[size] == '\n' && !in_quotes) return size + 1;
  }
}

std::optional<std::string> Output::first_date() {
  const std::optional<std::size_t> size = writing_ ? std::nullopt : find_record(layout_.first_record_start());
  return size ? date_of(unmatched_.substr(0, *size)) : std::nullopt;
}

Output::Found Output::match(const Frame& frame) {
  if (writing_) return Found::nothing;
  const std::optional<std::size_t> size = find_record(frame.opening);
  if (!size) {
    start_writing(frame.opening);
    return Found::nothing;
  }
  const std::string_view record = unmatched_.substr(0, *size);
  if (!record.starts_with(frame.opening) || !record.ends_with(frame.closing)) refuse();
  take(*size);
  ++matched_rows_;
  return record.substr(frame.opening.size()).starts_with(layout_.error_start()) ? Found::error : Found::result;
}

/// Removes what is unmatched, which must be a part of a record that starts with `expected`.
void Output::start_writing(std::string_view expected) {
  if (!agree(unmatched_, expected)) refuse();
  // Zeros within what is expected must go on to the end of the file.
  if (!unmatched_.starts_with(expected)) {
    const auto differs = std::ranges::mismatch(unmatched_, expected).in1;
    unmatched_ = {differs, unmatched_.end()};
    do {
      if (unmatched_.find_first_not_of('\0') != std::string_view::npos) refuse();
      unmatched_ = {};
    } while (read_more());
  }
  file_.cut(matched_bytes_);
  writing_ = true;
}

void Output::finish() {
  if (!writing_ && (!unmatched_.empty() || read_more())) {
    fail(ErrorKind::bad_file,
         "{} holds more than the results of the input's {} rows: name another output, or remove it", path_.string(),
         matched_rows_);
  }
  file_.sync();
}

void Output::refuse() const {
  const std::string what = matched_rows_ == 0
                               ? "something other than the results of this input, model and settings"
                               : fmt::format("the results of another input from row {} on", matched_rows_ + 1);
  fail(ErrorKind::bad_file, "{} holds {}: name another output, or remove it", path_.string(), what);
}

}  // namespace dunnock::batch
