#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "dunnock/tokenizer.h"
#include "text/added_tokens.h"
#include "text/bpe.h"
#include "text/normalizer.h"
#include "text/pre_tokenizer.h"
#include "text/unigram.h"
#include "text/wordpiece.h"
#include "text/wrapping.h"

namespace dunnock::text {

using WordModel = std::variant<Bpe, WordPiece, Unigram>;

/// A tokenizer in the terms of tokenizer.json, whichever file it came from. Text passes the parts in this order.
struct Definition {
  std::vector<AddedToken> added = {};
  std::vector<Normalizer> normalizers = {};
  std::vector<PreTokenizer> pre_tokenizers = {};
  WordModel model = {};
  Wrapping wrapping = {};
  SpecialTokens special = {};
  /// For a folder's WordPiece or Unigram, the normalizer and pre-tokenizer as JSON. GGUF's keys cannot say all of them.
  std::string steps = {};

  const Vocabulary& vocabulary() const;
  /// What the model gives for text that it cannot spell, or `no_token`.
  Token unknown() const;
  /// Whether a text gets a word marker in front.
  bool has_prefix_space() const;
  /// Gemma 4 needs its start token, though not all of its files say so.
  bool is_gemma4() const;
  /// Appends to the end tokens, unless `token` is among them or is not in the vocabulary.
  void add_end_token(Token token);
};

/// Nothing if the folder has no tokenizer.
std::optional<Definition> read_definition(const std::filesystem::path& folder);

std::shared_ptr<const Tokenizer> make_tokenizer(Definition definition);

}  // namespace dunnock::text
