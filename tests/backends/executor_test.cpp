#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/cpu.h"
#include "backends/executors.h"
#include "backends/reference.h"
#include "backends/shared/kv_cache.h"
#include "support/errors.h"
#include "support/random_model.h"

namespace dunnock::backends {
namespace {

using formats::TensorType;
using test::random_model;

/// Ragged shapes, and every feature that a Llama lacks.
models::Description odd_model() {
  constexpr std::size_t width = 22;
  constexpr std::size_t head_width = 18;
  models::Description model = random_model({.vocabulary = 51,
                                            .width = width,
                                            .hidden = 37,
                                            .heads = 3,
                                            .kv_heads = 1,
                                            .head_width = head_width,
                                            .window = 21});
  std::mt19937 random(2);
  const auto norm = [&](std::size_t size) {
    return models::Norm{models::Norm::Kind::layer, test::random_values(random, size, 1, 0.3F),
                        test::random_values(random, size, 0, 0.3F), 1e-5F};
  };
  model.embedding_scale = 1.5F;
  model.logit_scale = 0.7F;
  model.position_embedding = test::random_linear(random, 600, width).weight;
  model.head = test::random_linear(random, 51, width).weight;
  model.final_norm = norm(width);
  for (models::Layer& layer : model.layers) {
    auto& attention = std::get<models::Attention>(layer.mixer);
    attention.key = test::random_linear(random, head_width, width, true);
    attention.query_norm = norm(head_width);
    attention.key_norm = norm(head_width);
    attention.rope->frequencies.resize(5);
    attention.rope->scale = 1.1F;
    layer.after_mixer = norm(width);
    layer.after_feed_forward = norm(width);
    layer.residual_scale = 0.6F;
    layer.feed_forward.activation = models::Activation::gelu_tanh;
    layer.feed_forward.up = test::random_linear(random, 37, width, true);
  }
  std::get<models::Attention>(model.layers[0].mixer).rope->pairing = models::Rope::Pairing::adjacent;
  model.layers[1].feed_forward.gate.reset();
  return model;
}

double worst_error(const std::vector<Bits>& logits, const std::vector<std::vector<double>>& reference) {
  double worst = 0;
  for (std::size_t i = 0; i < reference.size(); ++i) {
    for (std::size_t j = 0; j < reference[i].size(); ++j) {
      const double error = std::abs(std::bit_cast<float>(logits[i][j]) - reference[i][j]);
      if (!(error <= worst)) worst = std::isnan(error) ? std::numeric_limits<double>::infinity() : error;
    }
  }
  return worst;
}

class KvCache : public Executors {
 protected:
  /// Two layers of one head, with 64 positions of keys and values in half precision. A GPU pads the head's 16 to 32.
  static std::size_t page_bytes() { return 2 * (on_cpu() ? 16 : 32) * 64 * 2 * 2; }
};

INSTANTIATE_TEST_SUITE_P(, Executors, testing::Values(Device::cpu, Device::cuda), name_of);
INSTANTIATE_TEST_SUITE_P(, KvCache, testing::Values(Device::cpu, Device::cuda), name_of);

TEST_P(Executors, AgreesWithDoublePrecision) {
  const std::vector<Token> tokens = random_tokens(280);
  for (const models::Description& model : {random_model(small), odd_model()}) {
    // The CPU differs by its keys and values in half precision, and a GPU where a rounding to BF16 falls the other way.
    EXPECT_LT(worst_error(fresh(*make_executor(model, {}), tokens),
                          test::reference_logits(model, tokens, on_cpu() ? test::Rounding::none : test::Rounding::gpu)),
              on_cpu() ? 0.01 : 0.05);
  }
}

TEST_P(Executors, QuantizingAtLoadShrinksWeightsAndStaysClose) {
  // A GPU pads columns to a multiple of 64.
  const models::Description model = random_model(on_cpu() ? small : test::RandomModel{});
  const std::vector<Token> tokens = random_tokens(20);
  const auto stored = make_executor(model, {});
  const auto q8 = make_executor(model, {.quantize = TensorType::q8_0});
  EXPECT_EQ(q8->info().weight_bytes * (on_cpu() ? 128 : 64), stored->info().weight_bytes * 34);
  EXPECT_LT(make_executor(model, {.quantize = TensorType::q4_0})->info().weight_bytes, q8->info().weight_bytes);
  EXPECT_NE(q8->info().arithmetic, stored->info().arithmetic);
  EXPECT_LT(worst_error(fresh(*q8, tokens), test::reference_logits(model, tokens)), 0.2);
}

TEST(CpuExecutor, SameBitsForEverySetThreadCountAndChunk) {
  const std::vector<Token> tokens = random_tokens(540);
  const std::pair<models::Description, std::optional<TensorType>> cases[] = {
      {odd_model(), std::nullopt},
      {random_model(small), TensorType::q4_0},
      {test::random_hybrid(small), TensorType::q8_0},
      {test::random_mixture(small), TensorType::q4_0}};
  for (const auto& [model, quantize] : cases) {
    const auto expected =
        fresh(*cpu::make_executor(model, {.threads = 1, .quantize = quantize, .isa = base::Isa::scalar}), tokens);
    for (const base::Isa isa : base::supported_isas()) {
      const auto executor = cpu::make_executor(model, {.threads = 3, .quantize = quantize, .isa = isa});
      for (const std::size_t chunk : {1, 7, 130}) {
        if (isa == base::Isa::scalar && chunk != 7) continue;
        EXPECT_TRUE(fresh(*executor, tokens, chunk) == expected) << base::isa_name(isa) << ", chunks of " << chunk;
      }
    }
  }
}

TEST(CpuExecutor, KvOfEightBitsIsCloseAndTheSameForEverySetThreadCountAndChunk) {
  const std::vector<Token> tokens = random_tokens(300);
  for (const models::Description& model :
       {odd_model(),
        random_model(
            {.vocabulary = 50, .width = 64, .hidden = 32, .layers = 1, .heads = 2, .kv_heads = 1, .head_width = 64})}) {
    const auto expected =
        fresh(*cpu::make_executor(model, {.threads = 1, .isa = base::Isa::scalar, .quantize_kv = true}), tokens);
    EXPECT_LT(worst_error(expected, test::reference_logits(model, tokens)), 0.25);
    for (const base::Isa isa : base::supported_isas()) {
      const auto executor = cpu::make_executor(model, {.threads = 3, .isa = isa, .quantize_kv = true});
      for (const std::size_t chunk : {1, 130}) {
        if (isa == base::Isa::scalar) continue;
        EXPECT_TRUE(fresh(*executor, tokens, chunk) == expected) << base::isa_name(isa) << ", chunks of " << chunk;
      }
    }
  }
}

TEST(CpuExecutor, KvOfEightBitsIsSmallerAndSavesTheSameBytesAfterARewind) {
  const models::Description model = random_model(
      {.vocabulary = 50, .width = 32, .hidden = 32, .layers = 1, .heads = 1, .kv_heads = 1, .head_width = 64});
  const auto halves = cpu::make_executor(model, {});
  const auto executor = cpu::make_executor(model, {.quantize_kv = true});
  EXPECT_EQ(executor->info().fork_bytes * 32, halves->info().fork_bytes * 17);
  EXPECT_NE(executor->info().arithmetic, halves->info().arithmetic);

  const std::vector<Token> tokens = random_tokens(100);
  const auto saved_after = [&](std::size_t count) {
    const auto sequence = executor->new_sequence();
    feed(*executor, *sequence, std::span(tokens).first(count));
    sequence->truncate(70);
    std::vector<std::byte> bytes;
    sequence->save([&](std::span<const std::byte> some) { bytes.insert(bytes.end(), some.begin(), some.end()); });
    return bytes;
  };
  const std::vector<std::byte> saved = saved_after(70);
  EXPECT_TRUE(saved_after(100) == saved);
  const auto loaded = executor->new_sequence();
  auto next = saved.begin();
  loaded->load(70, [&](std::span<std::byte> some) { std::ranges::generate(some, [&] { return *next++; }); });
  EXPECT_TRUE(feed(*executor, *loaded, std::span(tokens).subspan(70)).back() == fresh(*executor, tokens).back());
}

// As in GPT-2, where such a channel adds nearly the same to every logit.
TEST(CpuExecutor, AnOutlierInTheHeadsInputCostsTheOtherChannelsNothing) {
  models::Description model = random_model(small);
  std::vector<float> head = model.embedding.values();
  for (std::size_t row = 0; row < small.vocabulary; ++row) head[row * small.width + 7] = 0;
  std::vector<std::byte> stored(formats::stored_bytes(TensorType::q8_0, head.size()));
  formats::quantize(TensorType::q8_0, head.data(), head.size(), stored.data());
  model.head = test::matrix_of(TensorType::q8_0, small.vocabulary, small.width, stored);
  model.final_norm.weight[7] = 300;
  const std::vector<Token> tokens = random_tokens(50);
  const auto executor = cpu::make_executor(model, {.threads = 3});
  const std::vector<Bits> logits = fresh(*executor, tokens);
  EXPECT_LT(worst_error(logits, test::reference_logits(model, tokens)), 0.15);
  EXPECT_TRUE(fresh(*executor, tokens, 1) == logits);
}

TEST_P(Executors, SameBitsForEveryChunk) {
  const std::vector<Token> tokens = random_tokens(540);
  const auto odd = make_executor(odd_model(), {});
  const std::vector<Bits> expected = fresh(*odd, tokens);
  for (const std::size_t chunk : {1, 7, 33}) EXPECT_TRUE(fresh(*odd, tokens, chunk) == expected) << chunk;

  // Long enough for a product's parts to be summed in an order.
  const auto wide =
      make_executor(random_model({.vocabulary = 50, .width = 608, .layers = 1}), {.quantize = TensorType::q4_0});
  const std::span<const Token> few = std::span(tokens).first(66);
  EXPECT_TRUE(fresh(*wide, few, 29) == fresh(*wide, few));
}

// Rounding to fewer bits hides nearly any change in the order of attention's sums. Here two opposite tokens cancel
// within each window, and a norm blows up the rounding error that is left.
TEST_P(Executors, SameBitsWhereOnlyRoundingErrorsAreLeft) {
  models::Description model = random_model({.vocabulary = 2, .width = 32, .hidden = 8, .layers = 1, .window = 320});
  std::vector<float> rows(64);
  model.embedding.read_rows(0, 1, rows.data());
  std::transform(rows.begin(), rows.begin() + 32, rows.begin() + 32, std::negate());
  const auto bytes = std::as_bytes(std::span(rows));
  model.embedding = test::matrix_of(TensorType::f32, 2, 32, {bytes.begin(), bytes.end()});
  std::get<models::Attention>(model.layers[0].mixer).scale = 0;
  model.layers[0].after_mixer = {.weight = std::vector(32, 1.0F), .epsilon = 1e-30F};
  std::vector<Token> tokens(420);
  for (std::size_t i = 0; i < tokens.size(); ++i) tokens[i] = static_cast<Token>(i / 32 % 2);
  const auto executor = make_executor(model, {});
  EXPECT_TRUE(fresh(*executor, tokens, 3) == fresh(*executor, tokens));
}

void expect_same_bits_in_company(const std::unique_ptr<Executor>& executor) {
  std::vector<std::vector<Token>> tokens;
  std::vector<std::unique_ptr<Sequence>> sequences;
  std::vector<Query> queries(8, {.logits = true});
  std::vector<dunnock::Run> batch;
  for (const std::size_t size : {300, 1, 77, 5}) {
    const std::span<Query> own = std::span(queries).subspan(2 * batch.size(), 2);
    own[0].index = size / 3;
    own[1].index = size - 1;
    batch.push_back(
        {sequences.emplace_back(executor->new_sequence()).get(), tokens.emplace_back(random_tokens(size, size)), own});
  }
  executor->forward(batch);
  for (const dunnock::Run& run : batch) {
    const std::vector<Bits> alone = fresh(*executor, run.tokens);
    for (const Query& query : run.queries) EXPECT_EQ(bits_of(query), alone[query.index]);
  }
}

TEST_P(Executors, SameBitsInCompanyAndWithFewQueries) {
  expect_same_bits_in_company(make_executor(odd_model(), {.threads = 2}));
  if (!on_cpu()) return;
  expect_same_bits_in_company(make_executor(test::random_hybrid(small), {.threads = 2}));
  expect_same_bits_in_company(make_executor(test::random_mixture({.width = 70, .hidden = 37}), {.threads = 2}));
}

TEST(Experts, OneThatIsAlwaysChosenIsADenseNetworkAndTiesGoToTheLowerIndex) {
  // Wide enough to be cut into several parts for many tokens.
  models::Description dense = random_model({.vocabulary = 50, .width = 288, .hidden = 160, .layers = 1});
  models::Linear& key = std::get<models::Attention>(dense.layers[0].mixer).key;
  key.bias.assign(key.weight.rows, 0.1F);  // So that both keep their keys in F16.
  const models::FeedForward own = dense.layers[0].feed_forward;
  models::FeedForward other = own;
  std::swap(*other.gate, other.up);
  models::Description mixture = dense;
  mixture.layers[0].feed_forward = {};
  const formats::Matrix zeros =
      test::matrix_of(TensorType::f32, 4, 288, std::vector<std::byte>(4 * 288 * sizeof(float)));
  mixture.layers[0].experts = {{.linear = {zeros, {0, 1, 1, 1}}, .chosen = 1, .scales = {1, 1, 1, 1}},
                               {other, own, other, other}};
  const std::vector<Token> tokens = random_tokens(250);
  const std::vector<Bits> expected = fresh(*cpu::make_executor(dense, {.quantize = TensorType::q8_0}), tokens);
  for (const std::size_t threads : {1, 3}) {
    EXPECT_TRUE(fresh(*cpu::make_executor(mixture, {.threads = threads, .quantize = TensorType::q8_0}), tokens) ==
                expected);
  }
}

TEST(Experts, KeysAreKeptMoreFinelyThanInADenseModel) {
  models::Description dense = random_model({.vocabulary = 50, .width = 32, .layers = 1, .heads = 2, .head_width = 72});
  std::get<models::Attention>(dense.layers[0].mixer).scale *= 30;  // So that the keys' errors outweigh the values'.
  models::Description mixture = dense;
  std::mt19937 random(3);
  mixture.layers[0].experts = {{.linear = test::random_linear(random, 1, 32), .chosen = 1, .scales = {1}},
                               {dense.layers[0].feed_forward}};
  mixture.layers[0].feed_forward = {};
  const std::vector<Token> tokens = random_tokens(100);
  const auto reference = test::reference_logits(dense, tokens);
  EXPECT_LT(worst_error(fresh(*cpu::make_executor(mixture, {}), tokens), reference),
            worst_error(fresh(*cpu::make_executor(dense, {}), tokens), reference) / 3);
}

TEST(Experts, ATokenReadsOnlyThoseThatItPicks) {
  const ExecutorInfo info = cpu::make_executor(test::random_mixture(small), {})->info();
  // Four idle experts of three matrices, in each of three layers.
  EXPECT_EQ(info.all_weight_bytes - info.weight_bytes, small.width * small.hidden * sizeof(float) * 4 * 3 * 3);
}

TEST(CpuExecutor, ATransposedMatrixStaysInBf16) {
  std::mt19937 random(1);
  models::Description plain = random_model(small);
  models::Description turned = plain;
  formats::Matrix& stored = turned.layers[0].feed_forward.up.weight;
  stored = test::random_matrix(random, TensorType::bf16, small.width, small.hidden);
  std::swap(stored.rows, stored.columns);
  stored.transposed = true;
  const std::vector<float> values = stored.values();
  const auto bytes = std::as_bytes(std::span(values));
  plain.layers[0].feed_forward.up.weight =
      test::matrix_of(TensorType::f32, small.hidden, small.width, {bytes.begin(), bytes.end()});
  const auto wide = cpu::make_executor(plain, {});
  const auto narrow = cpu::make_executor(turned, {});
  EXPECT_EQ(wide->info().weight_bytes - narrow->info().weight_bytes, bytes.size() / 2);
  EXPECT_EQ(fresh(*narrow, random_tokens(3)), fresh(*wide, random_tokens(3)));
}

TEST_P(Executors, TakesEmbeddingsInPlaceOfTokens) {
  const models::Description model = random_model(small);
  const auto executor = make_executor(model, {});
  std::vector<float> rows(2 * small.width);
  model.embedding.read_rows(8, 2, rows.data());
  const Token unused[] = {-1, -1};
  const Token tokens[] = {8, 9};
  Query query = {.index = 1, .logits = true};
  const auto sequence = executor->new_sequence();
  dunnock::Run run = {sequence.get(), unused, {&query, 1}, rows};
  executor->forward({&run, 1});
  EXPECT_EQ(bits_of(query), fresh(*executor, tokens)[1]);
}

TEST_P(Executors, RefusesBadBatchesAndLeavesSequencesAlone) {
  const auto executor = make_executor(odd_model(), {});
  const auto sequence = executor->new_sequence();
  const Token outside[] = {3, 51};
  EXPECT_ERROR(feed(*executor, *sequence, outside), invalid_argument, "token id 51");
  EXPECT_ERROR(feed(*executor, *sequence, random_tokens(601)), context_overflow, "600 positions");
  EXPECT_ERROR(feed(*make_executor(odd_model(), {}), *sequence, random_tokens(1)), invalid_argument, "this executor");
  dunnock::Run twice[] = {{sequence.get(), {outside, 1}}, {sequence.get(), {outside, 1}}};
  EXPECT_ERROR(executor->forward(twice), invalid_argument, "twice");
  Query past = {.index = 1};
  twice[0].queries = {&past, 1};
  EXPECT_ERROR(executor->forward({twice, 1}), invalid_argument, "query index 1");
  EXPECT_EQ(sequence->size(), 0U);
  EXPECT_EQ(executor->state_bytes(), 0U);
}

TEST_P(KvCache, ForksSharePagesUntilOneWrites) {
  const auto executor = make_executor(random_model(small), {});
  std::vector<Token> tokens = random_tokens(150);
  const std::vector<Bits> expected = fresh(*executor, tokens);
  auto original = executor->new_sequence();
  feed(*executor, *original, std::span(tokens).first(140));
  auto fork = original->fork();
  EXPECT_EQ(executor->state_bytes(), 3 * page_bytes());

  fork->truncate(100);
  const std::vector<Token> other = random_tokens(9, 9);
  const Bits forked = feed(*executor, *fork, other).back();
  EXPECT_EQ(executor->state_bytes(), 4 * page_bytes());
  EXPECT_EQ(feed(*executor, *original, std::span(tokens).subspan(140)).back(), expected.back());
  tokens.resize(100);
  tokens.insert(tokens.end(), other.begin(), other.end());
  EXPECT_EQ(forked, fresh(*executor, tokens).back());

  original.reset();
  fork.reset();
  EXPECT_EQ(executor->state_bytes(), 0U);
}

TEST_P(KvCache, AWindowReleasesOldPagesAndALongRewindStartsOver) {
  test::RandomModel shape = small;
  shape.window = 40;
  const auto executor = make_executor(random_model(shape), {});
  const std::vector<Token> tokens = random_tokens(640);
  const auto sequence = executor->new_sequence();
  const Bits expected = feed(*executor, *sequence, tokens, 100).back();
  EXPECT_EQ(executor->state_bytes(), (10 + 5) * page_bytes() / 2);
  for (const auto& [wanted, kept] : {std::pair{400U, 400U}, {359U, 359U}, {358U, 0U}}) {
    const auto copy = sequence->fork();
    copy->truncate(wanted);
    EXPECT_EQ(copy->size(), kept);
    EXPECT_EQ(feed(*executor, *copy, std::span(tokens).subspan(copy->size())).back(), expected);
  }
}

TEST_P(KvCache, WhereEveryLayerHasAWindowNothingGrowsWithTheSequence) {
  test::RandomModel shape = small;
  shape.layers = 1;
  shape.window = 70;
  const auto executor = make_executor(random_model(shape), {});
  const std::vector<Token> tokens = random_tokens(on_cpu() ? 6400 : 640);
  const auto sequence = executor->new_sequence();
  Bits last;
  for (std::size_t first = 0; first < tokens.size(); first += 160) {
    last = feed(*executor, *sequence, std::span(tokens).subspan(first, 160)).back();
    // The window and the margin for rewinds, with a part of a page at either end.
    ASSERT_LE(dynamic_cast<PagedSequence&>(*sequence).tables()[0].pages.size(), 7U);
  }
  sequence->truncate(tokens.size() - 200);
  ASSERT_EQ(sequence->size(), tokens.size() - 200);
  EXPECT_EQ(feed(*executor, *sequence, std::span(tokens).last(200), 33).back(), last);
}

TEST_P(KvCache, SavesOnlyWhatTheTokensDecideAndLoadsIt) {
  const auto executor = make_executor(odd_model(), {});
  const std::vector<Token> tokens = random_tokens(170);
  const auto saved_after = [&](std::size_t count) {
    const auto sequence = executor->new_sequence();
    feed(*executor, *sequence, std::span(tokens).first(count));
    sequence->truncate(150);
    std::vector<std::byte> saved;
    sequence->save([&](auto bytes) { saved.insert(saved.end(), bytes.begin(), bytes.end()); });
    return saved;
  };
  const std::vector<std::byte> saved = saved_after(170);
  EXPECT_TRUE(saved == saved_after(150));

  const auto loaded = executor->new_sequence();
  std::size_t offset = 0;
  loaded->load(150, [&](std::span<std::byte> bytes) {
    ASSERT_LE(offset + bytes.size(), saved.size());
    std::memcpy(bytes.data(), &saved[offset], bytes.size());
    offset += bytes.size();
  });
  EXPECT_EQ(offset, saved.size());
  EXPECT_EQ(feed(*executor, *loaded, std::span(tokens).subspan(150)).back(), fresh(*executor, tokens).back());
}

TEST_P(KvCache, ASpentBudgetFailsTheRunAndLosesNothing) {
  const auto executor = make_executor(random_model(small), {.state_budget = 2 * page_bytes()});
  const std::vector<Token> tokens = random_tokens(129);
  const Bits expected = fresh(*executor, std::span(tokens).first(128)).back();
  const auto sequence = executor->new_sequence();
  feed(*executor, *sequence, std::span(tokens).first(10));
  EXPECT_ERROR(feed(*executor, *sequence, std::span(tokens).subspan(10)), out_of_memory, "budget");
  EXPECT_EQ(executor->state_bytes(), page_bytes());
  EXPECT_EQ(feed(*executor, *sequence, std::span(tokens).subspan(10, 118)).back(), expected);
}

void prefill(Executor& executor, Sequence& sequence, std::span<const Token> tokens) {
  dunnock::Run run = {&sequence, tokens};
  executor.forward({&run, 1});
}

TEST(RecurrentState, ACutFallsBackToTheNearestSnapshot) {
  const auto executor = cpu::make_executor(test::random_hybrid(small), {});
  const std::vector<Token> tokens = random_tokens(500);
  const auto sequence = executor->new_sequence();
  prefill(*executor, *sequence, std::span(tokens).first(100));
  const Bits expected = feed(*executor, *sequence, std::span(tokens).subspan(100), 1).back();
  for (const auto& [wanted, kept] : {std::pair{499U, 356U}, {355U, 100U}, {99U, 84U}, {83U, 0U}}) {
    const auto copy = sequence->fork();
    copy->truncate(wanted);
    EXPECT_EQ(copy->size(), kept);
    EXPECT_EQ(feed(*executor, *copy, std::span(tokens).subspan(copy->size())).back(), expected);
  }
}

TEST(RecurrentState, WrongDraftsNeverLengthenTheReplay) {
  const auto executor = cpu::make_executor(test::random_hybrid(small), {});
  const std::vector<Token> tokens = random_tokens(40);
  const auto sequence = executor->new_sequence();
  for (std::size_t size = 1; size < 30; size += 2) {
    Query query = {.index = size - 1 - sequence->size(), .logits = true};
    dunnock::Run run = {sequence.get(), std::span(tokens).first(size + 5).subspan(sequence->size()), {&query, 1}};
    executor->forward({&run, 1});
    sequence->truncate(size + 1);
    ASSERT_EQ(sequence->size(), size);
  }
}

TEST(RecurrentState, SnapshotsAreBoundedAndThinOutWithDistance) {
  const auto executor = cpu::make_executor(test::random_hybrid(small), {});
  const auto sequence = executor->new_sequence();
  for (int i = 0; i < 500; ++i) prefill(*executor, *sequence, random_tokens(2));
  std::vector<std::size_t> gaps;
  while (const std::size_t size = sequence->size()) {
    sequence->truncate(size - 1);
    gaps.push_back(size - sequence->size());
  }
  EXPECT_EQ(gaps.size(), 64U);
  EXPECT_EQ(gaps.front(), 2U);
  EXPECT_LT(*std::ranges::max_element(gaps), 150U);
  EXPECT_EQ(executor->state_bytes(), 0U);
}

}  // namespace
}  // namespace dunnock::backends
