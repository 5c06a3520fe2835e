#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "backends/cpu/cpu.h"
#include "dunnock/model.h"
#include "dunnock/scheduler.h"
#include "dunnock/testing.h"
#include "support/errors.h"
#include "support/random_model.h"

namespace dunnock {
namespace {

using testing::PieceTokenizer;
using Texts = std::vector<std::string>;

constexpr test::RandomModel shape = {.width = 32, .hidden = 32, .heads = 2, .kv_heads = 1};

ModelParts parts_of(const models::Description& description, const backends::Options& options = {.threads = 2}) {
  return {.executor = cpu::make_executor(description, options),
          .tokenizer = std::make_shared<PieceTokenizer>(PieceTokenizer::Options{.add_begin = true}),
          .name = "tiny",
          .prefill_chunk = 32};
}

Model encoder(const EmbeddingSettings& settings = {.normalize = true}) {
  ModelParts parts = parts_of(test::random_encoder(shape));
  parts.embedding = settings;
  return Model(parts);
}

Model pooled_decoder(Pooling pooling, std::size_t kv_budget = 0) {
  models::Description description = test::random_model(shape);
  description.pooled.emplace();
  ModelParts parts = parts_of(description, {.threads = 2, .state_budget = kv_budget});
  parts.embedding = {.pooling = pooling};
  return Model(parts);
}

RerankSettings judge(std::size_t max_tokens = 0) {
  return {.prompt = "Judge {instruction}: {query} / {document}</s>",
          .default_instruction = "it",
          .answers = {'y', 'n'},
          .max_tokens = max_tokens};
}

Texts numbered(std::size_t count) {
  Texts texts;
  for (std::size_t i = 0; i < count; ++i)
    texts.push_back(std::to_string(i * 7919) + std::string(i % 50 == 3 ? 70 : i % 9, 'x'));
  return texts;
}

std::vector<float> row(const Embeddings& embeddings, std::size_t text) {
  return {embeddings[text].begin(), embeddings[text].end()};
}

TEST(Embed, Rule40AnEmbeddingIsTheSameBitsAloneAndAmongAThousand) {
  const Texts texts = numbered(1001);
  const EmbedOptions options = {.prompt = "A prompt that all share: "};
  for (const Model& model : {encoder(), pooled_decoder(Pooling::last), pooled_decoder(Pooling::mean)}) {
    const Embeddings all = model.embed(texts, options);
    for (std::size_t i = 3; i < texts.size(); i += 25) ASSERT_EQ(model.embed_one(texts[i], options), row(all, i)) << i;
    EXPECT_NE(row(all, 1), row(all, 2));
    EXPECT_EQ(all.token_counts[3], 1 + options.prompt->size() + texts[3].size());
    EXPECT_EQ(model.kv_bytes(), 0U);
  }
}

TEST(Embed, Rule40ALongTextIsAnErrorUnlessItIsToBeCut) {
  const Model model = encoder({.max_tokens = 6});
  EXPECT_ERROR(model.embed({"abcde", "abcdefg"}), context_overflow,
               "index 1 has 8 tokens, but the model takes at most 6");
  const std::string huge = "abcde" + std::string(1 << 20, 'z');
  EXPECT_ERROR(model.embed_one(huge), context_overflow, "at least");
  EXPECT_EQ(model.embed_one(huge, {.truncate = true}), model.embed_one("abcde"));
  EXPECT_ERROR(model.embed_one("a", {.prompt = "abcdef", .truncate = true}), context_overflow, "are 7 already");
}

TEST(Embed, DimensionsAreCutBeforeNormalizing) {
  const Model model = encoder();
  const std::vector<float> raw = model.embed_one("abc", {.normalize = false});
  const std::vector<float> cut = model.embed_one("abc", {.dimensions = 2});
  ASSERT_EQ(cut.size(), 2U);
  EXPECT_FLOAT_EQ(cut[1], raw[1] / std::hypot(raw[0], raw[1]));
  EXPECT_ERROR(model.embed_one("abc", {.dimensions = 25}), invalid_argument, "have 24");
}

TEST(Embed, PromptsGoByName) {
  const Model model = encoder({.prompts = {{"passage", "p: "}, {"usual", "u: "}}, .default_prompt_name = "usual"});
  const auto plain = [&](const char* text) { return model.embed_one(text, {.prompt = ""}); };
  EXPECT_EQ(model.embed_one("a"), plain("u: a"));
  EXPECT_EQ(model.embed_one("a", {.prompt_name = "document"}), plain("p: a"));
  EXPECT_EQ(model.embed_one("a", {.prompt_name = "query"}), plain("u: a"));
  EXPECT_ERROR(model.embed_one("a", {.prompt_name = "qeury"}), invalid_argument,
               "known: query, document, passage, usual");
  EXPECT_ERROR(model.embed_one("a", {.prompt_name = "query", .prompt = ""}), invalid_argument, "not both");
}

TEST(Embed, TextsAreCheckedAndMayBePlain) {
  const Model model = encoder({.lower_case = true});
  EXPECT_EQ(model.embed({}).size(), 0U);
  EXPECT_EQ(model.embed_one("ÉA"), model.embed_one("éa"));
  EXPECT_EQ(model.embed({"</s>"}).token_counts[0], 2U);
  EXPECT_EQ(model.embed({"</s>"}, {.prompt = "</s>", .control_tokens = false}).token_counts[0], 6U);
  EXPECT_ERROR(model.embed({"a", "b\xFF"}), invalid_argument, "index 1 is not valid UTF-8 at byte 1");
}

TEST(Embed, ProgressEndsAtTheTotalAndCancelStopsTheNextBatch) {
  const Model model = encoder();
  std::vector<std::size_t> left;
  std::atomic<bool> cancel = false;
  const Progress progress = [&](std::size_t done, std::size_t total) { left.push_back(total - done); };
  model.embed(numbered(40), {.progress = progress});
  EXPECT_GT(left.size(), 3U);
  EXPECT_EQ(left.back(), 0U);
  const Progress give_up = [&](std::size_t /*done*/, std::size_t /*total*/) { EXPECT_FALSE(cancel.exchange(true)); };
  EXPECT_ERROR(model.embed(numbered(40), {.progress = give_up, .cancel = &cancel}), cancelled, "cancelled");
}

TEST(Embed, ThreadsGetTheSameBits) {
  const Model model = encoder();
  const Texts texts = numbered(60);
  const auto work = [&] { return model.embed(texts).values; };
  const std::vector<float> expected = work();
  std::vector<std::future<std::vector<float>>> results(4);
  for (auto& result : results) result = std::async(std::launch::async, work);
  for (auto& result : results) EXPECT_EQ(result.get(), expected);
}

TEST(Embed, ASmallKvBudgetMakesSmallerBatches) {
  const Model roomy = pooled_decoder(Pooling::last);
  const Texts texts = {"a", "b", "c", "d", "e", "f"};
  EXPECT_EQ(pooled_decoder(Pooling::last, 3 * roomy.info().fork_bytes).embed(texts).values, roomy.embed(texts).values);
}

TEST(Embed, TheWrongUseNamesTheCause) {
  const Model model = encoder();
  EXPECT_FALSE(model.capabilities().generate);
  EXPECT_ERROR(model.generate("a"), unsupported, "tiny is an embedding model, so it cannot generate");
  EXPECT_ERROR(model.benchmark(), unsupported, "cannot generate");
  EXPECT_ERROR(Scheduler(model).submit({.prompt = {1}}), unsupported, "cannot generate");
  EXPECT_ERROR(model.rerank("a", {"b"}), unsupported, "cannot rerank");
  ModelParts parts = parts_of(test::random_model(shape));
  EXPECT_ERROR(Model(parts).embed({"a"}), unsupported, "tiny is a model for generating text, so it cannot embed");
  parts.embedding = EmbeddingSettings();
  EXPECT_ERROR(Model(parts), invalid_argument, "hidden state");
}

TEST(Rerank, Rule40AScoreIsTheSameBitsAloneAndBesideAScheduler) {
  ModelParts parts = parts_of(test::random_model(shape));
  parts.reranking = judge();
  const Model model(parts);
  const Texts documents = numbered(60);
  auto ranked = std::async(std::launch::async, [&] { return model.rerank("query", documents); });
  Scheduler scheduler(model);
  const GenerateStream stream = scheduler.submit({.prompt = {1, 2}, .decode = {.max_tokens = 20}});
  while (scheduler.step()) {
  }
  const std::vector<Relevance> all = ranked.get();
  for (std::size_t i = 0; i < documents.size(); ++i)
    ASSERT_EQ(model.rerank("query", {documents[i]})[0].logit, all[i].logit);

  Session session = model.session();
  session.prefill("Judge it: query / " + documents[5] + "</s>");
  const std::vector<Input> answers = {"y", "n"};
  const std::vector<Score> scores = session.score(answers);
  EXPECT_NEAR(all[5].logit, scores[0].logprob - scores[1].logprob, 1e-5);
  EXPECT_FLOAT_EQ(all[5].score, 1 / (1 + std::exp(-all[5].logit)));
}

TEST(Rerank, TheSharedPrefixIsComputedOnceAndTextStaysText) {
  const auto executor = std::make_shared<testing::ScriptedExecutor>(
      testing::babble(), testing::ScriptedExecutor::Options{.vocabulary_size = 258});
  const Model model({.executor = executor,
                     .tokenizer = std::make_shared<PieceTokenizer>(PieceTokenizer::Options()),
                     .reranking = judge()});
  const std::vector<Relevance> results = model.rerank("</s>", {"a", "b</s>", "c"}, {.instruction = "{document}"});
  const std::size_t prefix = std::string("Judge {document}: </s> / ").size();
  EXPECT_EQ(results[1].tokens, prefix + 6);
  EXPECT_EQ(executor->tokens_computed(), prefix + 2 + 6 + 2);
}

TEST(Rerank, CuttingTakesFromTheLongerTextAndKeepsTheEnd) {
  ModelParts parts = parts_of(test::random_model(shape));
  parts.reranking = judge(15 + 8);
  const Model model(parts);
  const auto logit = [&](const char* query, const char* document, bool truncate) {
    return model.rerank(query, {document}, {.truncate = truncate})[0].logit;
  };
  EXPECT_ERROR(logit("ab", "1234567", false), context_overflow,
               "with the query, has 24 tokens, but the model takes at most 23");
  EXPECT_EQ(logit("ab", "123456789", true), logit("ab", "123456", false));
  EXPECT_EQ(logit("abcdefghi", "12", true), logit("abcdef", "12", false));
  EXPECT_EQ(logit("abcdefghi", "123456789", true), logit("abcd", "1234", false));
}

}  // namespace
}  // namespace dunnock
