#pragma once

// The rows of the table of options that the library checks by itself. src/options has the others.

#include <limits>
#include <optional>
#include <string_view>

#include "dunnock/options.h"
#include "dunnock/sampling.h"

namespace dunnock::sampling {

struct Range {
  double least;
  double most;
  std::string_view description;

  constexpr bool contains(double value) const { return value >= least && value <= most; }
};

/// Far past any use, and short of making a logit overflow.
inline constexpr double largest_adjustment = 1e9;

inline constexpr Range candidates_range{1, 1024, "a whole number from 1 to 1024"};

/// A number that shapes the draw.
template <class T>
struct Filter {
  std::string_view name;
  T SamplingOptions::* used;
  std::optional<T> DecodeOptions::* asked;
  Range range;
  std::string_view help;
};

/// Calls `visit` with each Filter.
template <class Visit>
void for_each_filter(const Visit& visit) {
  using Used = SamplingOptions;
  using Asked = DecodeOptions;
  constexpr Range from_zero{0, largest_adjustment, "a number from 0 to 1e9"};
  constexpr Range count{0, std::numeric_limits<int>::max(), "a whole number from 0 to 2147483647"};
  constexpr Range mass{std::numeric_limits<double>::denorm_min(), 1, "a number above 0, up to 1"};
  constexpr Range share{0, 1, "a number from 0 to 1"};
  constexpr Range factor{1e-9F, largest_adjustment, "a number from 1e-9 to 1e9"};
  constexpr Range term{-largest_adjustment, largest_adjustment, "a number from -1e9 to 1e9"};
  constexpr Range ngram{0, 1024, "a whole number from 0 to 1024"};

  visit(Filter<float>{"temperature", &Used::temperature, &Asked::temperature, from_zero,
                      "Divides the logits. 0 is greedy"});
  visit(Filter<int>{"top_k", &Used::top_k, &Asked::top_k, count, "Keep this many of the likeliest tokens. 0 is off"});
  visit(Filter<double>{"top_p", &Used::top_p, &Asked::top_p, mass, "Keep this much probability. 1 is off"});
  visit(Filter<double>{"min_p", &Used::min_p, &Asked::min_p, share,
                       "Drop what is below this share of the best. 0 is off"});
  visit(Filter<float>{"repetition_penalty", &Used::repetition_penalty, &Asked::repetition_penalty, factor,
                      "Scales down tokens that came before. 1 is off"});
  visit(Filter<float>{"presence_penalty", &Used::presence_penalty, &Asked::presence_penalty, term,
                      "Taken once from each generated token. 0 is off"});
  visit(Filter<float>{"frequency_penalty", &Used::frequency_penalty, &Asked::frequency_penalty, term,
                      "Taken for each use of a token. 0 is off"});
  visit(Filter<int>{"no_repeat_ngram", &Used::no_repeat_ngram, &Asked::no_repeat_ngram, ngram,
                    "Never repeat this many tokens in a row. 0 is off"});
}

}  // namespace dunnock::sampling
