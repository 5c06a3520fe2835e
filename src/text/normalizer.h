#pragma once

#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "dunnock/tokenizer.h"
#include "text/pattern.h"
#include "text/unicode.h"

namespace dunnock::text {

struct Prepend {
  std::string prefix;
};
struct Replace {
  Pattern pattern;
  std::string content;
};
struct Strip {
  bool left = true;
  bool right = true;
};
struct Lowercase {};

using Normalizer = std::variant<NormalForm, Prepend, Replace, Strip, Lowercase>;

/// Applies `steps` in turn, leaving out `Prepend` unless `prefix` is set. The ascending `ranges` move with their text.
std::string normalize(std::span<const Normalizer> steps, std::string_view text, bool prefix, Effort& effort,
                      std::span<TextRange> ranges = {});

}  // namespace dunnock::text
