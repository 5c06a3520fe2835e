#include "text/bpe.h"

#include <algorithm>

#include "base/utf8.h"

namespace dunnock::text {
namespace {

constexpr std::size_t max_remembered_words = std::size_t{1} << 16;
constexpr std::size_t max_remembered_bytes = 64;

std::string_view character_at(std::string_view text, std::size_t at) {
  return text.substr(at, base::decode_utf8(text.substr(at)).length);
}

}  // namespace

Bpe::Bpe(Vocabulary vocabulary, Merges merges, const BpeOptions& options)
    : vocabulary_(std::move(vocabulary)), merges_(std::move(merges)), options_(options) {
  if (vocabulary_.spelling() != Spelling::sentencepiece) return;
  for (Token token = 0; vocabulary_.contains(token); ++token) {
    const std::string_view piece = vocabulary_.piece(token);
    for (auto at = piece.find(word_marker, 1); at != std::string_view::npos; at = piece.find(word_marker, at + 1)) {
      before_marker_.set(static_cast<unsigned char>(piece[at - 1]));
    }
  }
  if (vocabulary_.find(word_marker) == no_token) before_marker_.set();
}

void WordEncoder::encode(std::string_view word) {
  if (const Token whole = bpe_.options_.ignore_merges ? bpe_.vocabulary_.find_text(word) : no_token;
      whole != no_token) {
    tokens_.push_back(whole);
    return;
  }
  // SentencePiece takes a whole text as one word. Cutting it where no token can span changes nothing but the time.
  std::size_t start = 0;
  for (auto at = word.find(word_marker, 1); at != std::string_view::npos; at = word.find(word_marker, at + 1)) {
    if (bpe_.before_marker_[static_cast<unsigned char>(word[at - 1])]) continue;
    encode_remembering(word.substr(start, at - start));
    start = at;
  }
  encode_remembering(word.substr(start));
}

std::string_view WordEncoder::without_unspellable(std::string_view word) {
  if (bpe_.options_.unknown != no_token) return word;
  kept_.clear();
  for (std::size_t at = 0; at < word.size();) {
    const std::string_view character = character_at(word, at);
    if (bpe_.vocabulary_.has_byte_tokens(character) || bpe_.vocabulary_.find(character) != no_token) kept_ += character;
    at += character.size();
  }
  return kept_;
}

void WordEncoder::encode_remembering(std::string_view word) {
  const bool memorable = word.size() <= max_remembered_bytes;
  if (const auto seen = memorable ? seen_.find(std::string(word)) : seen_.end(); seen != seen_.end()) {
    for (std::size_t i = seen->second.begin; i < seen->second.end; ++i) tokens_.push_back(tokens_[i]);
    return;
  }
  const std::size_t first = tokens_.size();
  const std::string_view kept = without_unspellable(word);
  merge(kept);
  emit(kept);
  if (memorable && seen_.size() < max_remembered_words) seen_.emplace(word, TextRange{first, tokens_.size()});
}

void WordEncoder::merge(std::string_view word) {
  check_word_length(word);
  const auto size = static_cast<std::uint32_t>(word.size());
  symbols_.resize(size + 1);
  for (std::uint32_t at = 0, previous = 0; at < size; previous = at, at = symbols_[at].next) {
    const std::string_view character = character_at(word, at);
    symbols_[at] = {bpe_.vocabulary_.find(character), previous, at + static_cast<std::uint32_t>(character.size())};
    if (at > 0) propose(word, previous);
  }
  symbols_[size].next = 0;
  while (!heap_.empty()) {
    std::pop_heap(heap_.begin(), heap_.end());
    const Candidate best = heap_.back();
    heap_.pop_back();
    const auto start = static_cast<std::uint32_t>(best.order);
    Symbol& left = symbols_[start];
    if (left.next == 0 || symbols_[left.next].next != best.end) continue;  // One of the two has merged since.
    symbols_[left.next].next = 0;
    left.token = best.token;
    left.next = best.end;
    symbols_[best.end].previous = start;
    if (start > 0) propose(word, left.previous);
    if (best.end < size) propose(word, start);
  }
}

void WordEncoder::propose(std::string_view word, std::uint32_t left) {
  const std::uint32_t right = symbols_[left].next;
  const std::uint32_t end = symbols_[right].next;
  const Token token = bpe_.vocabulary_.find_text(word.substr(left, end - left));
  if (token == no_token) return;
  if (const auto rank = bpe_.merges_.rank(token, right - left)) {
    heap_.push_back({std::uint64_t{*rank} << 32 | left, end, token});
    std::push_heap(heap_.begin(), heap_.end());
  }
}

void WordEncoder::emit(std::string_view word) {
  bool after_unknown = false;
  for (std::uint32_t at = 0; at < word.size(); at = symbols_[at].next) {
    const Symbol& symbol = symbols_[at];
    const std::string_view piece = word.substr(at, symbol.next - at);
    const bool unknown = symbol.token == no_token && !bpe_.vocabulary_.has_byte_tokens(piece);
    if (symbol.token != no_token) {
      tokens_.push_back(symbol.token);
    } else if (!unknown) {
      for (const char byte : piece) tokens_.push_back(bpe_.vocabulary_.byte_token(byte));
    } else if (!after_unknown || !bpe_.options_.fuse_unknown) {
      tokens_.push_back(bpe_.options_.unknown);
    }
    after_unknown = unknown;
  }
}

}  // namespace dunnock::text
