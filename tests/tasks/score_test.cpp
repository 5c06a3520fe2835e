#include <atomic>
#include <cmath>
#include <limits>

#include "tasks/fixtures.h"

namespace dunnock::test {
namespace {

double exact_score(Tokens history, const Tokens& target, double temperature = 1) {
  double sum = 0;
  for (const Token token : target) {
    sum += exact_logprobs(babble(), history, temperature)[token];
    history.push_back(token);
  }
  return sum;
}

TEST(Score, GivesEachTargetsLogprobsAsAContinuation) {
  const Session session = scripted(babble(), {.parts = {.prefill_chunk = 3}}).after("12");
  const std::vector<Tokens> targets = {some_tokens(9), {5}, {}, {5, 6}, some_tokens(9), some_tokens(4, 1)};
  for (const float temperature : {1.0F, 0.5F, 3.0F}) {
    const std::vector<Score> scores = session.score(targets, {.temperature = temperature});
    ASSERT_EQ(scores.size(), targets.size());
    for (std::size_t i = 0; i < targets.size(); ++i) {
      EXPECT_EQ(scores[i].tokens, targets[i]);
      EXPECT_NEAR(scores[i].logprob, exact_score({'1', '2'}, targets[i], temperature), 1e-4);
      ASSERT_EQ(scores[i].logprobs.size(), targets[i].size());
      Tokens history = {'1', '2'};
      for (std::size_t at = 0; at < targets[i].size(); ++at) {
        EXPECT_NEAR(scores[i].logprobs[at], exact_score(history, {targets[i][at]}, temperature), 1e-5);
        history.push_back(targets[i][at]);
      }
    }
  }
  EXPECT_TRUE(session.score(std::vector<Input>()).empty());
}

TEST(Score, TellsWhetherEveryTokenWasTheFirstChoice) {
  std::vector<bool> greedy;
  for (const Score& score : reciting({"a", "b", "c"}).after().score({"abc", "a", "xab", "axa", "abx", ""})) {
    greedy.push_back(score.greedy);
  }
  EXPECT_EQ(greedy, (std::vector{true, true, false, false, false, true}));
}

TEST(Score, NeedsATemperatureAboveZero) {
  const Session session = scripted(babble()).after();
  for (const float temperature : {0.0F, -1.0F, std::nanf(""), std::numeric_limits<float>::infinity()}) {
    EXPECT_ERROR(session.score({"a"}, {.temperature = temperature}), invalid_argument, "above 0");
  }
}

TEST(Score, TokenizesATargetOnItsOwnWithNothingAdded) {
  const Scripted model = scripted(babble(), {.tokenizer = {.pieces = {"ab"}, .add_begin = true, .prefix_space = true}});
  for (const Session& session : {model.after("a"), model.model.session()}) {
    const std::vector<Score> scores = session.score({"b", Tokens{'b'}, "", "<s>"});
    EXPECT_EQ(scores[0].tokens, Tokens{'b'});
    EXPECT_EQ(scores[0], scores[1]);
    EXPECT_EQ(scores[2], Score());
    EXPECT_EQ(scores[3].tokens, Tokens{begin_token});
    EXPECT_EQ(session.score({"<s>"}, {.control_tokens = false})[0].tokens.size(), 3U);
  }
}

TEST(Score, NamesATargetThatDoesNotFit) {
  const Session session = scripted(babble(), {.parts = {.context = 6}}).after("12");
  EXPECT_EQ(session.score({"fits"})[0].tokens.size(), 4U);
  EXPECT_ERROR(session.score({"fits", "long\n"}), context_overflow, "target 1 (\"long");
  EXPECT_ERROR(session.score({some_tokens(5)}), context_overflow, "target 0 has 5 tokens");
  EXPECT_ERROR(session.score({"a", Tokens{300}}), invalid_argument, "target 1 holds the token 300");
}

TEST(Score, StartsAnEmptySessionWithTheBeginTokenOrElseTheEndToken) {
  const Session session = scripted(babble()).model.session();
  EXPECT_NEAR(session.score({"ab"})[0].logprob, exact_score({begin_token}, {'a', 'b'}), 1e-5);
  EXPECT_EQ(session.position(), 0U);

  const auto without_tokenizer = [](const Tokens& end_tokens) {
    return Model({.executor = std::make_shared<ScriptedExecutor>(babble(), ScriptedExecutor::Options{}),
                  .generation = {.end_tokens = end_tokens}});
  };
  EXPECT_NEAR(without_tokenizer({9, 8}).session().score({Tokens{1}})[0].logprob, exact_score({9}, {1}), 1e-5);
  EXPECT_ERROR(without_tokenizer({}).session().score({Tokens{1}}), invalid_argument, "no beginning or end token");
}

TEST(Score, RunsAllTargetsTogetherWithNoPaddingAndNoLogitsCopied) {
  const auto check = [](std::span<const dunnock::Run> batch) {
    for (const dunnock::Run& run : batch) {
      for (const Query& query : run.queries) EXPECT_FALSE(query.logits);
    }
  };
  const Scripted model = scripted(babble(), {.executor = {.before_forward = check}});
  const Session session = model.after("12345");
  session.score({some_tokens(40), some_tokens(3), some_tokens(1), some_tokens(17)});
  EXPECT_EQ(model.executor->forward_calls(), 3U) << "the prompt, its pending token, and the targets";
  EXPECT_EQ(model.executor->tokens_computed(), 5U + 39 + 2 + 0 + 16);
}

TEST(Score, TakesBoundedMemoryForAnyNumberOfTargets) {
  const Model model = cpu_model({.kv_budget = 600'000});
  Session session = model.session();
  session.prefill("12");
  const std::vector<Score> scores = session.score(std::vector<Input>(300, "ab"));
  EXPECT_EQ(scores, std::vector(300, session.score({"ab"})[0]));
}

TEST(Score, EqualsWhatDecodeReportedAndLeavesTheSession) {
  for (const Model& model : {scripted(babble()).model, cpu_model({.chunk = 7, .quantize = true})}) {
    Session session = model.session();
    session.prefill(some_tokens(50));
    const Generation generation = session.decode({.max_tokens = 24, .candidates = 3, .seed = 1, .temperature = 0.7F});
    session.rewind(50);
    const std::size_t bytes = model.kv_bytes();
    for (const Candidate& candidate : generation.candidates) {
      EXPECT_EQ(session.score({candidate.tokens})[0].logprobs, candidate.logprobs);
    }
    EXPECT_EQ(model.kv_bytes(), bytes);
    EXPECT_TRUE(acts_as_fresh(session, some_tokens(50)));
  }
}

TEST(Score, ReportsProgressAndCanBeCancelled) {
  Session session = scripted(babble(), {.parts = {.prefill_chunk = 4}}).after();
  std::vector<std::size_t> reports;
  const auto cancel_at_six = [&](std::size_t done, std::size_t total) {
    EXPECT_EQ(total, 12U);
    reports.push_back(done);
    if (done == 6) session.cancel();
  };
  EXPECT_ERROR(session.score({"abc", "abcdefghi"}, {.progress = cancel_at_six}), cancelled, "scoring");
  EXPECT_EQ(reports, (std::vector<std::size_t>{2, 6}));
  EXPECT_TRUE(acts_as_fresh(session, {'>'}));
}

TEST(ExecutorsLogits, MayBeHalfPrecision) {
  const auto score = [](bool half, bool logits_only) {
    return scripted(babble(), {.executor = {.half_logits = half, .logits_only = logits_only}})
        .after()
        .score({"abc"})[0];
  };
  EXPECT_EQ(score(false, true), score(false, false));
  EXPECT_EQ(score(true, true), score(true, false));
  EXPECT_NE(score(true, true), score(false, true));
  EXPECT_NEAR(score(true, true).logprob, exact_score({'>'}, {'a', 'b', 'c'}), 0.02);
}

TEST(ExecutorsLogits, OfAWrongShapeAreAnError) {
  const auto session_given = [](const Logits& logits) {
    Session session = stub_model(4, [=](Query& query) { query.answer.logits = logits; }).session();
    session.prefill({1});
    return session;
  };
  for (const Logits& logits : {Logits(std::vector<float>(3)), Logits(std::vector<Half>(8))}) {
    EXPECT_ERROR(session_given(logits).score({Tokens{1}}), bad_output, "logits for a vocabulary of 4");
    EXPECT_ERROR(session_given(logits).decode(), bad_output, "logits for a vocabulary of 4");
    EXPECT_ERROR(session_given(logits).decode({.sampler = imitating_sampler()}), bad_output, "vocabulary of 4");
  }
  EXPECT_ERROR(session_given({}).score({Tokens{1}}), bad_output, "0 log-probabilities for 1 tokens");
}

TEST(Perplexity, ScoresWindowsThatDoNotOverlap) {
  const Tokens text = {1, 2, 3, 4, 5, 6, 7};
  std::size_t last_report = 0;
  const Perplexity plain = scripted(babble()).model.perplexity(
      text, {.window = 3, .progress = [&](std::size_t done, std::size_t) { last_report = done; }});
  EXPECT_EQ(plain.tokens, 4U);
  EXPECT_NEAR(std::log(plain.perplexity), -(exact_score({1}, {2, 3}) + exact_score({4}, {5, 6})) / 4, 1e-5);
  EXPECT_EQ(last_report, 7U);

  const Perplexity begun = scripted(babble(), {.tokenizer = {.add_begin = true}}).model.perplexity(text, {.window = 5});
  EXPECT_EQ(begun.tokens, 7U);
  EXPECT_NEAR(std::log(begun.perplexity),
              -(exact_score({begin_token}, {1, 2, 3, 4}) + exact_score({begin_token}, {5, 6, 7})) / 7, 1e-5);
}

TEST(Perplexity, RefusesWhatItCannotMeasure) {
  const Model model = scripted(babble()).model;
  const std::atomic<bool> set = true;
  EXPECT_ERROR(model.perplexity(some_tokens(1)), invalid_argument, "too short");
  EXPECT_ERROR(model.perplexity(some_tokens(9), {.window = 1}), invalid_argument, "from 2 to 4096");
  EXPECT_ERROR(model.perplexity(some_tokens(9), {.window = 4097}), invalid_argument, "from 2 to 4096");
  EXPECT_ERROR(model.perplexity(some_tokens(9), {.cancel = &set}), cancelled, "");
}

}  // namespace
}  // namespace dunnock::test
