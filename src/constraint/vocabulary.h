#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "constraint/regex/char_set.h"
#include "dunnock/tokenizer.h"

namespace dunnock::constraint {

/// One bit for each token, laid out as `ConstraintState::allow` has it.
using TokenBits = std::vector<std::uint32_t>;

inline constexpr Token no_token = -1;

/// A node of a trie that is stored in depth-first order: its subtree is the nodes from the next one up to `end`.
struct TrieNode {
  Token token = no_token;
  std::uint32_t end = 0;
  std::uint16_t depth = 0;  ///< The bytes before this one.
  std::uint8_t byte = 0;
  std::uint8_t longest = 0;  ///< The characters of the longest token in the subtree, or 255 if more.
};

/// The tokens that are made of certain characters, less those of earlier slices. Where a lexeme takes any run of those
/// characters, the slice is accepted without a walk.
struct Slice {
  /// Masks by length go this far.
  static constexpr std::uint32_t measured_length = 32;

  CharSet characters = {};
  std::uint32_t begin = 0;  ///< Its trie, among the vocabulary's nodes.
  std::uint32_t end = 0;
  std::uint32_t longest = 0;
  std::vector<TokenBits> up_to = {};  ///< Entry i has the tokens of at most i + 1 characters.
  TokenBits all = {};
};

/// A tokenizer's ordinary tokens, arranged for computing masks.
class Vocabulary {
 public:
  explicit Vocabulary(const Tokenizer& tokenizer);

  /// Built once for each tokenizer, and kept while the tokenizer lives.
  static std::shared_ptr<const Vocabulary> of(const std::shared_ptr<const Tokenizer>& tokenizer);

  /// Together they hold every token that is made of `CharSet::plain` characters.
  std::span<const Slice> slices() const { return std::span(slices_).first(slices_.size() - 1); }
  const TokenBits& all_sliced() const { return all_sliced_; }
  std::uint32_t longest_sliced() const { return longest_sliced_; }
  /// The other tokens, as a trie alone.
  const Slice& unsliced() const { return slices_.back(); }

  std::span<const TrieNode> nodes() const { return nodes_; }
  std::span<const Token> tokens_with_commas() const { return tokens_with_commas_; }
  std::size_t mask_words() const { return all_sliced_.size(); }
  std::size_t longest_bytes() const { return longest_bytes_; }

 private:
  struct Entry;

  void add_trie(Slice& slice, std::vector<Entry>& entries);
  void add_masks(Slice& slice, const std::vector<Entry>& entries);

  std::vector<Slice> slices_;
  std::vector<TrieNode> nodes_;
  std::vector<Token> tokens_with_commas_;
  TokenBits all_sliced_;
  std::uint32_t longest_sliced_ = 0;
  std::size_t longest_bytes_ = 0;
};

void add_bits(std::span<std::uint32_t> mask, const TokenBits& bits);

/// A set of tokens, kept as a list or as bits, whichever is quicker to add to a mask.
class TokenSet {
 public:
  TokenSet() = default;
  TokenSet(std::span<const Token> tokens, std::size_t mask_words);

  void add_to(std::span<std::uint32_t> mask) const;
  std::size_t bytes() const { return 4 * (list_.size() + bits_.size()); }

 private:
  std::vector<Token> list_;
  TokenBits bits_;
};

}  // namespace dunnock::constraint
