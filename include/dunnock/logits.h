#pragma once

#include <cstddef>
#include <span>
#include <variant>

#include "dunnock/sampling.h"
#include "dunnock/token.h"

// The filters and the draw on their own, for logits from any source:
//
//   const dunnock::SamplingOptions options{.temperature = 0.8F, .top_p = 0.95};
//   const dunnock::Sample next = dunnock::sample({logits}, {.options = &options, .seed = 7, .position = step});
//
// -infinity marks a banned token. A NaN, a +infinity or a row with no token left is an Error. All functions are safe
// from any thread, and allocate nothing once that thread has used them on rows of the same length.

namespace dunnock {

/// A view of rows of logits, one after another.
struct LogitRows {
  std::variant<std::span<const float>, std::span<const Half>> values = {};
  std::size_t vocabulary_size = 0;  ///< The length of a row. 0 makes all the values one row.
};

struct Sample {
  Token token = -1;
  float probability = 0;  ///< Among the tokens that the filters kept.

  bool operator==(const Sample&) const = default;
};

/// Throws an Error that names the first option which is out of range.
void validate(const SamplingOptions& options, std::size_t vocabulary_size);

/// Writes the logits after bias, penalties and temperature, with -infinity for each dropped token. Row `i` follows
/// `draws[i]`. `filtered` has the size of the input, and may be the input itself.
void filter(const LogitRows& rows, std::span<const Draw> draws, std::span<float> filtered);

/// The same, with one Draw for all rows.
void filter(const LogitRows& rows, const Draw& draw, std::span<float> filtered);

/// Filters each row and draws a token from it. Row `i` follows `draws[i]`.
void sample(const LogitRows& rows, std::span<const Draw> draws, std::span<Sample> samples);

/// The same, with one Draw for all rows: row `i` draws as candidate `draw.candidate + i`.
void sample(const LogitRows& rows, const Draw& draw, std::span<Sample> samples);

/// The same, for a single row.
Sample sample(const LogitRows& row, const Draw& draw);

}  // namespace dunnock
