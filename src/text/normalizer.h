#pragma once

#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "dunnock/tokenizer.h"
#include "text/charsmap.h"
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

/// Removes control characters, and makes each white space a plain one.
struct CleanText {};

/// Puts spaces around each Chinese character.
struct SpaceChinese {};

using Normalizer = std::variant<NormalForm, Prepend, Replace, Strip, Lowercase, CleanText, SpaceChinese, Charsmap>;

struct BertOptions {
  bool clean_text = true;
  bool space_chinese = true;
  bool strip_accents = true;
  bool lowercase = true;
};

std::vector<Normalizer> bert_normalizers(const BertOptions& options);

/// Applies `steps` in turn, leaving out `Prepend` unless `prefix` is set. The ascending `ranges` move with their text.
std::string normalize(std::span<const Normalizer> steps, std::string_view text, bool prefix, Effort& effort,
                      std::span<TextRange> ranges = {});

}  // namespace dunnock::text
