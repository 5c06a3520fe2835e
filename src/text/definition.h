#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "dunnock/tokenizer.h"
#include "text/added_tokens.h"
#include "text/bpe.h"
#include "text/normalizer.h"
#include "text/pre_tokenizer.h"

namespace dunnock::text {

/// A tokenizer in the terms of tokenizer.json, whichever file it came from. Text passes the parts in this order.
struct Definition {
  std::vector<AddedToken> added = {};
  std::vector<Normalizer> normalizers = {};
  std::vector<PreTokenizer> pre_tokenizers = {};
  Bpe model = {};
  SpecialTokens special = {};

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
