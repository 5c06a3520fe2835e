#include "constraint/vocabulary.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <string_view>

#include "base/token_mask.h"
#include "base/utf8.h"

namespace dunnock::constraint {

struct Vocabulary::Entry {
  std::string_view bytes = {};
  Token token = 0;
  std::uint32_t characters = 0;
};

namespace {

/// From narrow to wide, after the classes that patterns use most and the shapes that most tokens have.
std::vector<CharSet> slice_characters() {
  const CharSet letters = {{'A', 'Z'}, {'a', 'z'}};
  return {CharSet{{'0', '9'}},
          CharSet{{'a', 'z'}},
          letters,
          letters | CharSet::of(' '),
          letters | CharSet::of('_'),
          letters | CharSet{{'-', '.'}},
          CharSet::plain() & CharSet{{0, 0x7F}},
          CharSet::plain()};
}

/// Finds the first slice that has all the characters of a token.
class SliceFinder {
 public:
  explicit SliceFinder(const std::vector<CharSet>& sets) : sets_(sets) {
    for (std::uint32_t code = 0; code < ascii_.size(); ++code) ascii_[code] = slices_with(code);
  }

  struct Result {
    std::size_t slice = 0;  ///< The number of slices if there is none.
    std::uint32_t characters = 0;
  };

  Result find(std::string_view bytes) const {
    Result result;
    std::uint32_t candidates = ~0U;
    for (; !bytes.empty(); ++result.characters) {
      const base::Utf8Char next = base::decode_utf8(bytes);
      candidates &= next.code < ascii_.size() ? ascii_[next.code] : slices_with(next.code);
      if (next.status != base::Utf8Status::valid) candidates = 0;
      bytes.remove_prefix(next.length);
    }
    while (result.slice < sets_.size() && (candidates >> result.slice & 1) == 0) ++result.slice;
    return result;
  }

 private:
  std::uint32_t slices_with(std::uint32_t code) const {
    std::uint32_t bits = 0;
    for (std::size_t i = 0; i < sets_.size(); ++i) bits |= (sets_[i].contains(code) ? 1U : 0U) << i;
    return bits;
  }

  const std::vector<CharSet>& sets_;
  std::array<std::uint32_t, 128> ascii_ = {};
};

}  // namespace

Vocabulary::Vocabulary(const Tokenizer& tokenizer) : all_sliced_(base::mask_words(tokenizer.size())) {
  const std::vector<CharSet> sets = slice_characters();
  const SliceFinder finder(sets);
  const std::vector<Token>& ends = tokenizer.special().end;
  std::vector<std::vector<Entry>> entries(sets.size() + 1);
  for (Token token = 0, count = static_cast<Token>(tokenizer.size()); token < count; ++token) {
    const std::string_view bytes = tokenizer.bytes(token);
    if (bytes.empty() || bytes.size() > UINT16_MAX || tokenizer.is_control(token)) continue;
    if (std::find(ends.begin(), ends.end(), token) != ends.end()) continue;
    const auto [slice, characters] = finder.find(bytes);
    entries[slice].push_back({bytes, token, characters});
    if (bytes.find(',') != std::string_view::npos) tokens_with_commas_.push_back(token);
    longest_bytes_ = std::max(longest_bytes_, bytes.size());
  }
  slices_.resize(entries.size());
  for (std::size_t i = 0; i < slices_.size(); ++i) add_trie(slices_[i], entries[i]);
  for (std::size_t i = 0; i < sets.size(); ++i) {
    slices_[i].characters = sets[i];
    add_masks(slices_[i], entries[i]);
  }
}

void Vocabulary::add_trie(Slice& slice, std::vector<Entry>& entries) {
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) { return a.bytes < b.bytes; });
  const auto count = [this] { return static_cast<std::uint32_t>(nodes_.size()); };
  slice.begin = count();
  std::vector<std::uint32_t> path;
  const auto close_below = [&](std::size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes_[path.back()].end = count();
  };
  for (const auto& [bytes, token, characters] : entries) {
    // The last byte always gets a new node, so that tokens with the same bytes become siblings.
    std::size_t shared = 0;
    while (shared < std::min(path.size(), bytes.size() - 1) &&
           nodes_[path[shared]].byte == static_cast<std::uint8_t>(bytes[shared])) {
      ++shared;
    }
    close_below(shared);
    for (const char byte : bytes.substr(shared)) {
      nodes_.push_back({.depth = static_cast<std::uint16_t>(path.size()), .byte = static_cast<std::uint8_t>(byte)});
      path.push_back(count() - 1);
    }
    nodes_.back().token = token;
    const auto length = static_cast<std::uint8_t>(std::min<std::uint32_t>(characters, UINT8_MAX));
    for (const std::uint32_t node : path) nodes_[node].longest = std::max(nodes_[node].longest, length);
    slice.longest = std::max(slice.longest, characters);
  }
  close_below(0);
  slice.end = count();
}

