#include "slices.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

namespace dunnock::server {
namespace {

constexpr std::size_t slice_bytes = 8 << 10;
constexpr std::size_t special_token_bytes = 16;  ///< As much text as would cost what a text's special tokens do.
constexpr std::size_t part_bytes = 256 << 10;

}  // namespace

bool read_truncate(Fields& fields) {
  fields.allow_only("truncate_prompt_tokens", "-1");
  return fields.get<bool>("truncate").value_or(false) || fields.find("truncate_prompt_tokens").has_value();
}

SlicedTask::SlicedTask(const ServedModel& served, Exchange& answer, std::string field, std::vector<std::string> texts,
                       std::size_t shared_bytes)
    : Task(answer),
      served_(served),
      field_(std::move(field)),
      texts_(std::move(texts)),
      shared_bytes_(shared_bytes),
      order_(texts_.size()) {
  // Longest first, so that one that is too long is refused before much work is done.
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::stable_sort(order_, std::greater(), [&](std::size_t place) { return texts_[place].size(); });
}

bool SlicedTask::poll() {
  if (done_ < order_.size()) run_slice();
  if (done_ == order_.size() && exchange->has_room()) write_part();
  return !exchange->ended() && exchange->has_room();
}

std::string SlicedTask::end_answer() const {
  return fmt::format(R"(],"usage":{{"prompt_tokens":{0},"total_tokens":{0}}}}})", tokens_);
}

void SlicedTask::run_slice() {
  std::vector<std::string> slice;
  for (std::size_t bytes = 0; done_ + slice.size() < order_.size() && bytes < slice_bytes;) {
    bytes += slice.emplace_back(texts_[order_[done_ + slice.size()]]).size() + shared_bytes_ + special_token_bytes;
  }
  const auto places = std::span(order_).subspan(done_, slice.size());
  try {
    tokens_ += run(slice, places);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::context_overflow || texts_.size() == 1) throw http_error(error, field_);
    // The library counts from the start of the slice, so the text is found again on its own.
    for (const std::size_t place : places) {
      try {
        run({texts_[place]}, {&place, 1});
      } catch (const Error& own) {
        throw http_error(Error(own.kind(), fmt::format("{}[{}]: {}", field_, place, own.what())), field_);
      }
    }
    throw;
  }
  done_ += slice.size();
  exchange->record([&](Record& record) { record.usage.prompt_tokens = tokens_; });
}

void SlicedTask::write_part() {
  const bool is_first = written_ == 0;
  if (is_first) served_.metrics.count_prompt({tokens_}, exchange->record().start);
  std::string part = is_first ? begin_answer() : "";
  for (; written_ < items() && part.size() < part_bytes; ++written_) {
    part.append(written_ > 0 ? "," : "").append(item(written_));
  }
  const bool is_last = written_ == items();
  if (is_last) part += end_answer();
  if (is_first && is_last) {
    exchange->send_json(std::move(part));
  } else {
    exchange->send_part("application/json", std::move(part), is_last);
  }
}

}  // namespace dunnock::server
