#include <cmath>

#include "base/fail.h"
#include "dunnock/logits.h"
#include "sampling/row.h"

namespace dunnock {
namespace {

constexpr int max_ngram = 1024;

template <class Value>
void require(bool holds, const char* option, const char* range, Value value) {
  if (!holds) fail(ErrorKind::invalid_argument, "{} must be {}, not {}", option, range, value);
}

}  // namespace

void validate(const SamplingOptions& options, std::size_t vocabulary_size) {
  for (const auto& [token, bias] : options.logit_bias) {
    if (token < 0 || static_cast<std::size_t>(token) >= vocabulary_size) {
      fail(ErrorKind::invalid_argument, "logit_bias names token {}, but the vocabulary has {} tokens", token,
           vocabulary_size);
    }
    require(std::isfinite(bias) || bias == sampling::banned, "each logit_bias", "finite or -infinity", bias);
  }
  require(std::isfinite(options.repetition_penalty) && options.repetition_penalty > 0, "repetition_penalty",
          "a finite number above 0 (1 is off)", options.repetition_penalty);
  require(std::isfinite(options.presence_penalty), "presence_penalty", "finite", options.presence_penalty);
  require(std::isfinite(options.frequency_penalty), "frequency_penalty", "finite", options.frequency_penalty);
  require(options.no_repeat_ngram >= 0 && options.no_repeat_ngram <= max_ngram, "no_repeat_ngram",
          "between 0 (off) and 1024", options.no_repeat_ngram);
  require(std::isfinite(options.temperature) && options.temperature >= 0, "temperature",
          "0 (greedy) or a finite number above it", options.temperature);
  require(options.top_k >= 0, "top_k", "0 (off) or more", options.top_k);
  require(options.top_p > 0 && options.top_p <= 1, "top_p", "above 0 and at most 1 (off)", options.top_p);
  require(options.min_p >= 0 && options.min_p <= 1, "min_p", "between 0 (off) and 1", options.min_p);
}

}  // namespace dunnock