void Vocabulary::add_masks(Slice& slice, const std::vector<Entry>& entries) {
  slice.all.resize(mask_words());
  slice.up_to.resize(std::min(slice.longest, Slice::measured_length), slice.all);
  for (const Entry& entry : entries) {
    base::set_allowed(slice.all, entry.token);
    if (entry.characters <= slice.up_to.size()) base::set_allowed(slice.up_to[entry.characters - 1], entry.token);
  }
  for (std::size_t i = 1; i < slice.up_to.size(); ++i) add_bits(slice.up_to[i], slice.up_to[i - 1]);
  add_bits(all_sliced_, slice.all);
  longest_sliced_ = std::max(longest_sliced_, slice.longest);
}

std::shared_ptr<const Vocabulary> Vocabulary::of(const std::shared_ptr<const Tokenizer>& tokenizer) {
  struct Built {
    std::weak_ptr<const Tokenizer> tokenizer;
    std::shared_ptr<const Vocabulary> vocabulary;
  };
  static std::mutex mutex;
  static std::vector<Built> cache;
  const auto cached = [&]() -> std::shared_ptr<const Vocabulary> {
    std::erase_if(cache, [](const Built& built) { return built.tokenizer.expired(); });
    for (const Built& built : cache) {
      if (built.tokenizer.lock() == tokenizer) return built.vocabulary;
    }
    return nullptr;
  };
  std::unique_lock lock(mutex);
  if (auto known = cached()) return known;
  lock.unlock();  // The tokenizer may be a caller's own code.
  auto vocabulary = std::make_shared<const Vocabulary>(*tokenizer);
  lock.lock();
  if (auto known = cached()) return known;
  cache.push_back({tokenizer, vocabulary});
  return vocabulary;
}

void add_bits(std::span<std::uint32_t> mask, const TokenBits& bits) {
  // Through a block of fixed size, which the compiler turns into vector instructions.
  std::array<std::uint32_t, 8> block = {};
  std::size_t at = 0;
  for (; at + block.size() <= bits.size(); at += block.size()) {
    std::memcpy(block.data(), &bits[at], sizeof block);
    for (std::size_t i = 0; i < block.size(); ++i) mask[at + i] |= block[i];
  }
  for (; at < bits.size(); ++at) mask[at] |= bits[at];
}

TokenSet::TokenSet(std::span<const Token> tokens, std::size_t mask_words) {
  if (tokens.size() <= mask_words / 4) {
    list_.assign(tokens.begin(), tokens.end());
    return;
  }
  bits_.resize(mask_words);
  for (const Token token : tokens) base::set_allowed(bits_, token);
}

void TokenSet::add_to(std::span<std::uint32_t> mask) const {
  for (const Token token : list_) base::set_allowed(mask, token);
  add_bits(mask, bits_);
}

}  // namespace dunnock::constraint
