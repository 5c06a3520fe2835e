#include "tasks/fixtures.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "backends/cpu/cpu.h"
#include "dunnock/logits.h"
#include "support/random_model.h"

namespace dunnock {

void PrintTo(const Candidate& candidate, std::ostream* out) {
  *out << ::testing::PrintToString(candidate.text) << ::testing::PrintToString(candidate.tokens)
       << ::testing::PrintToString(candidate.logprobs) << to_string(candidate.finish_reason);
}

void PrintTo(const Piece& piece, std::ostream* out) {
  *out << piece.candidate << ::testing::PrintToString(piece.text) << ::testing::PrintToString(piece.tokens)
       << (piece.finish_reason ? to_string(*piece.finish_reason) : "");
}

}  // namespace dunnock

namespace dunnock::test {
namespace {

constexpr float banned = -std::numeric_limits<float>::infinity();

class StubSequence final : public Sequence {
 public:
  explicit StubSequence(std::function<void(const Writer&)> save) : save_(std::move(save)) {}

  std::size_t size() const override { return count; }
  std::unique_ptr<Sequence> fork() const override { return std::make_unique<StubSequence>(*this); }
  void truncate(std::size_t size) noexcept override { count = std::min(count, size); }
  void save(const Writer& write) const override { save_(write); }
  void load(std::size_t size, const Reader& /*read*/) override { count = size; }

  std::size_t count = 0;

 private:
  std::function<void(const Writer&)> save_;
};

class StubExecutor final : public Executor {
 public:
  StubExecutor(std::size_t vocabulary, std::function<void(Query&)> answer, StubSequence empty)
      : info_{.vocabulary_size = vocabulary}, answer_(std::move(answer)), empty_(std::move(empty)) {}

  const ExecutorInfo& info() const override { return info_; }
  std::unique_ptr<Sequence> new_sequence() override { return empty_.fork(); }
  std::size_t state_bytes() const override { return 0; }

  void forward(std::span<Run> batch) override {
    for (const Run& run : batch) {
      for (Query& query : run.queries) answer_(query);
      dynamic_cast<StubSequence&>(*run.sequence).count += run.tokens.size();
    }
  }

 private:
  ExecutorInfo info_;
  std::function<void(Query&)> answer_;
  StubSequence empty_;
};

/// Serves as the constraint and as its states. `rests_` holds what is left of each sentence that is still possible.
class OneOf final : public Constraint, public ConstraintState {
 public:
  OneOf(Strings sentences, std::function<void(Token)> on_advance)
      : rests_(std::move(sentences)), on_advance_(std::move(on_advance)) {}

  std::unique_ptr<ConstraintState> start(const std::shared_ptr<const Tokenizer>& tokenizer) const override {
    auto state = std::make_unique<OneOf>(*this);
    state->tokenizer_ = tokenizer;
    return state;
  }

  void allow(std::span<std::uint32_t> mask) override {
    for (Token token = 0; std::cmp_less(token, tokenizer_->size()); ++token) {
      for (const std::string& rest : rests_) {
        if (rest.starts_with(tokenizer_->bytes(token))) mask[token / 32] |= 1U << (token % 32);
      }
    }
  }

  bool complete() override { return std::find(rests_.begin(), rests_.end(), "") != rests_.end(); }

  void advance(Token token) override {
    if (on_advance_) on_advance_(token);
    const std::string_view bytes = tokenizer_->bytes(token);
    std::erase_if(rests_, [&](const std::string& rest) { return !rest.starts_with(bytes); });
    EXPECT_FALSE(rests_.empty()) << "advanced by the forbidden token " << token;
    for (std::string& rest : rests_) rest.erase(0, bytes.size());
  }

  std::unique_ptr<ConstraintState> clone() const override {
    auto copy = std::make_unique<OneOf>(*this);
    copy->on_advance_ = nullptr;
    return copy;
  }

  std::string forced_text() override {
    std::string common = rests_.at(0);
    for (const std::string& rest : rests_) {
      while (!rest.starts_with(common)) common.pop_back();
    }
    return common;
  }

 private:
  Strings rests_;
  std::function<void(Token)> on_advance_;
  std::shared_ptr<const Tokenizer> tokenizer_;
};

class FunctionSampler final : public Sampler {
 public:
  explicit FunctionSampler(std::function<Token(std::span<float>, const Draw&)> sample) : sample_(std::move(sample)) {}

