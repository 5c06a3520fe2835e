#pragma once

#include <cstdint>
#include <vector>

#include "base/json.h"
#include "text/vocabulary.h"

namespace dunnock::text {

/// A special token, or the place of a text.
struct Slot {
  static constexpr Token first_text = -2;
  static constexpr Token second_text = -3;

  Token token = first_text;
  std::uint8_t type = 0;
};

/// The special tokens around one text, and around a pair.
struct Wrapping {
  std::vector<Slot> single = {{Slot::first_text, 0}};
  std::vector<Slot> pair = {{Slot::first_text, 0}, {Slot::second_text, 1}};

  /// [CLS] A [SEP] B [SEP], where B and what follows have type 1.
  static Wrapping bert(Token cls, Token sep);
  /// BEGIN A END SEPARATOR B END, as RoBERTa has it. Any of the three may be `no_token`.
  static Wrapping around(Token begin, Token end, Token separator);

  /// Whether it has only tokens of `vocabulary`, and each of its texts once.
  bool fits(const Vocabulary& vocabulary) const;
};

/// What the post-processor of tokenizer.json does.
Wrapping read_wrapping(const base::Json& root, const Vocabulary& vocabulary);

}  // namespace dunnock::text
