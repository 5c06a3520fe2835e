#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/added_tokens.h"

// How GGUF names the parts of a tokenizer.
namespace dunnock::text {

/// The values of `tokenizer.ggml.token_type`.
enum class GgufTokenType : std::uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

/// A byte-level GGUF holds no patterns, only a name for them in `tokenizer.ggml.pre`.
struct NamedPreTokenizer {
  std::vector<std::string_view> names;     ///< The first is the one that is written.
  std::vector<std::string_view> patterns;  ///< Each isolates its matches in what the one before gave.
  bool ignore_merges = false;
  bool add_begin = false;  ///< Unless the file says otherwise.
};

std::span<const NamedPreTokenizer> named_pre_tokenizers();

bool is_named_pattern(std::string_view pattern);

/// GGUF marks the WordPiece tokens that start a word, and not those that continue one: "▁play" and "ing".
std::string to_marked(std::string_view piece);
std::string from_marked(std::string_view piece);

/// GGUF has no keys for these, so dunnock's own files list the ids of the added tokens that have each.
struct AddedTokenFlag {
  std::string_view key;
  bool AddedToken::* member;
};

inline constexpr std::array<AddedTokenFlag, 4> added_token_flags = {{
    {"tokenizer.dunnock.lstrip", &AddedToken::lstrip},
    {"tokenizer.dunnock.rstrip", &AddedToken::rstrip},
    {"tokenizer.dunnock.single_word", &AddedToken::single_word},
    {"tokenizer.dunnock.normalized", &AddedToken::normalized},
}};

inline constexpr std::string_view ignore_merges_key = "tokenizer.dunnock.ignore_merges";
inline constexpr std::string_view fuse_unknown_key = "tokenizer.dunnock.fuse_unk";
inline constexpr std::string_view all_end_tokens_key = "tokenizer.dunnock.end_tokens";

inline constexpr std::string_view steps_key = "tokenizer.dunnock.steps";
inline constexpr std::string_view max_characters_key = "tokenizer.dunnock.max_input_chars_per_word";
/// The ids of WordPiece's continuations that `from_marked` would take for something else.
inline constexpr std::string_view continuations_key = "tokenizer.dunnock.continuations";
/// The bytes of Unigram's scores as doubles, where F32 would lose something.
inline constexpr std::string_view exact_scores_key = "tokenizer.dunnock.scores_f64";
/// A `Wrapping`, as the token and the type of each slot.
inline constexpr std::string_view single_template_key = "tokenizer.dunnock.template.single";
inline constexpr std::string_view pair_template_key = "tokenizer.dunnock.template.pair";
inline constexpr std::string_view separator_key = "tokenizer.ggml.seperator_token_id";  // As GGUF spells it.
inline constexpr std::string_view charsmap_key = "tokenizer.ggml.precompiled_charsmap";
inline constexpr std::string_view nfc_key = "tokenizer.ggml.normalizer.nfc";
inline constexpr std::array<std::string_view, 3> end_token_keys = {
    "tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"};

}  // namespace dunnock::text
