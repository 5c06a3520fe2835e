#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/devices.h"
#include "backends/reference.h"
#include "sampling/answer.h"
#include "sampling/rows.h"
#include "support/errors.h"
#include "support/random_model.h"

namespace dunnock::cuda {
namespace {

using formats::TensorType;
using test::Floats;

class Cuda : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_GPU(); }

  std::mt19937 random_{3};
};

/// The logits after each token.
std::vector<Floats> logits_of(Executor& executor, std::span<const Token> tokens) {
  std::vector<Query> queries(tokens.size(), {.logits = true});
  for (std::size_t i = 0; i < queries.size(); ++i) queries[i].index = i;
  const auto sequence = executor.new_sequence();
  Run run = {sequence.get(), tokens, queries};
  executor.forward({&run, 1});
  std::vector<Floats> logits(queries.size());
  std::ranges::transform(queries, logits.begin(),
                         [](const Query& query) { return std::get<Floats>(query.answer.logits); });
  return logits;
}

/// As a share of the largest logit.
double worst_error(const models::Description& model, std::size_t count) {
  test::Ids tokens(count);
  for (std::size_t i = 0; i < count; ++i) tokens[i] = static_cast<Token>(i * 7 % model.embedding.rows);
  const std::vector<Floats> logits = logits_of(*make_executor(model, {}), tokens);
  const std::vector<std::vector<double>> reference = test::reference_logits(model, tokens, test::Rounding::gpu);
  double error = 0;
  double largest = 0;
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t id = 0; id < logits[i].size(); ++id) {
      if (std::isnan(logits[i][id])) return std::numeric_limits<double>::infinity();
      error = std::max(error, std::abs(logits[i][id] - reference[i][id]));
      largest = std::max(largest, std::abs(reference[i][id]));
    }
  }
  return error / largest;
}

// The reference rounds as the device does, but one value that falls the other way is off by up to 0.8%.
constexpr double bfloat_bound = 0.01;

TEST_F(Cuda, EveryWeightTypeAgreesWithDoublePrecision) {
  for (const TensorType type : formats::tensor_types) {
    // More steps than parts, and where the type allows it half a step of padding.
    const std::size_t width = formats::type_info(type).block_values == 256 ? 768 : 608;
    models::Description model =
        test::random_model({.vocabulary = 21, .width = width, .hidden = 8, .layers = 1, .heads = 1, .kv_heads = 1});
    model.head = test::random_matrix(random_, type, 21, width);
    if (!test::cuda_runs(type)) {
      EXPECT_ERROR(make_executor(model, {}), unsupported, std::string(formats::type_info(type).name) + " weights");
      continue;
    }
    for (const std::size_t tokens : {3, 9, 66}) {
      EXPECT_LT(worst_error(model, tokens), bfloat_bound)
          << formats::type_info(type).name << ", " << tokens << " tokens";
    }
  }
}

models::Linear converted(const models::Linear& linear, TensorType type) {
  const formats::Matrix& matrix = linear.weight;
  Floats values(matrix.rows * matrix.columns);
  matrix.read_rows(0, matrix.rows, values.data());
  std::vector<std::byte> bytes(formats::stored_bytes(type, values.size()));
  formats::quantize(type, values.data(), values.size(), bytes.data());
  return {test::matrix_of(type, matrix.rows, matrix.columns, std::move(bytes)), linear.bias};
}

TEST_F(Cuda, MatricesThatAreJoinedMayDifferInType) {
  models::Description model = test::random_model({.vocabulary = 40, .layers = 1, .head_width = 10});
  auto& attention = std::get<models::Attention>(model.layers[0].mixer);
  models::FeedForward& network = model.layers[0].feed_forward;
  attention.query = converted(attention.query, TensorType::q4_0);
  attention.key = converted(attention.key, TensorType::q4_0);
  attention.value = converted(test::random_linear(random_, 20, 64, true), TensorType::q8_0);
  network.gate = converted(*network.gate, TensorType::q8_0);
  network.up = converted(network.up, TensorType::q4_0);
  EXPECT_LT(worst_error(model, 5), bfloat_bound);
}

TEST_F(Cuda, HeadsOfEveryWidthAgreeWithDoublePrecision) {
  for (const std::size_t width : {64, 96, 128, 160, 256}) {
    const test::RandomModel shape = {.vocabulary = 40, .layers = 1, .heads = 2, .kv_heads = 2, .head_width = width};
    EXPECT_LT(worst_error(test::random_model(shape), 70), bfloat_bound) << width;
  }
  EXPECT_LT(worst_error(test::random_model({.vocabulary = 40, .layers = 1, .heads = 19, .kv_heads = 1}), 5),
            bfloat_bound);
}

std::string message_of(const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const Error& thrown) {
    return thrown.what();
  }
  return {};
}

/// Asks all the queries about the token that follows 1, and compares each answer with the host's for the same logits.
void expect_the_hosts_answers(const models::Description& model, std::vector<Query> queries) {
  const auto executor = make_executor(model, {});
  const Token tokens[] = {1};
  const Floats logits = logits_of(*executor, tokens)[0];
  const auto sequence = executor->new_sequence();
  Run run = {sequence.get(), tokens, queries};
  executor->forward({&run, 1});
  for (std::size_t i = 0; i < queries.size(); ++i) {
    SCOPED_TRACE(i);
    const Answer answer = queries[i].answer;
    sampling::answer(queries[i], logits);
    const Answer& expected = queries[i].answer;
    EXPECT_EQ(message_of(answer.error), message_of(expected.error));
    // The host times its work, so this shows that the device gave the answer.
    EXPECT_EQ(answer.sampling_seconds == 0, expected.error == nullptr);
    EXPECT_EQ(answer.drawn, expected.drawn);
    EXPECT_EQ(answer.drawn_logprob, expected.drawn_logprob);
    EXPECT_EQ(answer.greedy, expected.greedy);
    EXPECT_EQ(answer.target_logprobs, expected.target_logprobs);
    EXPECT_TRUE(answer.top == expected.top);
  }
}

