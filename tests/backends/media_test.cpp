#include <gtest/gtest.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "backends/executors.h"
#include "support/errors.h"

// How an executor follows `Run::media`. The towers' tests compare the whole with transformers.
namespace dunnock::backends {
namespace {

using Blocks = std::vector<MediaBlock>;
using enum MediaAttention;

constexpr std::size_t width = 32;

std::vector<float> random_rows(std::size_t count, unsigned seed = 1) {
  std::mt19937 random(seed);
  return test::random_values(random, count * width, 0, 0.5F);
}

/// The logits after each token. A run has `chunk` tokens, or goes on to the end of a bidirectional block.
std::vector<Bits> logits_of(Executor& executor, std::span<const Token> tokens, const Blocks& blocks,
                            std::size_t chunk = 1000) {
  const auto sequence = executor.new_sequence();
  std::vector<Bits> logits;
  while (logits.size() < tokens.size()) {
    std::size_t end = std::min(logits.size() + chunk, tokens.size());
    for (const MediaBlock& block : blocks) {
      if (block.attention != causal && block.begin < end) end = std::max(end, block.end());
    }
    std::vector<Query> queries(end - logits.size(), {.logits = true});
    for (std::size_t i = 0; i < queries.size(); ++i) queries[i].index = i;
    dunnock::Run run = {sequence.get(), tokens.subspan(logits.size(), queries.size()), queries};
    run.media = blocks;
    executor.forward({&run, 1});
    for (const Query& query : queries) logits.push_back(bits_of(query));
  }
  return logits;
}

std::size_t first_difference(const std::vector<Bits>& a, const std::vector<Bits>& b) {
  return static_cast<std::size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
}

models::Description with_axes(models::Description model) {
  for (models::Layer& layer : model.layers) {
    if (auto* attention = std::get_if<models::Attention>(&layer.mixer))
      attention->rope->axes = {0, 1, 2, 0, 1, 2, 0, 0};
  }
  return model;
}

TEST(MediaRuns, RowsStandForScaledEmbeddingsAndLayersReadTheMediaRow) {
  models::Description model = test::random_hybrid(small);
  model.embedding_scale = 2;
  model.layer_embedding->media_row = 7;
  std::vector<float> rows(3 * width);
  for (std::size_t i = 0; i < 3; ++i) model.embedding.read_rows(7, 1, &rows[i * width]);
  for (float& value : rows) value *= 2;
  const auto executor = cpu::make_executor(model, {});
  const std::vector<Token> text = {1, 2, 7, 7, 7, 3};
  const std::vector<Token> placeholders = {1, 2, 9, 9, 9, 3};
  EXPECT_EQ(logits_of(*executor, placeholders, {{2, 3, rows}}), fresh(*executor, text));
}

TEST(MediaRuns, APlaceholderSeesLaterOnesOnlyWhereItsBlockSaysSo) {
  const std::vector<Token> tokens = random_tokens(12);
  const std::vector<float> rows = random_rows(5);
  std::vector<float> other = rows;
  other.back() += 1;
  for (const std::size_t window : {0, 8}) {
    test::RandomModel shape = small;
    shape.window = window;
    const auto executor = cpu::make_executor(test::random_model(shape), {});
    const auto logits = [&](const std::vector<float>& values, MediaAttention attention) {
      return logits_of(*executor, tokens, {{3, 5, values, attention}});
    };
    const auto first_to_see = [&](MediaAttention kind) {
      return first_difference(logits(rows, kind), logits(other, kind));
    };
    EXPECT_EQ(first_to_see(causal), 7U);
    EXPECT_EQ(first_to_see(bidirectional), 3U);
    EXPECT_EQ(first_to_see(bidirectional_in_windows), window == 0 ? 7U : 3U);
    EXPECT_NE(logits(rows, bidirectional), logits(rows, bidirectional_in_windows));
  }
}

TEST(MediaRuns, TextGoesOnFromTheGreatestPosition) {
  // With one layer and a window of 2, the logits depend on two tokens and, in their last bits, on their positions.
  const auto executor = cpu::make_executor(
      with_axes(test::random_model({.vocabulary = 50, .width = width, .layers = 1, .window = 2})), {});
  const std::vector<float> rows = random_rows(6);
  const std::vector<RopePosition> grid = {{0, 0, 0}, {0, 0, 1}, {0, 0, 2}, {0, 1, 0}, {0, 1, 1}, {0, 1, 2}};
  std::vector<Token> tokens(2 + 6 + 1 + 6, 1);
  tokens.insert(tokens.end(), {5, 6});
  const std::vector<Bits> placed =
      logits_of(*executor, tokens, {{2, 6, rows, causal, grid}, {9, 6, rows, causal, grid}}, 4);
  const auto as_text_at = [&](std::size_t position) {
    return fresh(*executor, std::span(tokens).last(position + 2)).back();
  };
  EXPECT_EQ(placed.back(), as_text_at(2 + 3 + 1 + 3));
  EXPECT_NE(placed.back(), as_text_at(2 + 6 + 1 + 6));
}

TEST(MediaRuns, EachFrequencyFollowsItsAxis) {
  const models::Description model = test::random_model(small);
  const std::vector<Token> tokens = random_tokens(6);
  const std::vector<float> rows = random_rows(3);
  const std::vector<RopePosition> diagonal = {{0, 0, 0}, {1, 1, 1}, {2, 2, 2}};
  const std::vector<RopePosition> no_height = {{0, 0, 0}, {1, 0, 1}, {2, 0, 2}};
  const auto plain = cpu::make_executor(model, {});
  const auto shared_out = cpu::make_executor(with_axes(model), {});
  const std::vector<Bits> expected = logits_of(*plain, tokens, {{1, 3, rows}});
  EXPECT_EQ(logits_of(*shared_out, tokens, {{1, 3, rows, causal, diagonal}}), expected);
  EXPECT_EQ(logits_of(*plain, tokens, {{1, 3, rows, causal, no_height}}), expected);
  EXPECT_EQ(first_difference(logits_of(*shared_out, tokens, {{1, 3, rows, causal, no_height}}), expected), 2U);
}

TEST(MediaRuns, FurtherPartsOfARowAreAddedAfterTheirLayers) {
  // A layer that adds nothing hands its input on, so a part may as well go in before it.
  models::Description model = test::random_model(small);
  model.layers[0].residual_scale = 0;
  const auto executor = cpu::make_executor(model, {});
  const std::vector<Token> tokens = random_tokens(4);
  const std::vector<float> row = random_rows(1);
  const auto with_row_in_part = [&](std::size_t part) {
    std::vector<float> parts(3 * width);
    std::ranges::copy(row, &parts[part * width]);
    return logits_of(*executor, tokens, {{1, 1, parts}});
  };
  EXPECT_EQ(with_row_in_part(0), logits_of(*executor, tokens, {{1, 1, row}}));
  EXPECT_EQ(with_row_in_part(1), with_row_in_part(0));
  const std::vector<float> zeros(width);
  const std::vector<Bits> without = logits_of(*executor, tokens, {{1, 1, zeros}});
  // After the last layer, it reaches no other token.
  EXPECT_NE(with_row_in_part(2)[1], without[1]);
  EXPECT_EQ(with_row_in_part(2)[2], without[2]);
}

TEST(MediaRuns, SameBitsForEverySetThreadCountAndChunk) {
  const std::vector<Token> tokens = random_tokens(420);
  const std::vector<float> deep = random_rows(2 * 30);
  const std::vector<float> wide = random_rows(300, 2);  // More than a pass, and than a segment of attention.
  std::vector<RopePosition> grid(30);
  for (std::uint32_t i = 0; i < 30; ++i) grid[i] = {0, i / 5, i % 5};
  const Blocks blocks = {
      {5, 30, deep, causal, grid}, {40, 300, wide, bidirectional}, {350, 30, deep, bidirectional_in_windows, grid}};
  test::RandomModel shape = small;
  shape.window = 21;
  const std::pair<models::Description, std::optional<formats::TensorType>> cases[] = {
      {with_axes(test::random_model(shape)), std::nullopt},
      {with_axes(test::random_hybrid(shape)), formats::TensorType::q8_0}};
  for (const auto& [model, quantize] : cases) {
    const auto expected = logits_of(
        *cpu::make_executor(model, {.threads = 1, .quantize = quantize, .isa = base::Isa::scalar}), tokens, blocks);
    for (const base::Isa isa : base::supported_isas()) {
      const auto executor = cpu::make_executor(model, {.threads = 3, .quantize = quantize, .isa = isa});
      for (const std::size_t chunk : {1, 7, 130}) {
        if (isa == base::Isa::scalar && chunk != 7) continue;
        EXPECT_TRUE(logits_of(*executor, tokens, blocks, chunk) == expected) << base::isa_name(isa) << ", " << chunk;
      }
    }
  }
}

TEST_P(Executors, RefusesMediaThatItCannotFollow) {
  const auto executor = make_executor(test::random_model(small), {});
  const std::vector<Token> tokens = random_tokens(6);
  const std::vector<float> rows = random_rows(8);
  const std::span<const float> two = std::span(rows).first(2 * width);
  const auto sequence = executor->new_sequence();
  const auto run = [&](const Blocks& blocks) {
    dunnock::Run one = {.sequence = sequence.get(), .tokens = tokens, .media = blocks};
    executor->forward({&one, 1});
  };
  EXPECT_EQ(executor->info().takes_media, on_cpu());
  if (!on_cpu()) {
    EXPECT_ERROR(run({{1, 2, two}}), unsupported, "CUDA");
    return;
  }
  const std::vector<RopePosition> one_position(1);
  EXPECT_ERROR(run({{5, 2, two, bidirectional}}), invalid_argument, "only a part");
  EXPECT_ERROR(run({{1, 2}}), invalid_argument, "0 values");
  EXPECT_ERROR(run({{1, 3, rows}}), invalid_argument, "256 values");
  EXPECT_ERROR(run({{1, 2, rows}}), invalid_argument, "2 layers");
  EXPECT_ERROR(run({{3, 2, two}, {1, 2, two}}), invalid_argument, "out of order");
  EXPECT_ERROR(run({{1, 2, two, causal, one_position}}), invalid_argument, "1 positions");
  EXPECT_EQ(sequence->size(), 0U);
}

}  // namespace
}  // namespace dunnock::backends
