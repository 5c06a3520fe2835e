#include "tasks/placed_media.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/fail.h"

namespace dunnock::tasks {

const MediaSpan* span_across(std::span<const MediaSpan> spans, std::size_t position) {
  const auto found = std::ranges::upper_bound(spans, position, {}, &MediaSpan::end);
  return found != spans.end() && found->begin < position ? &*found : nullptr;
}

std::size_t PlacedMedia::bytes() const {
  std::size_t sum = 0;
  for (const auto& encoding : encodings_)
    sum += encoding->media().bytes().size() + (encoding->done() ? encoding->bytes() : 0);
  return sum;
}

void PlacedMedia::append(const Runtime& runtime, std::span<const Token> tokens, std::span<const MediaSpan> spans,
                         std::size_t offset) {
  for (const MediaSpan& span : spans) {
    if (span.begin > tokens.size() || span.size > tokens.size() - span.begin || offset + span.begin < end()) {
      fail(ErrorKind::invalid_argument, "the media at token {} are out of order, or reach past the prompt's {} tokens",
           span.begin, tokens.size());
    }
    const auto twin = std::ranges::find(encodings_, span.media, &Encoding::media);
    auto encoding = twin != encodings_.end() ? *twin : std::make_shared<Encoding>(runtime, span.media);
    const std::span<const Token> own = tokens.subspan(span.begin, span.size);
    const Token placeholder = encoding->placeholder();
    if (std::cmp_not_equal(std::ranges::count(own, placeholder), encoding->size()) || own.front() != placeholder ||
        own.back() == placeholder || own[own.size() - 2] != placeholder) {
      fail(ErrorKind::invalid_argument,
           "the {} tokens from {} on are not the {} placeholders of their media and a marker", span.size, span.begin,
           encoding->size());
    }
    spans_.push_back({offset + span.begin, span.size, span.media});
    encodings_.push_back(std::move(encoding));
    add_blocks(own);
  }
}

/// `tokens` are those of the last span.
void PlacedMedia::add_blocks(std::span<const Token> tokens) {
  const Encoding& encoding = *encodings_.back();
  std::size_t row = 0;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i] != encoding.placeholder()) continue;
    if (i == 0 || tokens[i - 1] != tokens[i]) {
      blocks_.push_back({.begin = spans_.back().begin + i, .attention = encoding.layout().attention});
      sources_.push_back({spans_.size() - 1, row});
    }
    ++blocks_.back().size;
    ++row;
  }
}

void PlacedMedia::truncate(std::size_t size) {
  while (end() > size) spans_.pop_back();
  encodings_.resize(spans_.size());
  while (!blocks_.empty() && blocks_.back().end() > end()) blocks_.pop_back();
  sources_.resize(blocks_.size());
}

void PlacedMedia::adopt(const Encodings& known) {
  for (const auto& other : known) {
    for (auto& own : encodings_) {
      if (other->done() && !own->done() && own->media() == other->media()) own = other;
    }
  }
}

void PlacedMedia::forget_unfinished(const Runtime& runtime) {
  for (auto& encoding : encodings_) {
    if (!encoding->done()) encoding = std::make_shared<Encoding>(runtime, encoding->media());
  }
}

bool PlacedMedia::encode(const Runtime& runtime, std::size_t begin, std::size_t end) const {
  for (std::size_t i = 0; i < blocks_.size() && blocks_[i].begin < end; ++i) {
    Encoding& encoding = *encodings_[sources_[i].span];
    if (blocks_[i].end() <= begin || !encoding.rows(sources_[i].first_row, blocks_[i].size).empty()) continue;
    encoding.advance(runtime);
    return true;
  }
  return false;
}

const MediaBlock* PlacedMedia::unsplittable(std::size_t position) const {
  const auto found = std::ranges::upper_bound(blocks_, position, {}, &MediaBlock::end);
  const bool is_inside = found != blocks_.end() && found->begin < position;
  return is_inside && found->attention != MediaAttention::causal ? &*found : nullptr;
}

std::span<const MediaBlock> PlacedMedia::blocks() {
  for (std::size_t i = 0; i < blocks_.size(); ++i) {
    const auto [span, first_row] = sources_[i];
    const std::span<const RopePosition> positions = encodings_[span]->layout().positions;
    blocks_[i].rows = encodings_[span]->rows(first_row, blocks_[i].size);
    blocks_[i].positions = positions.empty() ? positions : positions.subspan(first_row, blocks_[i].size);
  }
  return blocks_;
}

}  // namespace dunnock::tasks