  Token sample(std::span<float> logits, const Draw& draw) override { return sample_(logits, draw); }

 private:
  std::function<Token(std::span<float>, const Draw&)> sample_;
};

template <class T>
void append(std::vector<T>& items, const std::vector<T>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

void expect_pieces_add_up(const Streamed& streamed, std::size_t index) {
  const Candidate& candidate = streamed.candidates[index];
  Candidate sum = {.score = candidate.score};
  bool ended = false;
  for (const Piece& piece : streamed.pieces) {
    if (piece.candidate != index) continue;
    EXPECT_FALSE(ended) << "a piece follows the last";
    ended = piece.finish_reason.has_value();
    EXPECT_TRUE(ended || !piece.text.empty());
    sum.text += piece.text;
    append(sum.tokens, piece.tokens);
    append(sum.logprobs, piece.logprobs);
    append(sum.top_logprobs, piece.top_logprobs);
    if (ended) sum.finish_reason = *piece.finish_reason;
  }
  EXPECT_TRUE(ended);
  EXPECT_EQ(sum, candidate);
}

}  // namespace

Session Scripted::after(std::string_view prompt) const {
  Session session = model.session();
  session.prefill(prompt);
  return session;
}

Tokens Scripted::ids(const Strings& pieces) const {
  Tokens tokens;
  for (const std::string& piece : pieces) tokens.push_back(tokenizer->id(piece));
  return tokens;
}

Scripted scripted(Script script, Recipe recipe) {
  if (recipe.parts.media_encoder) append(recipe.tokenizer.control, ScriptedEncoder::control_tokens());
  const auto tokenizer = std::make_shared<const PieceTokenizer>(recipe.tokenizer);
  recipe.executor.vocabulary_size = std::max(recipe.executor.vocabulary_size, tokenizer->size());
  const auto executor = std::make_shared<ScriptedExecutor>(std::move(script), recipe.executor);
  recipe.parts.executor = executor;
  recipe.parts.tokenizer = tokenizer;
  return {tokenizer, executor, Model(recipe.parts)};
}

Scripted reciting(const Strings& reply, Recipe recipe) {
  append(recipe.tokenizer.pieces, reply);
  const Tokens tokens = scripted(babble(), recipe).ids(reply);
  return scripted(testing::recite(tokens), std::move(recipe));
}

Script babble_letters(std::uint64_t seed) {
  return [letters = babble(seed, 3)](std::span<const Token> history, std::span<float> logits) {
    std::fill(logits.begin(), logits.end(), -100.0F);
    letters(history, logits.subspan('a', 8));
  };
}

Script with_probabilities(std::vector<double> probabilities) {
  return [probabilities = std::move(probabilities)](std::span<const Token> /*history*/, std::span<float> logits) {
    std::fill(logits.begin(), logits.end(), banned);
    for (std::size_t id = 0; id < probabilities.size(); ++id) {
      logits[id] = static_cast<float>(std::log(probabilities[id]));
    }
  };
}

Model cpu_model(const CpuRecipe& recipe) {
  RandomModel shape = {
      .width = 32, .hidden = 32, .heads = 2, .kv_heads = 1, .window = recipe.window, .context = recipe.context};
  const auto tokenizer = std::make_shared<const PieceTokenizer>(
      PieceTokenizer::Options{.control = recipe.encoder ? ScriptedEncoder::control_tokens() : Strings()});
  shape.vocabulary = std::max(shape.vocabulary, tokenizer->size());
  models::Description description = recipe.hybrid    ? random_hybrid(shape)
                                    : recipe.experts ? random_mixture(shape)
                                                     : random_model(shape);
  for (models::Layer& layer : description.layers) {
    if (auto* attention = std::get_if<models::Attention>(&layer.mixer))
      attention->rope->axes = {0, 1, 2, 0, 1, 2, 0, 1};
  }
  cpu::Options options = {.threads = recipe.threads, .state_budget = recipe.kv_budget};
  if (recipe.quantize) options.quantize = formats::TensorType::q8_0;
  return Model({.executor = cpu::make_executor(description, options),
                .tokenizer = tokenizer,
                .name = "random",
                .prefill_chunk = recipe.chunk,
                .media_encoder = recipe.encoder});
}

Model stub_model(std::size_t vocabulary, std::function<void(Query&)> answer,
                 std::function<void(const Sequence::Writer&)> save) {
  return Model(
      {.executor = std::make_shared<StubExecutor>(vocabulary, std::move(answer), StubSequence(std::move(save)))});
}

Tokens some_tokens(std::size_t count, std::size_t salt) {
  Tokens tokens(count);
  for (std::size_t i = 0; i < count; ++i) tokens[i] = static_cast<Token>((i * i + 7 * i + 31 * salt) % 251);
  return tokens;
}

Media picture(std::size_t shade) {
  const auto pixel = static_cast<std::uint8_t>(shade);
  return Media::from_pixels({&pixel, 1}, 1, 1, 1);
}

Tokens joined(Tokens first, const Tokens& second) {
  append(first, second);
  return first;
}

std::vector<double> exact_logprobs(const Script& script, const Tokens& history, double temperature) {
  std::vector<float> logits(ScriptedExecutor::Options().vocabulary_size);
  script(history, logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit / temperature);
  std::vector<double> logprobs(logits.begin(), logits.end());
  for (double& value : logprobs) value = value / temperature - std::log(sum);
  return logprobs;
}

Strings Streamed::texts() const {
  Strings texts;
  for (const Piece& piece : pieces) texts.push_back(piece.text);
  return texts;
}

Streamed decode_both_ways(Session& session, DecodeOptions options) {
  options.seed = options.seed.value_or(1);
  const Tokens prompt = session.tokens();
  const Generation blocking = session.fork().decode(options);
  std::vector<Piece> pieces;
  Streamed streamed = {session.decode(options, [&](const Piece& piece) { pieces.push_back(piece); })};
  streamed.pieces = std::move(pieces);

  EXPECT_EQ(streamed.candidates, blocking.candidates);
  EXPECT_EQ(streamed.candidates.size(), options.candidates);
  for (std::size_t i = 0; i < streamed.candidates.size(); ++i) expect_pieces_add_up(streamed, i);
  EXPECT_EQ(streamed.prompt_tokens, prompt.size());
  EXPECT_EQ(session.tokens(), joined(prompt, streamed.first().tokens));
  return streamed;
}

Streamed decode_both_ways(const Scripted& scripted, DecodeOptions options) {
  Session session = scripted.after();
  return decode_both_ways(session, std::move(options));
}

::testing::AssertionResult acts_as_fresh(const Session& session, const Tokens& tokens,
                                         const std::vector<MediaSpan>& media) {
  if (session.media() != media) return ::testing::AssertionFailure() << "it holds other media";
  if (session.tokens() != tokens || session.position() != tokens.size()) {
    return ::testing::AssertionFailure() << "it holds " << ::testing::PrintToString(session.tokens()) << ", not "
                                         << ::testing::PrintToString(tokens);
  }
  Session fresh = session.model().session({.context = session.context_limit()});
  if (!tokens.empty()) fresh.prefill(MediaPrompt{tokens, media});
  // On forks, so that the probes compute nothing for the session itself.
  const std::vector<Input> targets = {Tokens{'a'}, Tokens{'b'}};
  if (session.fork().score(targets) != fresh.score(targets)) return ::testing::AssertionFailure() << "scores differ";
  const DecodeOptions options = {.max_tokens = 2, .seed = 5};
  if (!tokens.empty() && session.fork().decode(options).candidates != fresh.decode(options).candidates) {
    return ::testing::AssertionFailure() << "candidates differ";
  }
  return ::testing::AssertionSuccess();
}

std::shared_ptr<const Constraint> one_of(Strings sentences, std::function<void(Token)> on_advance) {
  return std::make_shared<const OneOf>(std::move(sentences), std::move(on_advance));
}

std::shared_ptr<Sampler> sampler_from(std::function<Token(std::span<float>, const Draw&)> sample) {
  return std::make_shared<FunctionSampler>(std::move(sample));
}

std::shared_ptr<Sampler> imitating_sampler() {
  return sampler_from([](std::span<float> logits, Draw draw) {
    draw.allowed = {};  // The logits come masked.
    return sample({std::span<const float>(logits)}, draw).token;
  });
}

}  // namespace dunnock::test
