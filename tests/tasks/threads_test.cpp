#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <thread>

#include "tasks/fixtures.h"

namespace dunnock::test {
namespace {

/// What `work(0)` to `work(count - 1)` return, each on a thread of its own.
template <class Work>
auto on_threads(std::size_t count, const Work& work) {
  std::vector<std::future<decltype(work(0))>> futures(count);
  for (std::size_t i = 0; i < count; ++i) futures[i] = std::async(std::launch::async, work, i);
  std::vector<decltype(work(0))> results(count);
  for (std::size_t i = 0; i < count; ++i) results[i] = futures[i].get();
  return results;
}

/// Leaves other threads time to join the queue.
void dawdle() { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

/// Uses all three tasks, on a fork that shares its pages.
std::vector<Candidate> converse(Session session, std::size_t seed) {
  session.prefill_async(some_tokens(5 + 9 * seed, seed));
  std::vector<Candidate> results = session.decode({.max_tokens = 12, .candidates = 2, .seed = seed}).candidates;
  session.rewind(40);
  results.push_back({.logprobs = session.score({some_tokens(30, seed)})[0].logprobs});
  results.push_back(session.decode({.max_tokens = 12, .seed = seed, .sampler = imitating_sampler()}).candidates[0]);
  return results;
}

TEST(Threads, ResultsDoNotDependOnCompanyThreadsOrChunks) {
  const auto started = [](const Model& model) {
    Session session = model.session();
    session.prefill(some_tokens(70));
    return session;
  };
  const Model shared = cpu_model({.threads = 2, .chunk = 16, .quantize = true});
  std::vector<Session> forks;
  forks.push_back(started(shared));
  while (forks.size() < 4) forks.push_back(forks[0].fork());
  const auto together = on_threads(4, [&](std::size_t i) { return converse(std::move(forks[i]), i); });
  for (std::size_t i = 0; i < 4; ++i) EXPECT_EQ(together[i], converse(started(cpu_model({.quantize = true})), i));
  EXPECT_EQ(shared.kv_bytes(), 0U);
}

TEST(Threads, SessionsShareBatchesThatNeverOverlap) {
  std::atomic<bool> all_in_one = false;
  std::atomic<int> inside = 0;
  const auto watch = [&](auto batch) {
    EXPECT_EQ(++inside, 1);
    dawdle();
    if (batch.size() == 3) all_in_one = true;
    --inside;
  };
  const Scripted model = scripted(babble_letters(), {.executor = {.before_forward = watch}});
  const auto reasons = on_threads(3, [&](std::size_t /*i*/) {
    return model.after().decode({.speculate = Speculation::off, .cancel = &all_in_one}).candidates[0].finish_reason;
  });
  EXPECT_EQ(reasons, std::vector(3, FinishReason::cancelled));
}

TEST(Threads, ASessionThatFailsDoesNotFailItsBatch) {
  std::atomic<bool> failed_in_company = false;
  const auto refuse_poison = [&](std::span<const dunnock::Run> batch) {
    dawdle();
    if (std::none_of(batch.begin(), batch.end(), [](const dunnock::Run& run) { return run.tokens[0] == '!'; })) return;
    if (batch.size() > 1) failed_in_company = true;
    throw Error(ErrorKind::io, "poison");
  };
  const Scripted model = scripted(babble_letters(), {.executor = {.before_forward = refuse_poison}});
  auto healthy = std::async(std::launch::async, [&] {
    return model.after().decode({.seed = 1, .cancel = &failed_in_company}).candidates[0];
  });
  while (healthy.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    EXPECT_ERROR(model.after("!!"), io, "poison");
  }
  const Candidate candidate = healthy.get();
  EXPECT_EQ(candidate.finish_reason, FinishReason::cancelled);
  EXPECT_EQ(candidate.text,
            scripted(babble_letters()).after().decode({.max_tokens = candidate.tokens.size(), .seed = 1}).text());
}

TEST(Threads, CallersCodeRunsOnTheirThreadAndMayUseTheModel) {
  const Model model = cpu_model({.threads = 2});
  const auto calls = on_threads(2, [&](std::size_t /*i*/) {
    int count = 0;
    const auto use_the_model = [&, caller = std::this_thread::get_id()](auto&&...) {
      EXPECT_EQ(std::this_thread::get_id(), caller);
      model.session().score({"x"});  // Under the model's lock this would never return.
      ++count;
    };
    const auto sampler = sampler_from([&](auto /*logits*/, auto& /*draw*/) {
      use_the_model();
      return 'a';
    });
    Session session = model.session();
    session.prefill("abc", {.progress = use_the_model});
    session.decode({.max_tokens = 2, .constraint = one_of({"aaa"}, use_the_model), .sampler = sampler}, use_the_model);
    return count;
  });
  EXPECT_EQ(calls, (std::vector{7, 7}));
}

TEST(Threads, CancellingIsSafeAtAnyMoment) {
  const Model model = cpu_model({.chunk = 4});
  Session session = model.session();
  session.prefill({1});
  Tokens tokens = {1};
  std::atomic<bool> done = false;
  std::thread canceller([&] {
    for (; !done; dawdle()) session.cancel();
  });
  for (int round = 0; round < 10; ++round) {
    try {
      session.prefill_async(some_tokens(40));
      session.wait();
      tokens = joined(tokens, some_tokens(40));
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::cancelled);
    }
    tokens = joined(tokens, session.decode({.max_tokens = 40}).candidates[0].tokens);
  }
  done = true;
  canceller.join();
  EXPECT_TRUE(acts_as_fresh(session, tokens));
}

}  // namespace
}  // namespace dunnock::test
