#include <gtest/gtest.h>

#include <functional>
#include <limits>

#include "sampling/rows.h"
#include "support/errors.h"

namespace dunnock::test {
namespace {

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float largest = std::numeric_limits<float>::max();

TEST(Filter, DefaultsChangeNothing) {
  const Floats logits = {1.5F, banned, -200, 0};
  const Ids history = {0, 0, 2};
  EXPECT_EQ(filtered(logits, {}, {.history = history}), logits);
}

TEST(Filter, BiasAddsAndCanBan) {
  EXPECT_EQ(filtered({1, 2, 3}, {.logit_bias = {{0, 4}, {2, banned}, {0, 0.5F}}}), (Floats{5.5F, 2, banned}));
}

TEST(Filter, RepetitionPenaltyHitsEachSeenTokenOnce) {
  const Ids history = {0, 1, 0, 0, 99, -1};
  EXPECT_EQ(filtered({4, -4, 4}, {.repetition_penalty = 2}, {.history = history, .prompt_size = 2}),
            (Floats{2, -8, 4}));
}

TEST(Filter, PresenceAndFrequencyCountOnlyGeneratedTokens) {
  const Ids history = {0, 1, 1, 2, 1, 1};
  for (int call = 0; call < 2; ++call) {
    EXPECT_EQ(filtered({0, 0, 0, 0}, {.presence_penalty = 10, .frequency_penalty = 1},
                       {.history = history, .prompt_size = 2}),
              (Floats{0, -13, -11, 0}));
  }
}

TEST(Filter, BansWhatWouldRepeatAnNgram) {
  const Floats logits(6, 0);
  const Ids history = {1, 2, 3, 0, 2, 4, 1, 2};
  EXPECT_EQ(kept(logits, {.no_repeat_ngram = 1}, {.history = history}), (Ids{5}));
  EXPECT_EQ(kept(logits, {.no_repeat_ngram = 2}, {.history = history}), (Ids{0, 1, 2, 5}));
  EXPECT_EQ(kept(logits, {.no_repeat_ngram = 3}, {.history = history}), (Ids{0, 1, 2, 4, 5}));
  EXPECT_EQ(kept(logits, {.no_repeat_ngram = 4}, {.history = history}).size(), 6);
  EXPECT_EQ(kept(logits, {.no_repeat_ngram = 9}, {.history = history}).size(), 6);
  const Ids overlapping = {1, 1, 1};
  EXPECT_EQ(kept(logits, {.no_repeat_ngram = 3}, {.history = overlapping}), (Ids{0, 2, 3, 4, 5}));
}

TEST(Filter, MaskKeepsOnlyItsBits) {
  const std::vector<std::uint32_t> allowed = {0x80010001, 0x102};
  EXPECT_EQ(kept(Floats(100, 0), {}, {.allowed = allowed}), (Ids{0, 16, 31, 33, 40}));
  EXPECT_EQ(kept(Floats(35, 0), {}, {.allowed = allowed}), (Ids{0, 16, 31, 33}));
}

TEST(Filter, StepsComeInOrder) {
  const Ids history = {0};
  const SamplingOptions adjusting = {
      .logit_bias = {{0, 6}}, .repetition_penalty = 2, .presence_penalty = 1, .temperature = 0.25F};
  EXPECT_EQ(filtered({-2}, adjusting, {.history = history}), (Floats{((-2 + 6) / 2.0F - 1) * 4}));

  const Floats logits = logits_of({0.4F, 0.3F, 0.2F, 0.1F});
  const std::vector<std::uint32_t> allowed = {0b1110};
  EXPECT_EQ(kept(logits, {.top_k = 2}, {.allowed = allowed}), (Ids{1, 2}));
  EXPECT_EQ(kept(logits, {.top_p = 0.5}), (Ids{0, 1}));
  EXPECT_EQ(kept(logits, {.temperature = 0.5F, .top_p = 0.5}), (Ids{0}));
  EXPECT_EQ(kept(logits, {.top_k = 2, .top_p = 0.5}), (Ids{0}));
  EXPECT_EQ(kept(logits, {.top_p = 0.5, .min_p = 0.6}), (Ids{0, 1}));
}

TEST(Filter, TemperatureZeroKeepsTheFirstMaximum) {
  EXPECT_EQ(filtered({1, 7, 7}, {.temperature = 0}), (Floats{banned, 7, banned}));
}

TEST(Filter, TopKKeepsTheLowerIdAtATie) {
  const Floats logits = {1, 3, 1, 2, banned, 1};
  EXPECT_EQ(kept(logits, {.top_k = 1}), (Ids{1}));
  EXPECT_EQ(kept(logits, {.top_k = 3}), (Ids{0, 1, 3}));
  EXPECT_EQ(kept(logits, {.top_k = 4}), (Ids{0, 1, 2, 3}));
  for (const int all : {0, 5, 6, 1000}) EXPECT_EQ(filtered(logits, {.top_k = all}), logits);
  EXPECT_EQ(kept({-0.0F, 0.0F, -0.0F}, {.top_k = 1}), (Ids{0}));
}

TEST(Filter, TopPDropsTheLowerIdAtATieAndUpToTheBudgetExactly) {
  EXPECT_EQ(kept(Floats(4, 3), {.top_p = 0.5}), (Ids{2, 3}));
  EXPECT_EQ(kept(Floats(4, 3), {.top_p = 0.51}), (Ids{1, 2, 3}));
  EXPECT_EQ(kept(Floats(10, 3), {.top_p = 0.9}).size(), 9);
  EXPECT_EQ(kept(Floats(4, 3), {.top_p = 1e-300}), (Ids{3}));
  EXPECT_EQ(kept({0, -1000}, {.top_p = 1}), (Ids{0, 1}));
  EXPECT_EQ(kept({0, -1000}, {.top_p = 1 - 1e-15}), (Ids{0}));
}

TEST(Filter, MinPIsAShareOfTheBestToken) {
  const Floats logits = logits_of({0.1F, 0.4F, 0.1F, 0.4F, 0.02F});
  EXPECT_EQ(kept(logits, {.min_p = 0.2}), (Ids{0, 1, 2, 3}));
  EXPECT_EQ(kept(logits, {.temperature = 0.5F, .min_p = 0.2}), (Ids{1, 3}));
  EXPECT_EQ(kept(logits, {.min_p = 1}), (Ids{1, 3}));
}

TEST(Filter, CopesWithExtremeValues) {
  EXPECT_EQ(kept({largest, largest, -largest, banned}, {.top_p = 0.9}), (Ids{0, 1}));
  EXPECT_EQ(kept({-largest, banned, -largest}, {.top_k = 1}), (Ids{0}));
  EXPECT_EQ(kept({1, banned, -50}, {.temperature = 1e9F, .top_p = 0.9}), (Ids{0, 2}));
  EXPECT_ERROR(kept({1, -50}, {.temperature = largest}), invalid_argument, "from 0 to 1e9");
  EXPECT_ERROR(kept({1, -50}, {.repetition_penalty = 1e-10F}), invalid_argument, "from 1e-9 to 1e9");
  EXPECT_ERROR(kept({1, -50}, {.presence_penalty = -largest}), invalid_argument, "from -1e9 to 1e9");
  EXPECT_EQ(kept({0, -1}, {.temperature = 1e-44F, .top_p = 0.9}), (Ids{0}));
  EXPECT_ERROR(kept({100, 1}, {.temperature = 1e-38F}), invalid_argument, "overflows");
}

TEST(Filter, EveryMixOfExtremeOptionsGivesATokenOrAnError) {
  constexpr float tiny = std::numeric_limits<float>::denorm_min();
  constexpr double least = std::numeric_limits<double>::denorm_min();
  std::mt19937 random(1);
  const auto any = [&]<class T>(std::initializer_list<T> values) { return values.begin()[random() % values.size()]; };
  const Ids history = {0, 1, -7, 1, 1, 9999, 2, 1};
  int draws = 0;
  for (std::uint64_t seed = 0; seed < 5000; ++seed) {
    Floats logits(any({3U, 300U}));
    const float rare = any({0.0F, largest, -largest, banned});
    for (float& logit : logits) logit = any({rare, 0.0F, -0.0F, tiny, -3.0F, 40.0F});
    const SamplingOptions options = {.logit_bias = {{0, any({0.0F, largest, banned})}, {0, any({1.0F, -largest})}},
                                     .repetition_penalty = any({1.0F, 1.0F, 1e-9F, 1e9F}),
                                     .presence_penalty = any({0.0F, 1e9F, -1e9F}),
                                     .frequency_penalty = any({0.0F, 0.0F, 1e9F, -1e9F}),
                                     .no_repeat_ngram = any({0, 1, 2, 1024}),
                                     .temperature = any({0.0F, tiny, 1.0F, 1e9F}),
                                     .top_k = any({0, 1, 2, std::numeric_limits<int>::max()}),
                                     .top_p = any({least, 0.5, 1 - 0x1p-53, 1.0}),
                                     .min_p = any({0.0, least, 1 - 0x1p-53, 1.0})};
    try {
      const Sample drawn = sample({logits}, {.options = &options, .history = history, .seed = seed});
      ASSERT_NE(logits.at(drawn.token), banned) << seed;
      ASSERT_TRUE(drawn.probability > 0 && drawn.probability <= 1) << seed;
      ++draws;
    } catch (const Error& error) {
      ASSERT_EQ(error.kind(), ErrorKind::bad_output) << error.what();
    }
  }
  EXPECT_GT(draws, 2000);
}

TEST(Filter, RefusesUnusableLogitsWhereverTheyAre) {
  const std::vector<std::uint32_t> only_first = {1};
  for (const std::size_t id : {1, 17, 128, 299}) {
    for (const float other : {0.0F, banned}) {
      Floats logits(300, other);
      logits[0] = 1;
      logits[id] = not_a_number;
      EXPECT_ERROR(kept(logits, {}), bad_output, "token " + std::to_string(id) + " is NaN");
      EXPECT_ERROR(kept(logits, {.temperature = 0}, {.allowed = only_first}), bad_output, "NaN");
      logits[id] = infinity;
      EXPECT_ERROR(kept(logits, {.top_k = 1}), bad_output, "+infinity");
    }
  }
  EXPECT_ERROR(kept({largest, 0}, {.logit_bias = {{0, largest}}}), bad_output, "+infinity");
  EXPECT_ERROR(kept({banned, banned}, {}), bad_output, "no token is left");
  EXPECT_ERROR(kept({banned, 0}, {}, {.allowed = only_first}), bad_output, "no token is left");
}

TEST(Filter, RefusesOptionsOutOfRange) {
  const std::pair<SamplingOptions, const char*> cases[] = {
      {{.logit_bias = {{2, 1}}}, "token 2"},
      {{.logit_bias = {{-1, 1}}}, "token -1"},
      {{.logit_bias = {{0, infinity}}}, "logit_bias"},
      {{.logit_bias = {{0, not_a_number}}}, "logit_bias"},
      {{.repetition_penalty = 0}, "repetition_penalty"},
      {{.presence_penalty = not_a_number}, "presence_penalty"},
      {{.frequency_penalty = infinity}, "frequency_penalty"},
      {{.no_repeat_ngram = -1}, "no_repeat_ngram"},
      {{.no_repeat_ngram = 1025}, "no_repeat_ngram"},
      {{.temperature = -1}, "temperature"},
      {{.temperature = not_a_number}, "temperature"},
      {{.top_k = -1}, "top_k"},
      {{.top_p = 0}, "top_p"},
      {{.top_p = 1.01}, "top_p"},
      {{.top_p = not_a_number}, "top_p"},
      {{.min_p = -0.1}, "min_p"},
      {{.min_p = 1.1}, "min_p"},
  };
  for (const auto& bad : cases) {
    EXPECT_ERROR(validate(bad.first, 2), invalid_argument, bad.second);
    EXPECT_ERROR(kept({0, 0}, bad.first), invalid_argument, bad.second);
  }
}

TEST(Filter, TakesBatchesOfEitherPrecisionAndWorksInPlace) {
  const SamplingOptions one = {.top_k = 1};
  const SamplingOptions halved = {.temperature = 2};
  const Draw draws[] = {{.options = &one}, {.options = &halved}};
  Floats logits = {1, 2, 3, 6, 4, 2};
  Floats result(6);
  filter({halves_of(logits), 3}, draws, result);
  EXPECT_EQ(result, (Floats{banned, banned, 3, 3, 2, 1}));
  filter({logits, 3}, draws, logits);
  EXPECT_EQ(logits, result);
  filter({logits, 3}, draws[0], logits);
  EXPECT_EQ(logits, (Floats{banned, banned, 3, 3, banned, banned}));
}

TEST(Filter, RefusesWrongShapes) {
  const Floats logits = {1, 2, 3, not_a_number};
  const Draw draws[3];
  Floats result(4);
  EXPECT_ERROR(filter({logits, 3}, Draw{}, result), invalid_argument, "whole rows of 3");
  EXPECT_ERROR(filter({logits, 2}, draws, result), invalid_argument, "2 draws, not 3");
  EXPECT_ERROR(filter({logits, 2}, Draw{}, std::span(result).first(2)), invalid_argument, "4 filtered values");
  EXPECT_ERROR(filter({logits, 2}, Draw{}, result), bad_output, "row 1: the logit of token 1");
  EXPECT_ERROR(sample({logits, 2}, Draw{}), invalid_argument, "2 samples, not 1");
  EXPECT_ERROR(sample({}, Draw{}), invalid_argument, "empty");
  EXPECT_ERROR(sample({Floats(4'000'001)}, Draw{}), invalid_argument, "limit is 4000000");
}

/// Checks top-p against the tokens' order and probabilities in double precision.
void expect_top_p(const Ids& kept_ids, const Ids& ascending, const std::vector<double>& shares, double p) {
  ASSERT_FALSE(kept_ids.empty());
  std::vector<bool> is_kept(ascending.size());
  for (const Token id : kept_ids) is_kept[id] = true;
  const auto cut = ascending.end() - static_cast<std::ptrdiff_t>(kept_ids.size());
  EXPECT_TRUE(std::all_of(cut, ascending.end(), [&](Token id) { return is_kept[id]; }));
  double dropped = 0;
  std::for_each(ascending.begin(), cut, [&](Token id) { dropped += shares[id]; });
  EXPECT_LE(dropped, 1 - p + 1e-6);
  EXPECT_GT(dropped + shares[*cut], 1 - p - 1e-6);
}

TEST(Filter, TopPAgreesWithAFullSortOnALargeVocabulary) {
  constexpr std::size_t size = 262'144;
  std::mt19937 random(1);
  // Half the mass on one token and half on equal ones is the worst case for errors in the weights.
  Floats spike(size, -9.3F);
  spike[size / 3] = 3.1F;
  const std::pair<const char*, Floats> shapes[] = {{"flat", random_logits(random, size, 0.01F)},
                                                   {"peaked", random_logits(random, size, 8)},
                                                   {"tied", random_logits(random, size, 2, 1)},
                                                   {"spike", spike}};
  for (const auto& [name, logits] : shapes) {
    const Ids ascending = sorted_ids(logits, std::less<>());
    for (const float temperature : {1.0F, 0.97F}) {
      const std::vector<double> shares = softmax(logits, temperature);
      for (const double p : {0.1, 0.6, 0.95, 0.9999}) {
        SCOPED_TRACE(testing::Message() << name << ", temperature " << temperature << ", p " << p);
        expect_top_p(kept(logits, {.temperature = temperature, .top_p = p}), ascending, shares, p);
      }
    }
  }
}

TEST(Filter, TopKThenTopPAgreeWithSortingOnRandomRows) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 300; ++trial) {
    SCOPED_TRACE(trial);
    Floats logits = random_logits(random, 1 + random() % 2000, 3, trial % 2 == 0 ? 0.5F : 0);
    for (std::size_t id = 1; id < logits.size(); ++id) {
      if (random() % 8 < trial % 9U) logits[id] = banned;
    }
    const int k = 1 + static_cast<int>(random() % (trial % 3 == 0 ? logits.size() : 12));
    const Ids descending = sorted_ids(logits, std::greater<>());
    Floats top = logits;
    for (std::size_t rank = k; rank < top.size(); ++rank) top[descending[rank]] = banned;
    ASSERT_EQ(filtered(logits, {.top_k = k}), top);

    const double p = (1 + random() % 999) / 1000.0;
    expect_top_p(kept(logits, {.top_k = k, .top_p = p}), sorted_ids(top, std::less<>()), softmax(top), p);
  }
}

}  // namespace
}  // namespace dunnock::test
