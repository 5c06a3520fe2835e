#include <algorithm>
#include <bit>
#include <utility>

#include "base/fail.h"
#include "base/half.h"
#include "dunnock/testing.h"
#include "sampling/answer.h"

namespace dunnock::testing {
namespace {

/// Its whole state is its tokens.
class ScriptedSequence final : public Sequence {
 public:
  ScriptedSequence(std::shared_ptr<std::atomic<std::size_t>> total_bytes, std::size_t window)
      : total_bytes_(std::move(total_bytes)), window_(window) {}
  ScriptedSequence(const ScriptedSequence&) = delete;
  ScriptedSequence& operator=(const ScriptedSequence&) = delete;
  ~ScriptedSequence() override { keep(0); }

  std::span<const Token> tokens() const { return tokens_; }

  void append(std::span<const Token> tokens) {
    tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
    *total_bytes_ += tokens.size_bytes();
  }

  void keep(std::size_t size) noexcept {
    *total_bytes_ -= (tokens_.size() - size) * sizeof(Token);
    tokens_.resize(size);
  }

  std::size_t size() const override { return tokens_.size(); }

  std::unique_ptr<Sequence> fork() const override {
    auto copy = std::make_unique<ScriptedSequence>(total_bytes_, window_);
    copy->append(tokens_);
    return copy;
  }

  void truncate(std::size_t size) noexcept override {
    if (size < tokens_.size()) keep(window_ != 0 && tokens_.size() - size > window_ ? 0 : size);
  }

  void save(const Writer& write) const override { write(std::as_bytes(tokens())); }

  void load(std::size_t size, const Reader& read) override {
    std::vector<Token> tokens(size);
    read(std::as_writable_bytes(std::span(tokens)));
    append(tokens);
  }

 private:
  std::shared_ptr<std::atomic<std::size_t>> total_bytes_;
  std::size_t window_;
  std::vector<Token> tokens_;
};

/// One round of SplitMix64.
std::uint64_t mix(std::uint64_t value) {
  value += 0x9E3779B97F4A7C15U;
  value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9U;
  value = (value ^ (value >> 27)) * 0x94D049BB133111EBU;
  return value ^ (value >> 31);
}

/// The run's tokens as a script sees them.
std::vector<Token> tokens_of(const Run& run) {
  std::vector<Token> tokens(run.tokens.begin(), run.tokens.end());
  const std::size_t begin = run.sequence->size();
  for (const MediaBlock& block : run.media) {
    const std::size_t first = std::max(block.begin, begin);
    const std::size_t end = std::min(block.end(), begin + tokens.size());
    const bool causal = block.attention == MediaAttention::causal;
    if (first < end && (block.rows.empty() || (!causal && end - first != block.size))) {
      fail(ErrorKind::invalid_argument, "the block at position {} lacks its rows, or is split", block.begin);
    }
    for (std::size_t at = first; at < end; ++at) {
      const std::size_t width = block.rows.size() / block.size;
      std::uint64_t hash = at - block.begin;
      for (const float value : causal ? block.rows.subspan((at - block.begin) * width, width) : block.rows) {
        hash = mix(hash ^ std::bit_cast<std::uint32_t>(value));
      }
      tokens[at - begin] = -1 - static_cast<Token>(hash >> 34);
    }
  }
  return tokens;
}

}  // namespace

Script recite(std::vector<Token> reply, Token end) {
  return [reply = std::move(reply), end](std::span<const Token> history, std::span<float> logits) {
    std::size_t said = std::min(reply.size(), history.size());
    while (!std::equal(history.last(said).begin(), history.last(said).end(), reply.begin())) --said;
    const Token next = said < reply.size() ? reply[said] : end;
    if (next < 0 || std::cmp_greater_equal(next, logits.size())) {
      fail(ErrorKind::invalid_argument, "the script's token {} is not in the vocabulary of {}", next, logits.size());
    }
    logits[next] = 50;
  };
}

Script babble(std::uint64_t seed, float spread) {
  return [seed, spread](std::span<const Token> history, std::span<float> logits) {
    std::uint64_t hash = mix(seed);
    for (const Token token : history) hash = mix(hash ^ static_cast<std::uint32_t>(token));
    for (float& logit : logits) logit = static_cast<float>(mix(hash++) >> 40) * 0x1p-24F * spread;
  };
}

ScriptedExecutor::ScriptedExecutor(Script script, Options options)
    : script_(std::move(script)),
      options_(std::move(options)),
      info_{options_.vocabulary_size, options_.trained_context, options_.arithmetic, "scripted"},
      state_bytes_(std::make_shared<std::atomic<std::size_t>>(0)) {
  info_.takes_media = true;
}

std::unique_ptr<Sequence> ScriptedExecutor::new_sequence() {
  return std::make_unique<ScriptedSequence>(state_bytes_, options_.window);
}

void ScriptedExecutor::forward(std::span<Run> batch) {
  if (options_.before_forward) options_.before_forward(batch);
  ++forward_calls_;
  // The sequences grow only once every script has run, since one may throw.
  for (const Run& run : batch) {
    const std::vector<Token> tokens = tokens_of(run);
    if (run.queries.empty()) continue;
    const std::span<const Token> before = dynamic_cast<const ScriptedSequence&>(*run.sequence).tokens();
    std::vector<Token> history(before.begin(), before.end());
    history.insert(history.end(), tokens.begin(), tokens.end());
    for (Query& query : run.queries) answer(query, std::span(history).first(before.size() + query.index + 1));
  }
  for (const Run& run : batch) {
    dynamic_cast<ScriptedSequence&>(*run.sequence).append(tokens_of(run));
    tokens_computed_ += run.tokens.size();
  }
}

void ScriptedExecutor::answer(Query& query, std::span<const Token> history) const {
  const auto answer_from = [&](auto logits) {
    if (options_.logits_only) {
      query.answer.logits = std::move(logits);
    } else {
      sampling::answer(query, logits);
    }
  };
  std::vector<float> logits(info_.vocabulary_size);
  script_(history, logits);
  if (options_.half_logits) {
    std::vector<Half> halves(logits.size());
    std::transform(logits.begin(), logits.end(), halves.begin(), base::to_half);
    answer_from(std::move(halves));
  } else {
    answer_from(std::move(logits));
  }
}

ModelParts scripted_parts(const std::vector<std::string>& reply, PieceTokenizer::Options tokenizer) {
  tokenizer.pieces.insert(tokenizer.pieces.end(), reply.begin(), reply.end());
  auto pieces = std::make_shared<const PieceTokenizer>(tokenizer);
  std::vector<Token> tokens;
  tokens.reserve(reply.size());
  for (const std::string& piece : reply) tokens.push_back(pieces->id(piece));
  auto executor =
      std::make_shared<ScriptedExecutor>(recite(tokens), ScriptedExecutor::Options{.vocabulary_size = pieces->size()});
  return {.executor = std::move(executor), .tokenizer = std::move(pieces), .name = "scripted"};
}

Model scripted_model(const std::vector<std::string>& reply) { return Model(scripted_parts(reply)); }

}  // namespace dunnock::testing
