#include "tasks/encoding.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/fail.h"
#include "base/utf8.h"

namespace dunnock::tasks {

Encoding::Encoding(const Runtime& runtime, Media media) : encoder_(runtime.media_encoder), media_(std::move(media)) {
  runtime.require_media(media_.kind());
  layout_ = encoder_->layout(media_);
  width_ = encoder_->row_width(media_.kind());
  const std::string& spelling = layout_.placeholder;
  const std::vector<Token> ids = runtime.require_tokenizer().encode(spelling, {.at_start = false});
  if (ids.size() != 1 || !runtime.in_vocabulary(ids[0])) {
    fail(ErrorKind::unsupported, "the model's vocabulary lacks the token {}, which its tower needs",
         base::printable(spelling));
  }
  placeholder_ = ids[0];
  for (auto at = layout_.text.find(spelling); at != std::string::npos;
       at = layout_.text.find(spelling, at + spelling.size())) {
    ++size_;
  }
  if (size_ == 0 || width_ == 0 || (!layout_.positions.empty() && layout_.positions.size() != size_)) {
    fail(ErrorKind::bad_output, "the media encoder lays out {} rows of {} values, with {} positions", size_, width_,
         layout_.positions.size());
  }
}

std::span<const float> Encoding::rows(std::size_t first, std::size_t count) const {
  if (first + count > ready_) return {};
  return std::span(values_).subspan(first * width_, count * width_);
}

void Encoding::advance(const Runtime& runtime) {
  runtime.exclusively([this] {
    try {
      if (!done()) take_next_rows();  // A fork on another thread may have been quicker.
    } catch (...) {
      next_rows_ = nullptr;
      given_ = 0;
      throw;
    }
  });
}

void Encoding::take_next_rows() {
  if (values_.empty()) values_.resize(size_ * width_);
  if (!next_rows_) next_rows_ = encoder_->encode(media_);
  const std::vector<float> more = next_rows_();
  const std::size_t count = more.size() / width_;
  if (count == 0 || count * width_ != more.size() || given_ + count > size_) {
    fail(ErrorKind::bad_output, "the media encoder gave {} values, where {} rows of {} were left", more.size(),
         size_ - given_, width_);
  }
  given_ += count;
  if (given_ <= ready_) return;
  std::ranges::copy(std::span(more).last((given_ - ready_) * width_), &values_[ready_ * width_]);
  ready_ = given_;
  if (done()) next_rows_ = nullptr;
}

}  // namespace dunnock::tasks
