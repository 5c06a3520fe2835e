#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <random>
#include <vector>

#include "backends/executors.h"

namespace dunnock::backends {
namespace {

using formats::TensorType;
using models::LowRank;

/// For every matrix but the keys'.
std::vector<LowRank> random_terms(const models::Description& model, std::size_t rank, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<LowRank> terms;
  const auto add = [&](const formats::Matrix& target, LowRank::Place place = LowRank::Place::layers) {
    const bool flipped = place == LowRank::Place::embedding;
    terms.push_back({"a term", place, target, rank,
                     test::random_values(random, rank * (flipped ? target.rows : target.columns), 0, 0.2F),
                     test::random_values(random, rank * (flipped ? target.columns : target.rows), 0, 0.2F), 0.7F});
  };
  add(model.embedding, LowRank::Place::embedding);
  add(model.embedding, LowRank::Place::head);
  for (const models::Layer& layer : model.layers) {
    const auto& attention = std::get<models::Attention>(layer.mixer);
    const models::FeedForward& network = layer.feed_forward;
    for (const models::Linear* linear :
         {&attention.query, &attention.value, &attention.output, &*network.gate, &network.up, &network.down}) {
      add(linear->weight);
    }
  }
  return terms;
}

class Adapters : public testing::TestWithParam<std::optional<TensorType>> {
 protected:
  struct Loaded {
    std::shared_ptr<Executor> executor;
    std::vector<std::shared_ptr<const Adapter>> adapters = {};

    /// The plain model is the last.
    std::unique_ptr<Sequence> sequence(std::size_t i) const {
      return i < adapters.size() ? adapters[i]->new_sequence() : executor->new_sequence();
    }
  };

  Loaded load(std::size_t threads, base::Isa isa) const {
    Loaded loaded = {cpu::make_executor(model_, {.threads = threads, .quantize = GetParam(), .isa = isa})};
    for (const std::size_t rank : {3, 21}) {
      loaded.adapters.push_back(cpu::make_adapter(loaded.executor, random_terms(model_, rank, 1), "name", "id"));
    }
    return loaded;
  }

  models::Description model_ =
      test::random_model({.vocabulary = 50, .width = 32, .hidden = 160, .heads = 2, .kv_heads = 1});
  std::vector<Token> tokens_ = random_tokens(53);
};

INSTANTIATE_TEST_SUITE_P(, Adapters, testing::Values(std::nullopt, TensorType::q4_0),
                         [](const auto& test) { return test.param ? "Quantized" : "Floats"; });

TEST_P(Adapters, AnyMixInABatchGivesTheBitsOfEachAloneOnEveryKernelSet) {
  const Loaded definition = load(1, base::Isa::scalar);
  std::vector<std::vector<Bits>> alone(3);
  for (std::size_t i = 0; i < 3; ++i) alone[i] = feed(*definition.executor, *definition.sequence(i), tokens_, 1);
  EXPECT_TRUE(alone[0] != alone[1] && alone[0] != alone[2] && alone[1] != alone[2]);

  // Only the last tokens are queried, so the last layer has other rows than the first.
  const std::vector<std::size_t> lengths = {5, 53, 1, 8, 2, 40};
  const std::vector<std::size_t> adapters = {0, 1, 2, 1, 1, 0};
  for (const base::Isa isa : base::supported_isas()) {
    const Loaded loaded = load(3, isa);
    std::vector<std::unique_ptr<Sequence>> sequences;
    std::vector<std::vector<Query>> queries(lengths.size());
    std::vector<dunnock::Run> batch;
    for (std::size_t i = 0; i < lengths.size(); ++i) {
      for (std::size_t at = lengths[i] / 4; at < lengths[i]; ++at) queries[i].push_back({.index = at, .logits = true});
      sequences.push_back(loaded.sequence(adapters[i])->fork());
      batch.push_back({sequences[i].get(), std::span(tokens_).first(lengths[i]), queries[i]});
    }
    loaded.executor->forward(batch);
    for (std::size_t i = 0; i < lengths.size(); ++i) {
      for (const Query& query : queries[i]) {
        ASSERT_EQ(bits_of(query), alone[adapters[i]][query.index]) << base::isa_name(isa) << ", run " << i;
      }
    }
  }
}

TEST_P(Adapters, TheSizesOfTheTwoHalvesDoNotMatter) {
  const Loaded loaded = load(1, base::selected_isa());
  std::vector<LowRank> terms = random_terms(model_, 3, 1);
  for (LowRank& term : terms) {
    for (float& value : term.a) value *= 0x1p30F;
    for (float& value : term.b) value *= 0x1p-30F;
  }
  const auto uneven = cpu::make_adapter(loaded.executor, terms, "name", "id");
  EXPECT_TRUE(feed(*loaded.executor, *uneven->new_sequence(), std::span(tokens_).first(4)) ==
              feed(*loaded.executor, *loaded.sequence(0), std::span(tokens_).first(4)));
}

}  // namespace
}  // namespace dunnock::backends
