#include <cmath>

#include "base/fail.h"
#include "dunnock/logits.h"
#include "dunnock/option_table.h"
#include "sampling/filter_table.h"
#include "sampling/row.h"

namespace dunnock {
namespace {

template <class Value>
void check_range(std::string_view name, const sampling::Range& range, Value value) {
  if (range.contains(static_cast<double>(value))) return;
  fail(ErrorKind::invalid_argument, "{} must be {}, not {}", name, range.description, value);
}

void check_bias(float bias) {
  if (std::isfinite(bias) || bias == sampling::banned) return;
  fail(ErrorKind::invalid_argument, "each logit_bias must be finite or -infinity, not {}", bias);
}

}  // namespace

void validate(const SamplingOptions& options, std::size_t vocabulary_size) {
  for (const auto& [token, bias] : options.logit_bias) {
    if (token < 0 || static_cast<std::size_t>(token) >= vocabulary_size) {
      fail(ErrorKind::invalid_argument, "logit_bias names token {}, but the vocabulary has {} tokens", token,
           vocabulary_size);
    }
    check_bias(bias);
  }
  sampling::for_each_filter([&](const auto& filter) { check_range(filter.name, filter.range, options.*filter.used); });
}

void validate(const DecodeOptions& options) {
  check_range("the number of candidates", sampling::candidates_range, options.candidates);
  for (const auto& entry : options.logit_bias) check_bias(entry.second);
  sampling::for_each_filter([&](const auto& filter) {
    if (const auto& value = options.*filter.asked) check_range(filter.name, filter.range, *value);
  });
}

}  // namespace dunnock