/// Its head has only `distinct` different rows, so that the other logits tie.
models::Description with_ties(std::mt19937& random, std::size_t vocabulary, std::size_t distinct, float scale) {
  models::Description model = test::random_model({.vocabulary = 2, .width = 32, .hidden = 8, .layers = 1});
  const formats::Matrix rows = test::random_linear(random, distinct, 32).weight;
  std::vector<std::byte> bytes(vocabulary * rows.stride);
  for (std::size_t id = 0; id < vocabulary; ++id) {
    std::copy_n(rows.data + random() % distinct * rows.stride, rows.stride, &bytes[id * rows.stride]);
  }
  model.head = test::matrix_of(TensorType::f32, vocabulary, 32, std::move(bytes));
  model.logit_scale = scale;
  return model;
}

TEST_F(Cuda, SamplesAndScoresAsTheHostDoesBitForBit) {
  const auto one_of = [&](auto... values) { return std::array{values...}[random_() % sizeof...(values)]; };
  for (const auto& [vocabulary, distinct, scale] : {std::tuple{1500, 4000, 4.0F}, {1100, 9, 1.0F}, {7, 7, 30.0F}}) {
    const auto token = [&, size = vocabulary] { return static_cast<Token>(random_() % size); };
    test::Ids history(60);
    for (Token& each : history) each = token() % 40;
    std::vector<std::uint32_t> mask(1 + vocabulary / 40);
    for (std::uint32_t& word : mask) word = random_();
    const test::Ids targets = {token(), token(), token()};

    std::vector<SamplingOptions> options(40);
    std::vector<Query> queries;
    for (SamplingOptions& own : options) {
      if (one_of(true, false)) own.logit_bias = {{history[1], 3}, {token(), sampling::banned}, {history[1], 0.1F}};
      own.repetition_penalty = one_of(1.0F, 1.0F, 1.7F, 0.2F);
      own.presence_penalty = one_of(0.0F, 0.0F, -3.0F);
      own.frequency_penalty = one_of(0.0F, 0.0F, -0.9F);
      own.no_repeat_ngram = one_of(0, 0, 1, 2);
      own.temperature = one_of(0.0F, 1e-30F, 0.3F, 1.0F, 1.0F, 9.0F);
      own.top_k = one_of(0, 0, 1, 5, 300, 1099);
      own.top_p = one_of(1.0, 1 - 1e-15, 0.99, 0.6, 1e-9);
      own.min_p = one_of(0.0, 0.0, 0.02, 1.0);
      const Draw draw = {&own,      history, 30, std::span(mask).first(one_of(std::size_t{0}, mask.size())),
                         random_(), 2,       60};
      queries.push_back({.draw = draw,
                         .logprobs = one_of(true, false),
                         .targets = targets,
                         .top = one_of(0U, 0U, 3U, 2000U),
                         .temperature = one_of(1.0F, 0.5F)});
    }
    expect_the_hosts_answers(with_ties(random_, vocabulary, distinct, scale), queries);
  }
}

TEST_F(Cuda, WordsAQuerysErrorsAsTheHostDoes) {
  const SamplingOptions wrong = {.top_p = 2};
  const std::uint32_t nothing[] = {0};
  const Token outside[] = {50};
  expect_the_hosts_answers(with_ties(random_, 50, 50, 1), {{.draw = Draw{&wrong}},
                                                           {.draw = Draw{.allowed = nothing}},
                                                           {.logprobs = true, .targets = outside},
                                                           {.logprobs = true, .temperature = 0},
                                                           {.draw = Draw{}}});
}

TEST_F(Cuda, NamesTheLayersThatItLacks) {
  models::Description model = test::random_hybrid();
  EXPECT_ERROR(make_executor(model, {}), unsupported, "an embedding for each layer");
  model.layer_embedding.reset();
  model.logit_cap = 0;
  EXPECT_ERROR(make_executor(model, {}), unsupported, "recurrent layers");
  model = test::random_model();
  model.logit_cap = 4;
  EXPECT_ERROR(make_executor(model, {}), unsupported, "capped logits");
  model.layers[1].output_scale = 2;
  model.logit_cap = 0;
  EXPECT_ERROR(make_executor(model, {}), unsupported, "a scale on its layers' outputs");
  auto& attention = std::get<models::Attention>(model.layers[1].mixer);
  attention.kv_source = 0;
  EXPECT_ERROR(make_executor(model, {}), unsupported, "layers that share keys and values");
  attention.gated = true;
  EXPECT_ERROR(make_executor(model, {}), unsupported, "gated attention");
  attention.value_norm = model.final_norm;
  EXPECT_ERROR(make_executor(model, {}), unsupported, "a norm on its values");
  EXPECT_ERROR(make_executor(test::random_model({.head_width = 258}), {}), unsupported, "heads wider than 256");
  model = test::random_mixture();
  EXPECT_ERROR(make_executor(model, {}), unsupported, "attention sinks");
  std::get<models::Attention>(model.layers[0].mixer).sinks.clear();
  EXPECT_ERROR(make_executor(model, {}), unsupported, "a mixture of experts");
}

}  // namespace
}  // namespace dunnock::cuda
