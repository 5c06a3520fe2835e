#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <functional>
#include <set>
#include <thread>

#include "sampling/allocations.h"
#include "sampling/answer.h"
#include "sampling/pipeline.h"
#include "sampling/random.h"
#include "sampling/rows.h"
#include "support/errors.h"

namespace dunnock::test {
namespace {

using sampling::answer;

TEST(Random, MatchesThePublishedPhiloxVectors) {
  using Words = std::array<std::uint32_t, 4>;
  EXPECT_EQ(sampling::philox({}, {}), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(sampling::philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, {0xa4093822, 0x299f31d0}),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
  EXPECT_EQ(sampling::random_fraction(0x299f31d0a4093822, 0x0370734413198a2e, 0x85a308d3243f6a88), 0x94fdccebd16cfe09);
}

TEST(Draw, PicksByCumulativeMassInOrderOfId) {
  std::mt19937 random(1);
  for (std::uint64_t trial = 0; trial < 200; ++trial) {
    const Floats logits = random_logits(random, 1 + random() % 3000, 2);
    const SamplingOptions options = {.temperature = 0.5F, .top_p = trial % 2 == 0 ? 1 : 0.9};
    const Draw draw = {.options = &options, .seed = random(), .candidate = trial % 5, .position = trial};
    const Sample drawn = sample({logits}, draw);

    const std::vector<double> shares = softmax(filtered(logits, options));
    const double before = std::accumulate(shares.begin(), shares.begin() + drawn.token, 0.0);
    const double fraction = static_cast<double>(sampling::random_fraction(draw.seed, draw.candidate, trial)) * 0x1p-64;
    EXPECT_LE(before, fraction + 1e-6);
    EXPECT_GT(before + shares[drawn.token], fraction - 1e-6);
    EXPECT_NEAR(drawn.probability / shares[drawn.token], 1, 1e-5);
  }
}

TEST(Draw, NeverPicksATokenWithoutMass) {
  Floats logits(2000, banned);
  logits[700] = logits[1500] = 1;
  logits[3] = logits[1999] = -500;
  const auto& kernels = base::kernels<sampling::Kernels>(base::selected_isa());
  sampling::Scratch<float> peaks;
  sampling::Shortlist list(kernels);
  list.reset(sampling::scan(kernels, logits, peaks), 1);
  constexpr std::uint64_t half = std::uint64_t{1} << 63;
  EXPECT_EQ(list.draw(0), (Sample{700, 0.5F}));
  EXPECT_EQ(list.draw(half - 1), (Sample{700, 0.5F}));
  EXPECT_EQ(list.draw(half), (Sample{1500, 0.5F}));
  EXPECT_EQ(list.draw(~std::uint64_t{0}), (Sample{1500, 0.5F}));
}

TEST(Draw, PassesAChiSquareTestAlongSeedCandidateAndPosition) {
  constexpr int draws = 8'000;
  constexpr double critical = 37.7;  // 15 degrees of freedom, at a level of 0.001.
  std::mt19937 random(2);
  const Floats logits = random_logits(random, 40, 1);
  const SamplingOptions options = {.temperature = 0.8F, .top_k = 16};
  const std::vector<double> shares = softmax(filtered(logits, options));
  for (const auto counter : {&Draw::seed, &Draw::candidate, &Draw::position}) {
    std::vector<int> counts(logits.size());
    for (Draw draw = {.options = &options}; draw.*counter < draws; ++(draw.*counter)) {
      ++counts[sample({logits}, draw).token];
    }
    double statistic = 0;
    for (std::size_t id = 0; id < logits.size(); ++id) {
      const double expected = draws * shares[id];
      if (expected > 0 || counts[id] > 0) statistic += std::pow(counts[id] - expected, 2) / expected;
    }
    EXPECT_LT(statistic, critical);
  }
}

TEST(Draw, GreedyTakesTheLowestIdAtATie) {
  Floats logits(1000, -1);
  logits[300] = -0.0F;
  logits[301] = logits[900] = 0;
  const SamplingOptions greedy = {.temperature = 0, .top_p = 0.01};
  EXPECT_EQ(sample({logits}, {.options = &greedy, .seed = 5}), (Sample{300, 1}));
}

TEST(Draw, RowsOfABatchDrawAsTheyWouldAlone) {
  const Floats logits(800, 0.5F);
  const std::span<const float> one_row = std::span(logits).first(100);
  std::vector<Draw> draws;
  std::vector<Sample> alone;
  std::set<Token> tokens;
  for (std::uint64_t row = 0; row < 8; ++row) {
    draws.push_back({.seed = 3, .candidate = 10 + row});
    alone.push_back(sample({one_row}, draws.back()));
    tokens.insert(alone.back().token);
  }
  EXPECT_GT(tokens.size(), 5);
  std::vector<Sample> together(8);
  sample({logits, 100}, draws, together);
  EXPECT_EQ(together, alone);
  together.assign(8, {});
  sample({halves_of(logits), 100}, draws[0], together);
  EXPECT_EQ(together, alone);
}

TEST(Answer, LogprobsComeFromTheUnfilteredRow) {
  std::mt19937 random(3);
  const Floats logits = random_logits(random, 5001, 4, 0.25F);
  const SamplingOptions options = {.logit_bias = {{77, 100}}, .temperature = 0.3F, .top_k = 2};
  const Ids descending = sorted_ids(logits, std::greater<>());
  const Ids targets = {77, descending[0], descending.back()};
  for (const float temperature : {1.0F, 2.5F}) {
    Query query = {
        .draw = Draw{.options = &options}, .logprobs = true, .targets = targets, .top = 30, .temperature = temperature};
    answer(query, logits);
    const Answer& result = query.answer;
    const std::vector<double> shares = softmax(logits, temperature);
    ASSERT_EQ(result.target_logprobs.size(), 3);
    for (int i = 0; i < 3; ++i) EXPECT_NEAR(result.target_logprobs[i], std::log(shares[targets[i]]), 2e-6);
    EXPECT_EQ(result.drawn, 77);
    EXPECT_EQ(result.drawn_logprob, result.target_logprobs[0]);
    EXPECT_EQ(result.greedy, descending[0]);
    ASSERT_EQ(result.top.size(), 30);
    for (int rank = 0; rank < 30; ++rank) EXPECT_EQ(result.top[rank].token, descending[rank]);
    EXPECT_EQ(result.top[0].logprob, result.target_logprobs[1]);
    EXPECT_GT(result.sampling_seconds, 0);
  }
}

TEST(Answer, BannedTokensScoreMinusInfinityAndAreNotListed) {
  const Ids targets = {0};
  Query query = {.logprobs = true, .targets = targets, .top = 5};
  answer(query, Floats{banned, 3, banned});
  EXPECT_EQ(query.answer.target_logprobs, (Floats{banned}));
  EXPECT_EQ(query.answer.top, (std::vector<TokenLogprob>{{1, 0}}));
}

TEST(Answer, HoldsOnlyWhatWasAskedFor) {
  const Floats logits = {1, 2, 30};
  Query query = {.logits = true, .draw = Draw{}, .logprobs = true, .top = 1};
  answer(query, halves_of(logits));
  EXPECT_EQ(std::get<std::vector<Half>>(query.answer.logits).at(2).bits, base::to_half(30).bits);
  EXPECT_EQ(query.answer.drawn, 2);

  query.draw.reset();
  query.logprobs = false;
  answer(query, logits);
  EXPECT_EQ(std::get<Floats>(query.answer.logits), logits);
  EXPECT_EQ(query.answer.drawn, -1);
  EXPECT_EQ(query.answer.greedy, -1);
  EXPECT_TRUE(query.answer.top.empty());
}

void throw_error_of(Query query, const Floats& logits) {
  answer(query, logits);
  if (query.answer.error) std::rethrow_exception(query.answer.error);
}

TEST(Answer, KeepsItsErrorToItself) {
  const Ids targets = {2};
  EXPECT_ERROR(throw_error_of({.logprobs = true, .targets = targets}, {0, 0}), invalid_argument, "token 2");
  EXPECT_ERROR(throw_error_of({.logprobs = true, .temperature = 0}, {0, 0}), invalid_argument, "temperature");
  EXPECT_ERROR(throw_error_of({.logprobs = true}, {0, std::nanf("")}), bad_output, "NaN");

  Query query = {.draw = Draw{}};
  answer(query, Floats{banned});
  EXPECT_NE(query.answer.error, nullptr);
  answer(query, Floats{0});
  EXPECT_EQ(query.answer.error, nullptr);
}

const SamplingOptions every_step = {.logit_bias = {{0, 1}},
                                    .repetition_penalty = 1.2F,
                                    .frequency_penalty = 0.1F,
                                    .no_repeat_ngram = 2,
                                    .temperature = 0.9F,
                                    .top_k = 500,
                                    .top_p = 0.97,
                                    .min_p = 0.001};

TEST(Answer, AllocatesNothingInSteadyState) {
  std::mt19937 random(4);
  const Ids history = {5, 6, 5};
  const std::vector<std::uint32_t> allowed(2000, 0xF7F7F7F7);
  const Draw draw = {.options = &every_step, .history = history, .allowed = allowed};
  Query query = {.logits = true, .draw = draw, .logprobs = true, .targets = history, .top = 5};
  Floats result(64'000);
  std::vector<std::size_t> counts;
  // The first row leaves few tokens to each step, and the last leaves many.
  for (const float deviation : {30.0F, 3.0F, 0.0F}) {
    const Floats logits = random_logits(random, result.size(), deviation);
    const std::vector<Half> halves = halves_of(logits);
    const std::size_t before = allocation_count();
    answer(query, logits);
    sample({halves}, draw);
    filter({logits}, draw, result);
    counts.push_back(allocation_count() - before);
    EXPECT_EQ(query.answer.error, nullptr);
  }
  EXPECT_GT(counts[0], 0);
  EXPECT_EQ(counts[1] + counts[2], 0);
}

TEST(Answer, IsSafeFromSeveralThreads) {
  std::mt19937 random(5);
  const Floats logits = random_logits(random, 3000, 2);
  const auto draw_many = [&](Ids& drawn) {
    for (std::uint64_t position = 0; position < 200; ++position) {
      Query query = {.draw = Draw{.options = &every_step, .position = position}};
      answer(query, logits);
      drawn.push_back(query.answer.drawn);
    }
  };
  std::array<Ids, 3> drawn;
  draw_many(drawn[0]);
  std::thread other(draw_many, std::ref(drawn[1]));
  draw_many(drawn[2]);
  other.join();
  EXPECT_EQ(drawn[1], drawn[0]);
  EXPECT_EQ(drawn[2], drawn[0]);
}

/// Everything that a kernel set computes for a series of random rows.
Floats results_of(base::Isa isa) {
  sampling::Pipeline pipeline(isa);
  std::mt19937 random(6);
  Floats results;
  for (std::uint64_t trial = 0; trial < 60; ++trial) {
    const Floats logits = random_logits(random, 2 + random() % (trial * trial + 1), 4);
    std::vector<std::uint32_t> allowed(trial % 3 == 0 ? logits.size() / 32 + 1 : 0);
    for (std::uint32_t& word : allowed) word = random() | 1;
    const SamplingOptions options = {.temperature = 1.3F, .top_k = trial % 4 == 0 ? 7 : 0, .top_p = 0.98};
    const Draw draw = {.options = &options, .allowed = allowed, .position = trial};
    const sampling::Row row = trial % 2 == 0 ? pipeline.read(logits) : pipeline.read(halves_of(logits));
    const Sample drawn = pipeline.sample(row, draw);
    results.insert(results.end(),
                   {static_cast<float>(drawn.token), drawn.probability, pipeline.log_softmax(row, 1)(0)});
    results.resize(results.size() + logits.size());
    pipeline.filter(row, draw, std::span(results).last(logits.size()));
  }
  return results;
}

TEST(KernelSets, AllEqualScalar) {
  const Floats expected = results_of(base::Isa::scalar);
  for (const base::Isa isa : base::supported_isas()) EXPECT_TRUE(results_of(isa) == expected) << base::isa_name(isa);
}

// If this changes, so does the text that users get for a seed.
TEST(KernelSets, ScalarGivesTheSameBitsOnEveryPlatform) {
  std::uint64_t digest = 0;
  for (const float result : results_of(base::Isa::scalar)) {
    digest = digest * 1'000'003 + std::bit_cast<std::uint32_t>(result);
  }
  EXPECT_EQ(digest, 11738848378513673699U);
}

TEST(KernelSets, TotalMassIsTheSumOfTheSingleMasses) {
  std::mt19937 random(7);
  for (const Floats& logits : {random_logits(random, 1001, 12), Floats(1001, 0)}) {
    const sampling::Weighting weighting =
        sampling::Row{.peak = *std::max_element(logits.begin(), logits.end())}.weighting(1);
    for (const base::Isa isa : base::supported_isas()) {
      const auto& kernels = base::kernels<sampling::Kernels>(isa);
      Floats weights(logits.size());
      kernels.weigh(logits.data(), logits.size(), weighting, weights.data());
      sampling::Mass total = 0;
      for (const float weight : weights) total += sampling::to_mass(weight);
      EXPECT_EQ(kernels.total_mass(logits.data(), logits.size(), weighting), total) << base::isa_name(isa);
    }
  }
}

}  // namespace
}  // namespace dunnock::test
