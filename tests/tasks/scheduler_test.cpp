#include "dunnock/scheduler.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <random>
#include <thread>

#include "tasks/fixtures.h"

namespace dunnock::test {
namespace {

constexpr std::size_t page_tokens = 64;

GenerateRequest request_for(Tokens prompt, std::size_t max_tokens = 4) {
  return {.prompt = std::move(prompt), .decode = {.max_tokens = max_tokens, .seed = 1, .ignore_stops = true}};
}

std::vector<Candidate> in_new_session(const Model& model, const GenerateRequest& request) {
  Session session = model.session();
  session.prefill(request.prompt);
  return session.decode(request.decode).candidates;
}

struct Echoed {
  std::vector<PromptScore> scores;
  std::size_t cached_tokens;
};

Echoed echo(Scheduler& scheduler, Tokens prompt, std::size_t top) {
  Echoed echoed = {};
  GenerateRequest request = request_for(std::move(prompt), 1);
  request.score_prompt = top;
  request.cache.group = 1;
  request.on_prompt = [&](std::span<const PromptScore> scores) { echoed.scores.assign(scores.begin(), scores.end()); };
  echoed.cached_tokens = scheduler.generate(request).cached_tokens;
  return echoed;
}

std::future<Served<Generation>> start(Scheduler& scheduler, GenerateRequest request) {
  return std::async(std::launch::async, [&scheduler, own = std::move(request)] { return scheduler.generate(own); });
}

void wait_until(const std::function<bool()>& ready) {
  while (!ready()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

std::size_t page_bytes() {
  const Model model = cpu_model();
  Session session = model.session();
  session.prefill({1, 2});
  return model.kv_bytes();
}

TEST(Scheduler, StartsFromTheLongestOfManyPrefixes) {
  const Scripted babbler = scripted(babble());
  Scheduler scheduler(babbler.model);
  for (Token first = 0; first < 20; ++first) {
    EXPECT_EQ(scheduler.generate(request_for(joined({first}, some_tokens(50)))).cached_tokens, 0);
  }
  EXPECT_EQ(scheduler.stats().cache_entries, 20);

  const Tokens prompt = joined({7}, some_tokens(50));
  const Served<Generation> again = scheduler.generate(request_for(prompt));
  EXPECT_EQ(again.cached_tokens, 50);
  const Tokens next_turn = joined(joined(prompt, again.result.candidates[0].tokens), {1, 2, 3});
  EXPECT_EQ(scheduler.generate(request_for(next_turn)).cached_tokens, 54);
  EXPECT_EQ(scheduler.stats().cache_entries, 21);

  const std::size_t computed = babbler.executor->tokens_computed();
  const GenerateRequest branching = request_for(joined(prompt, {255, 254}), 1);
  const Served<Generation> branched = scheduler.generate(branching);
  EXPECT_EQ(branched.cached_tokens, 51);
  EXPECT_EQ(babbler.executor->tokens_computed() - computed, 2);
  EXPECT_EQ(branched.result.candidates, in_new_session(babbler.model, branching));
}

TEST(Scheduler, LearnsASharedStartOnARecurrentModel) {
  const Model model = cpu_model({.hybrid = true});
  Scheduler scheduler(model);
  for (Token own = 0; own < 4; ++own) {
    const GenerateRequest request = request_for(joined(some_tokens(100), Tokens(30, own)));
    const Served<Generation> served = scheduler.generate(request);
    EXPECT_EQ(served.cached_tokens, own < 2 ? 0 : 64);
    EXPECT_EQ(served.result.candidates, in_new_session(model, request));
  }
}

TEST(Scheduler, ScoresTargetsFromTheCache) {
  const Scripted babbler = scripted(babble());
  Scheduler scheduler(babbler.model);
  const std::vector<Input> targets = {"one", Tokens{4, 5}};
  Session session = babbler.model.session();
  EXPECT_EQ(scheduler.score({}, targets).result, session.score(targets));
  session.prefill(some_tokens(40));
  EXPECT_EQ(scheduler.score(some_tokens(40), targets).cached_tokens, 0);
  const auto warm = scheduler.score(some_tokens(40), targets);
  EXPECT_EQ(warm.cached_tokens, 39);
  EXPECT_EQ(warm.result, session.score(targets));
}

TEST(Scheduler, ScoresAPromptFromTheCacheOnlyWhereItKeptTheScores) {
  const Scripted babbler = scripted(babble());
  Scheduler scheduler(babbler.model);
  const Tokens prompt = some_tokens(30);
  scheduler.generate(request_for(prompt));
  const Echoed cold = echo(scheduler, prompt, 2);
  EXPECT_EQ(cold.cached_tokens, 0);
  ASSERT_EQ(cold.scores.size(), 29);
  Session session = babbler.model.session();
  session.prefill({prompt[0]});
  const Score rest = session.score({Input(Tokens(prompt.begin() + 1, prompt.end()))}).at(0);
  for (std::size_t i = 0; i < 29; ++i) EXPECT_EQ(cold.scores[i].logprob, rest.logprobs[i]);

  const Echoed warm = echo(scheduler, prompt, 2);
  EXPECT_EQ(warm.cached_tokens, 29);
  EXPECT_EQ(warm.scores, cold.scores);
  EXPECT_EQ(echo(scheduler, joined(some_tokens(20), {255}), 1).cached_tokens, 19);
  EXPECT_EQ(echo(scheduler, prompt, 3).cached_tokens, 0);
}

TEST(Scheduler, AnyOrderOfRequestsGivesTheBitsOfNewSessions) {
  for (const std::size_t window : {0, 5}) {
    const Scripted babbler = scripted(babble(), {.executor = {.window = window}, .parts = {.prefill_chunk = 4}});
    Scheduler scheduler(babbler.model, {.cache_entries = 6});
    Scheduler uncached(babbler.model, {.cache_entries = 0});
    std::mt19937 random(3);
    for (int round = 0; round < 150; ++round) {
      Tokens prompt = some_tokens(1 + random() % 16);
      prompt[random() % prompt.size()] = static_cast<Token>(random() % 2);
      const std::size_t count = random() % 3;
      if (random() % 2 == 0) {
        ASSERT_EQ(echo(scheduler, prompt, count).scores, echo(uncached, prompt, count).scores);
      } else {
        const GenerateRequest request = request_for(prompt, 4 * count);
        ASSERT_EQ(scheduler.generate(request).result.candidates, in_new_session(babbler.model, request));
      }
    }
    EXPECT_EQ(uncached.stats().cache_entries, 0);
  }
}

TEST(Scheduler, DropsTheLeastRecentlyUsedPrefixToKeepItsBudget) {
  const Model model = cpu_model();
  const std::size_t budget = 3 * page_bytes() + page_bytes() / 2;
  Scheduler scheduler(model, {.cache_bytes = budget});
  const auto cached = [&](Token first) {
    const std::size_t count = scheduler.score(joined({first}, some_tokens(9)), {}).cached_tokens;
    EXPECT_LE(model.kv_bytes(), budget);
    return count;
  };
  for (const Token first : {1, 2, 3}) EXPECT_EQ(cached(first), 0);
  EXPECT_EQ(cached(1), 9);
  EXPECT_EQ(cached(4), 0);
  EXPECT_EQ(cached(1), 9);
  EXPECT_EQ(cached(2), 0);
}

TEST(Scheduler, RequestsThatFitAloneAllFinishWhenMemoryIsShort) {
  const Model model = cpu_model({.kv_budget = 4 * page_bytes()});
  const Model roomy = cpu_model();
  Scheduler scheduler(model);
  constexpr Token count = 4;
  std::vector<Tokens> streamed(count);
  std::vector<GenerateRequest> requests;
  std::vector<std::future<Served<Generation>>> results;
  std::atomic<int> prompts_read = 0;
  for (Token i = 0; i < count; ++i) {
    GenerateRequest request = requests.emplace_back(request_for({i, 9}, page_tokens + 8));
    // Each then holds a page, and will need a second.
    request.on_prompt = [&](std::span<const PromptScore>) {
      ++prompts_read;
      wait_until([&] { return prompts_read >= count; });
    };
    request.on_piece = [&streamed, i](const Piece& piece) { streamed[i] = joined(streamed[i], piece.tokens); };
    results.push_back(start(scheduler, request));
  }
  for (Token i = 0; i < count; ++i) {
    const std::vector<Candidate> candidates = results[i].get().result.candidates;
    EXPECT_EQ(candidates, in_new_session(roomy, requests[i]));
    EXPECT_EQ(streamed[i], candidates[0].tokens);
  }
  EXPECT_EQ(prompts_read, count);
  EXPECT_GT(scheduler.stats().restarts, 0);

  EXPECT_ERROR(scheduler.generate(request_for(some_tokens(4 * page_tokens + 2))), out_of_memory, "budget");
  EXPECT_EQ(scheduler.generate(requests[0]).result.candidates, in_new_session(roomy, requests[0]));
}

TEST(Scheduler, ALongPromptSharesSmallStepsWithADecodeAndOthersWait) {
  std::atomic<std::size_t> longest_run = 0;
  Recipe recipe = {.parts = {.context = 1'000'000}};
  recipe.executor.before_forward = [&](std::span<const dunnock::Run> batch) {
    for (const dunnock::Run& run : batch) longest_run = std::max(longest_run.load(), run.tokens.size());
  };
  const Scripted babbler = scripted(babble_letters(), recipe);
  Scheduler scheduler(babbler.model, {.parallel = 2, .shared_chunk = 32});
  std::atomic<bool> stop = false;
  std::atomic<int> pieces = 0;
  GenerateRequest endless = request_for({1}, 1'000'000);
  endless.decode.speculate = Speculation::off;
  endless.decode.cancel = &stop;
  endless.on_piece = [&](const Piece&) { ++pieces; };
  auto first = start(scheduler, endless);
  wait_until([&] { return pieces > 0; });
  scheduler.generate(request_for(some_tokens(600)));
  EXPECT_EQ(longest_run, 32);

  auto second = start(scheduler, endless);
  wait_until([&] { return scheduler.stats().running == 2; });
  GenerateRequest impatient = request_for({2});
  impatient.cancelled = [&] { return scheduler.stats().waiting == 1; };
  EXPECT_ERROR(scheduler.generate(impatient), cancelled, "cancelled");
  EXPECT_EQ(scheduler.generate(request_for({2})).result.candidates[0].tokens.size(), 4) << "it gets its turn";
  stop = true;
  EXPECT_ERROR(first.get(), cancelled, "cancelled");
  EXPECT_ERROR(second.get(), cancelled, "cancelled");

  scheduler.generate(request_for(joined({255}, some_tokens(600))));
  EXPECT_EQ(longest_run, 512);
}

TEST(Scheduler, CancellingAPrefillStopsAfterOneChunkAndKeepsIt) {
  const Scripted babbler = scripted(babble(), {.parts = {.prefill_chunk = 10}});
  Scheduler scheduler(babbler.model);
  GenerateRequest request = request_for(some_tokens(100));
  request.cancelled = [&] { return babbler.executor->forward_calls() > 0; };
  EXPECT_ERROR(scheduler.generate(request), cancelled, "cancelled");
  EXPECT_EQ(scheduler.stats().computed_tokens, 10);
  EXPECT_EQ(scheduler.generate(request_for(some_tokens(100))).cached_tokens, 10);
}

TEST(Scheduler, RunsASamplerOnItsReadersThreadWhereItMayUseTheScheduler) {
  const Scripted babbler = scripted(babble_letters());
  Scheduler scheduler(babbler.model);
  const auto sample_twice = [&] {
    GenerateRequest request = request_for({1, 2}, 2);
    request.decode.sampler = sampler_from([&, reader = std::this_thread::get_id()](auto /*logits*/, auto& /*draw*/) {
      EXPECT_EQ(std::this_thread::get_id(), reader);
      scheduler.generate(request_for({3, 4}));
      return 'a';
    });
    return scheduler.generate(request).result.text();
  };
  auto other = std::async(std::launch::async, sample_twice);
  EXPECT_EQ(sample_twice(), "aa");
  EXPECT_EQ(other.get(), "aa");
}

TEST(Scheduler, ADraftModelChangesNothing) {
  const Model model = cpu_model();
  const Model draft = cpu_model({.quantize = true});
  GenerateRequest request = request_for(some_tokens(10), 12);
  const std::vector<Candidate> plain = in_new_session(model, request);
  request.decode.draft = &draft;
  EXPECT_EQ(Scheduler(model).generate(request).result.candidates, plain);
}

TEST(Scheduler, RefusesBadRequestsBeforeAnyWork) {
  const Scripted babbler = scripted(babble(), {.parts = {.context = 16}});
  Scheduler scheduler(babbler.model);
  EXPECT_ERROR(scheduler.generate(request_for({})), invalid_argument, "empty");
  EXPECT_ERROR(scheduler.generate(request_for({1, -1})), invalid_argument, "-1");
  EXPECT_ERROR(scheduler.generate(request_for(some_tokens(16))), context_overflow, "16 tokens");
  EXPECT_ERROR(scheduler.generate({.prompt = {1, 2}, .decode = {.candidates = 0}}), invalid_argument, "candidates");
  EXPECT_ERROR(Scheduler(babbler.model, {.parallel = 0}), invalid_argument, "parallel");
  EXPECT_EQ(babbler.executor->forward_calls(), 0);
}

}  // namespace
}  // namespace dunnock::test
