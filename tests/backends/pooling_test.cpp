#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "backends/cpu/kernels.h"
#include "backends/executors.h"
#include "base/isa.h"
#include "support/errors.h"

namespace dunnock::backends {
namespace {

using Texts = std::vector<std::vector<Token>>;
using Vectors = std::vector<std::vector<float>>;

/// The mean hidden state of each text, from one batch. With `first_only`, that of its first token.
Vectors pooled(Executor& executor, const Texts& texts, bool first_only = false) {
  std::vector<std::unique_ptr<Sequence>> sequences;
  std::vector<Query> queries(texts.size());
  std::vector<Run> batch;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    queries[i].hidden = first_only ? 1 : texts[i].size();
    queries[i].index = queries[i].hidden - 1;
    batch.push_back({sequences.emplace_back(executor.new_sequence()).get(), texts[i], {&queries[i], 1}});
  }
  executor.forward(batch);
  Vectors vectors;
  for (const Query& query : queries) vectors.push_back(query.answer.hidden);
  return vectors;
}

Texts random_texts(std::size_t count, std::size_t longest) {
  Texts texts;
  for (unsigned i = 0; i < count; ++i) texts.push_back(random_tokens(1 + i * 37 % longest, i));
  return texts;
}

models::Description pooled_decoder() {
  models::Description model = test::random_model(small);
  model.pooled.emplace();
  return model;
}

TEST(Pooling, ATextHasTheSameBitsAloneAndAmongAThousand) {
  const Texts texts = random_texts(1001, 24);
  for (const auto& model : {test::random_encoder(small), pooled_decoder()}) {
    for (const bool first_only : {false, true}) {
      const Options options = {.threads = 1, .quantize = formats::TensorType::q8_0};
      const auto alone = cpu::make_executor(model, options);
      const Vectors together =
          pooled(*cpu::make_executor(model, {.threads = 3, .quantize = options.quantize}), texts, first_only);
      for (std::size_t i = 0; i < texts.size(); i += 11) {
        ASSERT_EQ(pooled(*alone, {texts[i]}, first_only)[0], together[i]) << i;
      }
      EXPECT_NE(together[1], together[2]);
    }
  }
}

TEST(Pooling, EveryKernelSetGivesTheSameBits) {
  Texts texts = random_texts(8, 70);
  texts.push_back(random_tokens(300));
  const models::Description model = test::random_encoder(
      {.vocabulary = 50, .width = 32, .hidden = 64, .heads = 2, .kv_heads = 1, .head_width = 20, .window = 40});
  for (const auto type : {formats::TensorType::f32, formats::TensorType::q8_0}) {
    const Vectors expected = pooled(*cpu::make_executor(model, {.threads = 1, .quantize = type}), texts);
    for (const base::Isa isa : base::supported_isas()) {
      Options options = {.threads = 2, .quantize = type};
      options.isa = isa;
      EXPECT_EQ(pooled(*cpu::make_executor(model, options), texts), expected) << base::isa_name(isa);
    }
  }
}

TEST(Pooling, AnEncoderKeepsNoState) {
  const auto executor = cpu::make_executor(test::random_encoder(small), {.threads = 1});
  EXPECT_TRUE(executor->info().bidirectional);
  EXPECT_FALSE(executor->info().has_logits);
  const auto sequence = executor->new_sequence();
  const std::vector<Token> tokens = random_tokens(9);
  Query query = {.index = 8, .hidden = 9};
  dunnock::Run run = {sequence.get(), tokens, {&query, 1}};
  executor->forward({&run, 1});
  EXPECT_EQ(query.answer.hidden.size(), executor->info().hidden_size);
  EXPECT_EQ(sequence->size(), 0U);
  EXPECT_EQ(executor->state_bytes(), 0U);
}

TEST(Pooling, BadQueriesAndTypesAreRefused) {
  const std::vector<Token> tokens = random_tokens(3);
  const auto ask = [&](const models::Description& model, std::vector<Query> queries,
                       const std::vector<std::uint8_t>& types = {}) {
    const auto executor = cpu::make_executor(model, {.threads = 1});
    const auto sequence = executor->new_sequence();
    dunnock::Run run = {sequence.get(), tokens, queries, {}, types};
    executor->forward({&run, 1});
  };
  const models::Description encoder = test::random_encoder(small);
  EXPECT_ERROR(ask(encoder, {{.logits = true}}), unsupported, "no logits");
  EXPECT_ERROR(ask(test::random_model(small), {{.hidden = 1}}), unsupported, "no hidden state");
  EXPECT_ERROR(ask(encoder, {{.index = 1, .hidden = 3}}), invalid_argument, "before the run");
  EXPECT_ERROR(ask(encoder, {{.index = 1, .hidden = 1}, {.index = 2, .hidden = 2}}), invalid_argument, "another mean");
  EXPECT_ERROR(ask(encoder, {}, {0, 1}), invalid_argument, "3 tokens cannot have 2 types");
  EXPECT_ERROR(ask(encoder, {}, {0, 1, 2}), invalid_argument, "token type 2");
}

TEST(Pooling, ANaNIsReported) {
  models::Description model = test::random_encoder(small);
  model.layers[0].feed_forward.up.bias.assign(small.hidden, std::numeric_limits<float>::quiet_NaN());
  EXPECT_ERROR(pooled(*cpu::make_executor(model, {.threads = 2}), random_texts(20, 24)), bad_output, "layer 0");
}

TEST(Pooling, TheGeluIsTheExactOne) {
  std::vector<float> inputs;
  for (int i = -2000; i <= 2000; ++i) inputs.push_back(static_cast<float>(i) / 200);
  std::vector<float> results = inputs;
  base::kernels<cpu::RowKernels>(base::selected_isa()).gelu(results.data(), nullptr, results.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const double x = inputs[i];
    ASSERT_NEAR(results[i], x / 2 * std::erfc(-x / std::sqrt(2.0)), 2e-7 + 1e-7 * std::abs(x)) << x;
  }
}

TEST(Pooling, CudaRefusesItByName) {
  SKIP_WITHOUT_GPU();
  EXPECT_ERROR(cuda::make_executor(test::random_encoder(small), {}), unsupported, "an encoder");
  EXPECT_ERROR(cuda::make_executor(pooled_decoder(), {}), unsupported, "a pooled output");
}

}  // namespace
}  // namespace dunnock::backends
