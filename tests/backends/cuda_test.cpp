#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <map>

#include "backends/cuda/kernels.h"
#include "backends/devices.h"
#include "backends/executors.h"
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

/// The logits after the last token. Nothing else is asked, so nothing else is waited for.
backends::Bits last_logits(Executor& executor, Sequence& sequence, std::span<const Token> tokens) {
  Query query = {.index = tokens.size() - 1, .logits = true};
  Run run = {&sequence, tokens, {&query, 1}};
  executor.forward({&run, 1});
  return backends::bits_of(query);
}

TEST_F(Cuda, APassWithoutQueriesKeepsItsInputsWhileTheNextIsPrepared) {
  const auto executor =
      make_executor(test::random_model({.vocabulary = 50, .layers = 1, .heads = 1, .kv_heads = 1}), {});
  const test::Ids tokens = backends::random_tokens(520);
  const auto in_steps = executor->new_sequence();
  last_logits(*executor, *in_steps, std::span(tokens).first(500));
  const backends::Bits expected = last_logits(*executor, *in_steps, std::span(tokens).subspan(500));
  EXPECT_EQ(last_logits(*executor, *executor->new_sequence(), tokens), expected);
}

/// One layer that knows no positions, so that a page of its KV depends only on that page's tokens.
models::Description without_positions(test::RandomModel shape) {
  shape.vocabulary = 50;
  shape.hidden = 8;
  shape.layers = 1;
  models::Description model = test::random_model(shape);
  std::get<models::Attention>(model.layers[0].mixer).rope.reset();
  // Or the residual stream would drown what attention adds to it.
  model.layers[0].after_mixer = {.weight = std::vector(shape.width, 3.0F), .epsilon = 1e-30F};
  return model;
}

/// A sequence of such a model whose token at each position is `token_of(page)`. Loading it is far quicker than
/// computing it in emulation.
std::unique_ptr<Sequence> of_pages(Executor& executor, std::size_t size, std::size_t first_page,
                                   const std::function<Token(std::size_t)>& token_of) {
  std::map<Token, std::vector<std::byte>> pages;
  auto sequence = executor.new_sequence();
  sequence->load(size, [&, page = first_page](std::span<std::byte> bytes) mutable {
    const Token token = token_of(page++);
    std::vector<std::byte>& saved = pages[token];
    if (saved.empty()) {
      const auto own = executor.new_sequence();
      last_logits(executor, *own, test::Ids(page_tokens, token));
      own->save([&](auto part) { saved.insert(saved.end(), part.begin(), part.end()); });
    }
    ASSERT_EQ(bytes.size(), saved.size());
    std::ranges::copy(saved, bytes.begin());
  });
  return sequence;
}

constexpr std::size_t round_positions = std::size_t{attention_parts} * segment_positions;
constexpr std::size_t segment_pages = segment_positions / page_tokens;

/// Goes on from a sequence in a pass that is too large to be split, and then in smaller ones, alone and in company.
std::vector<backends::Bits> expect_same_bits_split_or_not(Executor& executor, Sequence& start,
                                                          std::span<const Token> tokens) {
  std::vector<backends::Bits> whole = backends::feed(executor, *start.fork(), tokens);
  EXPECT_TRUE(backends::feed(executor, *start.fork(), tokens, 23) == whole);
  EXPECT_TRUE(backends::feed(executor, *start.fork(), tokens.first(2), 1) == std::vector(&whole[0], &whole[2]));

  const auto shallow = executor.new_sequence();
  const auto deep = start.fork();
  Query queries[] = {{.logits = true}, {.logits = true}};
  Run batch[] = {{shallow.get(), tokens.first(1), {&queries[0], 1}}, {deep.get(), tokens.first(1), {&queries[1], 1}}};
  executor.forward(batch);
  EXPECT_EQ(backends::bits_of(queries[0]), backends::fresh(executor, tokens.first(1))[0]);
  EXPECT_EQ(backends::bits_of(queries[1]), whole[0]);
  return whole;
}

TEST_F(Cuda, SplitAttentionAgreesWithTheCpuAndWithWholePasses) {
  struct Case {
    test::RandomModel shape;
    std::size_t depth;  ///< Each is just short of a segment's end.
  };
  const Case cases[] = {{{.heads = 1, .kv_heads = 1}, round_positions + segment_positions - 7},
                        {{.heads = 6, .kv_heads = 2, .head_width = 18, .window = 530}, round_positions - 7},
                        {{.heads = 1, .kv_heads = 1, .head_width = 96}, segment_positions - 7},
                        {{.heads = 1, .kv_heads = 1, .head_width = 256, .window = 90}, segment_positions - 7}};
  // A part's second segment has a token of its own.
  const auto token_of = [](std::size_t page) {
    const std::size_t segment = page / segment_pages;
    return static_cast<Token>(segment >= attention_parts ? 3 : (segment + page % 2) % 3);
  };
  for (const auto& [shape, depth] : cases) {
    SCOPED_TRACE(shape.head_width);
    const models::Description model = without_positions(shape);
    const auto executor = make_executor(model, {});
    const std::size_t first_page = shape.window == 0 ? 0 : (depth + 1 - shape.window) / page_tokens;
    const test::Ids more = backends::random_tokens(66);
    const backends::Bits logits =
        expect_same_bits_split_or_not(*executor, *of_pages(*executor, depth, first_page, token_of), more).back();

    test::Ids tokens(depth);
    for (std::size_t i = 0; i < depth; ++i) tokens[i] = token_of(i / page_tokens);
    tokens.insert(tokens.end(), more.begin(), more.end());
    const auto host = cpu::make_executor(model, {.threads = 1});
    const backends::Bits expected = last_logits(*host, *host->new_sequence(), tokens);
    for (std::size_t id = 0; id < logits.size(); ++id) {
      EXPECT_NEAR(std::bit_cast<float>(logits[id]), std::bit_cast<float>(expected[id]), 0.03) << id;
    }
  }
}

// Rounding to BF16 hides nearly any change in the order of the parts. Here the values of a window cancel, and the norm
// blows up the rounding error that is left.
TEST_F(Cuda, SplitAttentionHasTheSameBitsWhereOnlyRoundingErrorsAreLeft) {
  constexpr std::size_t window = 3 * segment_positions;
  models::Description model = without_positions({.width = 32, .heads = 1, .kv_heads = 1, .window = window});
  Floats rows(4 * 32);
  model.embedding.read_rows(0, 2, rows.data());
  std::transform(rows.begin(), rows.begin() + 64, rows.begin() + 64, std::negate());
  const auto bytes = std::as_bytes(std::span(rows));
  model.embedding = test::matrix_of(TensorType::f32, 4, 32, {bytes.begin(), bytes.end()});
  // Opposite tokens have opposite values, which cancel because all weights are nearly equal.
  std::get<models::Attention>(model.layers[0].mixer).scale = 1e-6F;
  const auto token_of = [](std::size_t page) { return static_cast<Token>(page / 6 % 4); };

  constexpr std::size_t depth = round_positions + segment_positions - 7;
  test::Ids more(66);
  for (std::size_t i = 0; i < more.size(); ++i) more[i] = token_of((depth + i) / page_tokens);
  const auto executor = make_executor(model, {});
  expect_same_bits_split_or_not(*executor, *of_pages(*executor, depth, (depth + 1 - window) / page_tokens, token_of),
                                more);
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
