#include <atomic>
#include <chrono>
#include <future>
#include <stdexcept>
#include <thread>
#include <utility>

#include "tasks/fixtures.h"

namespace dunnock::test {
namespace {

TEST(Session, CountsTheLastSampledTokenButLeavesItPending) {
  const Scripted scripted = reciting({"one", " two", " three"});
  Session session = scripted.model.session();
  EXPECT_EQ(session.position(), 0U);
  session.prefill("abc");
  EXPECT_EQ(session.position(), 3U);
  EXPECT_EQ(scripted.executor->tokens_computed(), 2U);
  session.decode({.max_tokens = 2});
  EXPECT_EQ(session.position(), 5U);
  EXPECT_EQ(scripted.executor->tokens_computed(), 4U);
  EXPECT_EQ(session.decode().text(), " three");
}

TEST(Session, RewindsToAnyPosition) {
  // With a window, a deep cut loses the state, which then has to be computed again.
  for (const std::size_t window : {0, 3}) {
    const Model model = scripted(babble(), {.executor = {.window = window}, .parts = {.prefill_chunk = 4}}).model;
    for (std::size_t position = 0; position <= 14; ++position) {
      Session session = model.session();
      session.prefill(some_tokens(14));
      session.rewind(position);
      EXPECT_TRUE(acts_as_fresh(session, some_tokens(position)));
      session.prefill({1, 2});
      EXPECT_TRUE(acts_as_fresh(session, joined(some_tokens(position), {1, 2})));
    }
  }
}

TEST(Session, RefusesToRewindForwards) {
  Session session = scripted(babble()).after("abc");
  EXPECT_ERROR(session.rewind(4), invalid_argument, "position 4: the session has 3 tokens");
  EXPECT_TRUE(acts_as_fresh(session, {'a', 'b', 'c'}));
}

TEST(Session, ForksShareMemoryUntilEitherWrites) {
  const Model model = cpu_model();
  const Tokens prompt = some_tokens(300);
  Session first = model.session({.context = 1000});
  first.prefill(prompt);
  const std::size_t alone = model.kv_bytes();
  Session second = first.fork();
  EXPECT_EQ(model.kv_bytes(), alone);
  EXPECT_EQ(second.context_limit(), 1000U);

  first.prefill({1, 2, 3});
  second.rewind(290);
  second.prefill({4, 5, 6});
  EXPECT_GT(model.kv_bytes(), alone);
  EXPECT_LT(model.kv_bytes(), alone * 3 / 2);
  EXPECT_TRUE(acts_as_fresh(first, joined(prompt, {1, 2, 3})));
  EXPECT_TRUE(acts_as_fresh(second, joined(some_tokens(290), {4, 5, 6})));
}

TEST(Session, StaysAsItWasWhereverTheExecutorFails) {
  int calls_left = -1;
  const auto fail_in_time = [&](auto /*batch*/) {
    if (calls_left-- == 0) throw Error(ErrorKind::io, "the device is gone");
  };
  Session session =
      scripted(babble_letters(), {.executor = {.before_forward = fail_in_time}, .parts = {.prefill_chunk = 2}})
          .after("abc");
  const std::vector<std::function<void()>> calls = {
      [&] { session.prefill("defghijk"); },
      [&] { session.decode({.max_tokens = 4, .candidates = 2, .speculate = Speculation::off}); },
      [&] { session.score({"defg", "hijk"}); },
  };
  for (const auto& call : calls) {
    for (int step = 0; step < 4; ++step) {
      calls_left = step;
      EXPECT_ERROR(call(), io, "the device is gone");
      EXPECT_TRUE(acts_as_fresh(session, {'a', 'b', 'c'}));
    }
  }
}

TEST(Session, StaysAsItWasIfACallbackThrows) {
  Session session = scripted(babble_letters()).after("abc");
  const auto refuse = [](auto&&...) { throw std::logic_error("no"); };
  EXPECT_THROW(session.prefill("def", {.progress = refuse}), std::logic_error);
  EXPECT_THROW(session.decode({}, refuse), std::logic_error);
  EXPECT_THROW(session.score({"def"}, {.progress = refuse}), std::logic_error);
  EXPECT_TRUE(acts_as_fresh(session, {'a', 'b', 'c'}));
}

TEST(Session, StaysAsItWasWhenTheMemoryBudgetIsSpent) {
  const Model model = cpu_model({.chunk = 64, .kv_budget = 50'000});
  Session session = model.session();
  session.prefill(some_tokens(20));
  const std::size_t before = model.kv_bytes();
  EXPECT_ERROR(session.prefill(some_tokens(1000)), out_of_memory, "");
  EXPECT_EQ(model.kv_bytes(), before);
  EXPECT_TRUE(acts_as_fresh(session, some_tokens(20)));
}

TEST(Session, HasTheTrainedLengthOr4096UnlessTheCallerLowersIt) {
  const auto limit = [](std::size_t trained, std::size_t of_model, std::size_t of_session) {
    const Recipe recipe = {.executor = {.trained_context = trained}, .parts = {.context = of_model}};
    return scripted(babble(), recipe).model.session({.context = of_session}).context_limit();
  };
  EXPECT_EQ(limit(0, 0, 0), 4096U);
  EXPECT_EQ(limit(0, 9000, 0), 9000U);
  EXPECT_EQ(limit(8192, 0, 0), 8192U);
  EXPECT_EQ(limit(8192, 9000, 0), 8192U);
  EXPECT_EQ(limit(8192, 100, 0), 100U);
  EXPECT_EQ(limit(8192, 100, 50), 50U);
  EXPECT_EQ(limit(8192, 100, 200), 100U);
}

TEST(Session, TakesMemoryAsTokensArriveWhateverTheLimit) {
  const auto bytes = [](std::size_t context, std::size_t tokens) {
    const Model model = cpu_model({.context = context});
    Session session = model.session();
    EXPECT_EQ(model.kv_bytes(), 0U);
    session.prefill(some_tokens(tokens));
    const std::size_t held = model.kv_bytes();
    session.rewind(0);
    EXPECT_EQ(model.kv_bytes(), 0U);
    return held;
  };
  EXPECT_EQ(bytes(512, 10), bytes(131072, 10));
  EXPECT_GT(bytes(131072, 200), bytes(131072, 10));
}

TEST(Session, KeepsItsModelAlive) {
  Session session = testing::scripted_model({"still", " here"}).session();
  session.prefill(">");
  Session moved = std::move(session);
  EXPECT_EQ(moved.decode().text(), "still here");
}

TEST(Model, NeedsAnExecutorAndForTextATokenizer) {
  EXPECT_ERROR(Model(ModelParts{}), invalid_argument, "needs an executor");
  const Model model = stub_model(4, [](Query& query) { query.answer.logits = std::vector<float>{0, 0, 90, 0}; });
  Session session = model.session();
  EXPECT_ERROR(session.prefill("text"), unsupported, "no tokenizer");
  session.prefill({1});
  EXPECT_ERROR(session.decode({.stop = {"x"}}), unsupported, "no tokenizer");
  EXPECT_ERROR(session.score({"text"}), unsupported, "no tokenizer");
  EXPECT_EQ(decode_both_ways(session, {.max_tokens = 3}).first().tokens, (Tokens{2, 2, 2}));
}

TEST(Prefill, AddsAPrefixSpaceOnlyAtTheStart) {
  Session session = scripted(babble(), {.tokenizer = {.prefix_space = true}}).after("a");
  session.prefill("b");
  session.prefill({'c'});
  EXPECT_EQ(session.tokens(), (Tokens{' ', 'a', 'b', 'c'}));
}

TEST(Prefill, TakesAControlTokensSpellingAsTheCallerSays) {
  const Scripted model = scripted(babble(), {.tokenizer = {.control = {"<x>"}}});
  Session session = model.after("<x>");
  session.prefill("<x>", {.control_tokens = false});
  EXPECT_EQ(session.tokens(), model.ids({"<x>", "<", "x", ">"}));
}

TEST(Prefill, GivesTheSameStateForAnySplit) {
  const Tokens tokens = some_tokens(7);
  for (const Model& model : {scripted(babble(), {.parts = {.prefill_chunk = 2}}).model, cpu_model()}) {
    for (unsigned cuts = 1U << 6; cuts < 1U << 7; ++cuts) {
      Session session = model.session();
      for (std::size_t end = 1; end <= tokens.size(); ++end) {
        if ((cuts >> (end - 1) & 1U) != 0) session.prefill(std::span(tokens).first(end).subspan(session.position()));
      }
      EXPECT_TRUE(acts_as_fresh(session, tokens));
    }
  }
}

TEST(Prefill, RefusesEmptyInputAndUnknownIds) {
  Session session = scripted(babble(), {.tokenizer = {.add_begin = true}}).model.session();
  EXPECT_ERROR(session.prefill(""), invalid_argument, "empty");
  EXPECT_ERROR(session.prefill(Tokens{}), invalid_argument, "empty");
  EXPECT_ERROR(session.prefill({1, 258}), invalid_argument, "258, but the model's ids run from 0 to 257");
  EXPECT_ERROR(session.prefill({-1}), invalid_argument, "-1");
  EXPECT_EQ(session.position(), 0U);
}

TEST(Prefill, FillsTheContextUpToOnePlace) {
  Session session = scripted(babble_letters(), {.parts = {.context = 12}}).after("1234567");
  session.prefill("abc");
  EXPECT_ERROR(session.prefill("def"), context_overflow, "3 tokens and the 10 already in the session");
  EXPECT_ERROR(session.prefill("de"), context_overflow, "limit of 12");
  session.prefill("d");
  EXPECT_EQ(session.decode().candidates[0].tokens.size(), 1U);
}

TEST(Prefill, CountsOnlyTheStartOfATextFarPastTheContext) {
  Session session = scripted(babble()).after("abc");
  std::string text(1 << 20, 'a');
  EXPECT_ERROR(session.prefill(text), context_overflow, "the prompt has at least 65");
  EXPECT_ERROR(session.prefill(text), context_overflow, "after the 3 before it pass the context limit of 4096");
  EXPECT_ERROR(session.score({"a", text}), context_overflow, "target 1 has at least 65");
  EXPECT_EQ(session.position(), 3U);
}

TEST(Prefill, RefusesALongPromptBeforeAnyWork) {
  const Scripted model = scripted(babble());
  EXPECT_ERROR(model.after(std::string(5000, 'a')), context_overflow, "5000 tokens and the 0 already");
  EXPECT_EQ(model.executor->forward_calls(), 0U);
}

TEST(Prefill, ReportsProgressAfterEachChunk) {
  std::vector<std::size_t> reports;
  Session session = scripted(babble(), {.parts = {.prefill_chunk = 4}}).model.session();
  session.prefill(some_tokens(11), {.progress = [&](std::size_t done, std::size_t total) {
                    EXPECT_EQ(total, 11U);
                    reports.push_back(done);
                  }});
  EXPECT_EQ(reports, (std::vector<std::size_t>{4, 8, 11}));
}

TEST(Prefill, IsCancelledBetweenChunks) {
  const Scripted model = scripted(babble(), {.parts = {.prefill_chunk = 4}});
  Session session = model.after("a");
  EXPECT_ERROR(session.prefill(some_tokens(100), {.progress = [&](auto, auto) { session.cancel(); }}), cancelled, "");
  EXPECT_EQ(model.executor->forward_calls(), 1U);

  const std::atomic<bool> set = true;
  EXPECT_ERROR(session.prefill("bc", {.cancel = &set}), cancelled, "");
  session.cancel();  // Nothing is in progress, so this has no effect.
  session.prefill("b");
  EXPECT_TRUE(acts_as_fresh(session, {'a', 'b'}));
}

TEST(AsyncPrefill, ReturnsAtOnceAndTheNextCallWaits) {
  std::promise<void> returned;
  const auto wait_for_return = [gate = returned.get_future().share()](auto /*batch*/) { gate.wait(); };
  Session session = scripted(babble(), {.executor = {.before_forward = wait_for_return}}).model.session();
  session.prefill_async("abc");
  returned.set_value();
  session.prefill_async(Tokens{'d'});
  EXPECT_EQ(session.decode({.max_tokens = 0}).timing.prefill_tokens, 4U);
  EXPECT_TRUE(acts_as_fresh(session, {'a', 'b', 'c', 'd'}));
}

TEST(AsyncPrefill, HandsItsErrorToTheNextCallOnce) {
  Session session = scripted(babble(), {.parts = {.context = 8}}).after("ab");
  const std::vector<std::function<void()>> calls = {
      [&] { session.wait(); },   [&] { session.position(); },   [&] { session.prefill("c"); },
      [&] { session.decode(); }, [&] { session.score({"c"}); }, [&] { session.rewind(0); },
      [&] { session.fork(); },   [&] { session.choose(0); },    [&] { session.prefill_async("c"); },
  };
  for (const auto& call : calls) {
    session.prefill_async("far too long");
    EXPECT_ERROR(call(), context_overflow, "12 tokens");
    EXPECT_TRUE(acts_as_fresh(session, {'a', 'b'}));
  }
}

TEST(AsyncPrefill, IsCancelledFromTheCallersThread) {
  std::promise<void> started;
  std::promise<void> cancelled;
  const Scripted model = scripted(babble(), {.parts = {.prefill_chunk = 2}});
  Session session = model.after("a");
  session.prefill_async(some_tokens(100), {.progress = [&](auto, auto) {
                          started.set_value();
                          cancelled.get_future().wait();
                        }});
  started.get_future().wait();
  session.cancel();
  cancelled.set_value();
  EXPECT_ERROR(session.wait(), cancelled, "");
  EXPECT_EQ(model.executor->forward_calls(), 1U);
  EXPECT_TRUE(acts_as_fresh(session, {'a'}));
}

TEST(AsyncPrefill, EndsWithItsSession) {
  // To the end it would take a minute and more.
  const auto slowly = [](auto /*batch*/) { std::this_thread::sleep_for(std::chrono::milliseconds(20)); };
  const Scripted model = scripted(babble(), {.executor = {.before_forward = slowly}, .parts = {.prefill_chunk = 1}});
  model.model.session().prefill_async(some_tokens(4000));
  EXPECT_LT(model.executor->forward_calls(), 2000U);
  EXPECT_EQ(model.model.kv_bytes(), 0U);
  EXPECT_EQ(model.after("ab").position(), 2U);
}

TEST(Prefill, AddsTheBeginTokenOnceAndOnlyWhereTheModelAsks) {
  const Scripted asking = scripted(babble(), {.tokenizer = {.add_begin = true}});
  Session session = asking.after("a");
  session.prefill("b");
  EXPECT_EQ(session.tokens(), (Tokens{begin_token, 'a', 'b'}));
  EXPECT_EQ(asking.after("<s>a").tokens(), (Tokens{begin_token, 'a'}));
  EXPECT_EQ(asking.model.tokenize_prompt("a"), (Tokens{begin_token, 'a'}));
  EXPECT_EQ(asking.model.tokenize("a"), Tokens{'a'});
  EXPECT_EQ(scripted(babble()).after("a").tokens(), Tokens{'a'});

  session.rewind(0);
  session.prefill({'c'});
  EXPECT_EQ(session.tokens(), Tokens{'c'}) << "ids are taken as they are";
}

TEST(Timing, CoversThePrefillsSinceTheLastDecode) {
  Session session = scripted(babble()).after("abc");
  session.prefill("de");
  const Timing timing = session.decode({.candidates = 2, .constraint = one_of({"xyz"})}).timing;
  EXPECT_EQ(timing.prefill_tokens, 5U);
  EXPECT_EQ(timing.decode_tokens, 8U);
  for (const double part :
       {timing.prefill_seconds, timing.model_seconds, timing.sampling_seconds, timing.constraint_seconds}) {
    EXPECT_GT(part, 0);
  }
  EXPECT_LE(timing.model_seconds + timing.sampling_seconds + timing.constraint_seconds + timing.draft_seconds,
            timing.decode_seconds);
  EXPECT_GT(timing.first_token_seconds, timing.prefill_seconds);
  EXPECT_LT(timing.first_token_seconds, timing.prefill_seconds + timing.decode_seconds);
  EXPECT_DOUBLE_EQ(timing.decode_tokens_per_s(), 8 / timing.decode_seconds);
  EXPECT_EQ(session.decode({.max_tokens = 1}).timing.prefill_tokens, 0U);
}

TEST(Benchmark, RunsTheTokensThatItCounts) {
  using Shape = std::pair<std::size_t, std::size_t>;  // Runs, and tokens in each.
  std::vector<Shape> batches;
  const auto record = [&](std::span<const dunnock::Run> batch) {
    batches.emplace_back(batch.size(), batch[0].tokens.size());
  };
  // This model would end at once.
  const Model model = reciting({}, {.executor = {.before_forward = record}, .parts = {.context = 15}}).model;
  const BenchmarkResult result = model.benchmark({.prefill = 10, .decode = 3, .depth = 5, .batch = 2, .repeat = 1});
  EXPECT_GT(result.prefill_tokens_per_s, 0);
  EXPECT_GT(result.decode_tokens_per_s, 0);
  // The depth, a warm-up and the prefill, a warm-up and the decode.
  EXPECT_EQ(batches, (std::vector<Shape>{{1, 5}, {1, 1}, {1, 10}, {2, 1}, {2, 1}, {2, 1}, {2, 1}}));

  EXPECT_EQ(model.benchmark({.prefill = 0, .decode = 1}).prefill_tokens_per_s, 0);
  EXPECT_ERROR(model.benchmark({.prefill = 11, .decode = 1, .depth = 5}), context_overflow,
               "11 tokens at a depth of 5");
  EXPECT_ERROR(model.benchmark({.batch = 0}), invalid_argument, "batch");
  EXPECT_ERROR(model.benchmark({.repeat = 0}), invalid_argument, "repeat");
}

}  // namespace
}  // namespace dunnock::test
