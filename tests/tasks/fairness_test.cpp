// The scheduler under load, stepped by hand with no thread and no clock.

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <random>

#include "dunnock/scheduler.h"
#include "tasks/fixtures.h"

namespace dunnock::test {
namespace {

constexpr std::size_t endless = 1'000'000;

GenerateRequest request_of(Tokens prompt, std::size_t max_tokens) {
  return {.prompt = std::move(prompt), .decode = {.max_tokens = max_tokens, .seed = 1, .ignore_stops = true}};
}

struct Client {
  GenerateStream stream;
  Tokens tokens = {};  ///< Of the first candidate.
  bool reading = true;
};

/// Serves clients as an event loop does.
struct Loop {
  explicit Loop(const Model& model, const SchedulerOptions& options = {}) : scheduler(model, options) {}

  Client& add(GenerateRequest request) { return clients.emplace_back(Client{scheduler.submit(std::move(request))}); }

  bool step() {
    for (Client& client : clients) {
      while (client.reading) {
        const std::optional<Piece> piece = client.stream.poll();
        if (!piece) break;
        if (piece->candidate == 0) client.tokens = joined(std::move(client.tokens), piece->tokens);
      }
    }
    return scheduler.step();
  }

  void run(std::size_t steps) {
    while (steps-- > 0) step();
  }

  /// Gives up after 5,000.
  std::size_t steps_to_finish(const Client& client) {
    std::size_t steps = 0;
    for (; !client.stream.done() && steps < 5000; ++steps) step();
    return steps;
  }

  Scheduler scheduler;
  std::deque<Client> clients;
};

Model with_pages(std::size_t pages, CpuRecipe recipe = {}) {
  recipe.kv_budget = pages * cpu_model(recipe).info().fork_bytes;
  return cpu_model(recipe);
}

std::vector<Candidate> alone(const Model& model, const GenerateRequest& request) {
  return model.session().stream(request.prompt, request.decode).finish().candidates;
}

TEST(Fairness, AShortRequestDoesNotWaitForEndlessOnes) {
  for (const std::size_t others : {16, 48}) {
    Loop loop(scripted(babble_letters(), {.parts = {.context = endless}}).model);
    for (std::size_t i = 0; i < others; ++i) loop.add(request_of({static_cast<Token>(i)}, endless));
    loop.run(5);
    EXPECT_EQ(loop.scheduler.stats().running, 16);
    EXPECT_EQ(loop.scheduler.stats().waiting, others - 16);
    EXPECT_LE(loop.steps_to_finish(loop.add(request_of({'a', 'b'}, 1))), 2 * others + 4);
    for (const Client& client : loop.clients) EXPECT_FALSE(client.tokens.empty());
  }
}

TEST(Fairness, PromptsShareSixtyFourTokensBetweenTheStepsOfADecode) {
  std::vector<std::size_t> prompt_tokens;
  const auto count = [&](std::span<const dunnock::Run> batch) {
    std::size_t& tokens = prompt_tokens.emplace_back(0);
    for (const dunnock::Run& run : batch) tokens += run.queries.empty() ? run.tokens.size() : 0;
  };
  Loop loop(scripted(babble_letters(), {.executor = {.before_forward = count}}).model, {.parallel = 17});
  const Client& decoding = loop.add(request_of({1}, endless));
  for (std::size_t i = 0; i < 15; ++i) loop.add(request_of(some_tokens(2000, i), 1));
  loop.run(41);
  EXPECT_EQ(prompt_tokens, std::vector<std::size_t>(41, 64));
  EXPECT_EQ(decoding.tokens.size(), 40);
  EXPECT_LE(loop.steps_to_finish(loop.add(request_of(some_tokens(10, 99), 1))), 3) << "a short prompt goes first";
}

TEST(Fairness, ASlowReaderHoldsUpNobodyAndLosesNothing) {
  const Model model = with_pages(2);
  Loop loop(model);
  const GenerateRequest long_one = request_of(some_tokens(70), 40);
  Client& slow = loop.add(long_one);
  loop.run(10);
  slow.reading = false;
  EXPECT_FALSE(loop.step()) << "there is nothing to do";

  EXPECT_LE(loop.steps_to_finish(loop.add(request_of({1, 2}, 1))), 40);
  EXPECT_EQ(loop.scheduler.stats().restarts, 1);
  slow.reading = true;
  loop.steps_to_finish(slow);
  EXPECT_EQ(slow.tokens, alone(cpu_model(), long_one)[0].tokens);
}

TEST(Fairness, RequestsThatDoNotFitTogetherAllGetOnAtABoundedCost) {
  const Model model = with_pages(6);
  Loop loop(model);
  for (std::size_t i = 0; i < 5; ++i) loop.add(request_of(some_tokens(130, i), 120));
  loop.run(300);
  for (const Client& client : loop.clients) EXPECT_FALSE(client.tokens.empty());
  for (const Client& client : loop.clients) EXPECT_LT(loop.steps_to_finish(client), 1000);
  EXPECT_GT(loop.scheduler.stats().restarts, 0);
  EXPECT_LT(loop.scheduler.stats().computed_tokens, 4 * 5 * 250);
}

TEST(Fairness, SpeculatesOnlyInStepsThatARequestHasToItself) {
  std::size_t drafts_alone = 0;
  const auto count = [&](std::span<const dunnock::Run> batch) {
    for (const dunnock::Run& run : batch) {
      if (run.queries.size() < 2) continue;
      EXPECT_EQ(batch.size(), 1);
      ++drafts_alone;
    }
  };
  const Script repeats = [](std::span<const Token> history, std::span<float> logits) {
    logits['a' + history.size() % 3] = 50;
  };
  Loop loop(scripted(repeats, {.executor = {.before_forward = count}}).model);
  loop.add(request_of({'a'}, endless));
  const Client& brief = loop.add(request_of({'a'}, 20));
  loop.steps_to_finish(brief);
  EXPECT_EQ(drafts_alone, 0);
  loop.run(10);
  EXPECT_GT(drafts_alone, 0);
}

TEST(Fairness, ARequestThatFailsDoesNotFailItsBatch) {
  const auto refuse_poison = [](std::span<const dunnock::Run> batch) {
    for (const dunnock::Run& run : batch) {
      if (run.tokens[0] == '!') throw Error(ErrorKind::io, "poison");
    }
  };
  Loop loop(scripted(babble_letters(), {.executor = {.before_forward = refuse_poison}}).model);
  const Client& healthy = loop.add(request_of({'a'}, 3));
  GenerateStream poisoned = loop.scheduler.submit(request_of({'!'}, 3));
  EXPECT_FALSE(poisoned.poll());
  loop.steps_to_finish(healthy);
  EXPECT_EQ(healthy.tokens.size(), 3);
  EXPECT_ERROR(poisoned.poll(), io, "poison");
}

TEST(Fairness, ALongPromptGetsOnBesideAFloodOfShortOnes) {
  Loop loop(scripted(babble_letters()).model, {.cache_entries = 0});
  loop.add(request_of({1}, endless));
  const Client& long_one = loop.add(request_of(some_tokens(100), 1));
  loop.step();
  for (std::size_t step = 0; step < 200 && !long_one.stream.done(); ++step) {
    // Together they take all the prompt tokens of a step.
    for (std::size_t i = 0; i < 4; ++i) loop.add(request_of(some_tokens(17, i), 0));
    loop.step();
  }
  EXPECT_TRUE(long_one.stream.done());
}

TEST(Eviction, AStepIsTriedAgainIfTheMemoryWasFreedWhileItFailed) {
  std::optional<GenerateStream> holder;
  const auto leave_too_late = [&](std::span<const dunnock::Run> batch) {
    if (!holder || batch[0].tokens[0] != '!') return;
    holder.reset();  // As its reader on another thread might.
    throw Error(ErrorKind::out_of_memory, "the budget is spent");
  };
  Scheduler scheduler(scripted(babble_letters(), {.executor = {.before_forward = leave_too_late}}).model);
  holder.emplace(scheduler.submit(request_of({'a'}, 10)));
  ASSERT_TRUE(holder->next());
  EXPECT_EQ(scheduler.generate(request_of({'!'}, 3)).result.candidates[0].tokens.size(), 3);
  EXPECT_FALSE(holder);
}

TEST(Eviction, ARequestFromASamplerFailsIfItsCallerHoldsTheMemory) {
  Scheduler scheduler(with_pages(2));
  GenerateRequest outer = request_of(some_tokens(70), 1);
  outer.decode.sampler = sampler_from([&](std::span<float>, const Draw&) {
    GenerateStream inner = scheduler.submit(request_of({1, 2}, 1));
    const auto read = [&] {
      for (std::size_t step = 0; step < 200 && !inner.poll(); ++step) scheduler.step();
    };
    EXPECT_ERROR(read(), out_of_memory, "");
    return Token{1};
  });
  EXPECT_EQ(scheduler.generate(outer).result.candidates[0].tokens, Tokens{1});
}

TEST(Eviction, ARequestThatIsStuckInACallbackHoldsUpNobodyWhoCanTakeTurns) {
  Loop loop(with_pages(4), {.cache_entries = 0});
  const Client& first = loop.add(request_of(some_tokens(60, 1), 20));
  const Client& second = loop.add(request_of(some_tokens(60, 2), 20));
  GenerateRequest stuck = request_of(some_tokens(10, 3), 1);
  stuck.on_prompt = [&](auto) {
    EXPECT_LT(loop.steps_to_finish(first), 200);
    EXPECT_LT(loop.steps_to_finish(second), 200);
  };
  loop.scheduler.generate(stuck);
}

TEST(Scheduler, AFinishedStreamMayOutliveIt) {
  const Model model = scripted(babble_letters()).model;
  auto scheduler = std::make_unique<Scheduler>(model);
  GenerateStream stream = scheduler->submit(request_of({'a'}, 3));
  while (stream.next()) continue;
  scheduler.reset();
  EXPECT_EQ(stream.finish().result.candidates[0].tokens.size(), 3);
}

/// Candidates, scored prompts and targets, with readers that pause at random, in too little memory.
void expect_same_bits_under_eviction(const CpuRecipe& recipe, std::size_t pages) {
  const Model roomy = cpu_model(recipe);
  const Model model = with_pages(pages, recipe);
  Scheduler reference(roomy, {.cache_entries = 0});
  Loop loop(model, {.parallel = 4, .shared_chunk = 24});
  std::mt19937 random(5);

  std::vector<GenerateRequest> requests;
  std::deque<std::vector<PromptScore>> echoes;
  std::vector<ScoreRequest> scorings;
  std::vector<ScoreStream> scores;
  const auto echo_into = [&](GenerateRequest request) {
    request.on_prompt = [&echo = echoes.emplace_back()](auto given) { echo.assign(given.begin(), given.end()); };
    return request;
  };
  for (std::size_t i = 0; i < 8; ++i) {
    GenerateRequest& request = requests.emplace_back(request_of(some_tokens(40 + random() % 50, i), 36));
    request.decode.candidates = 1 + i % 2;
    request.decode.frequency_penalty = 0.3F;
    if (i % 3 == 0) request.score_prompt = 1;
    loop.add(echo_into(request));
    if (i % 2 == 1) continue;
    scorings.push_back({some_tokens(50, 20 + i), {some_tokens(70, i), Tokens{1}, some_tokens(9, i)}});
    scores.push_back(loop.scheduler.submit_score(scorings.back()));
  }
  for (std::size_t step = 0; step < 400; ++step) {
    for (Client& client : loop.clients) client.reading ^= random() % 30 == 0;
    for (ScoreStream& stream : scores) {
      if (step / 40 % 2 == 0) stream.poll();
    }
    loop.step();
  }

  for (std::size_t i = 0; i < requests.size(); ++i) {
    EXPECT_EQ(loop.clients[i].stream.finish().result.candidates,
              reference.generate(echo_into(requests[i])).result.candidates);
    EXPECT_EQ(echoes[i], echoes.back());
  }
  for (std::size_t i = 0; i < scores.size(); ++i) {
    EXPECT_EQ(scores[i].finish().result, reference.submit_score(scorings[i]).finish().result);
  }
  EXPECT_GT(loop.scheduler.stats().restarts, 4);
}

TEST(Eviction, ChangesNoBit) { expect_same_bits_under_eviction({}, 5); }

TEST(Eviction, ChangesNoBitOfARecurrentModel) { expect_same_bits_under_eviction({.window = 20, .hybrid = true}, 8); }

TEST(Eviction, ChangesNoBitOfAMixtureOfExperts) { expect_same_bits_under_eviction({.experts = true}, 8); }

TEST(LongAnswers, DrawFromRunningCountsWithTheSameResult) {
  const auto check = [](std::span<const dunnock::Run> batch) {
    for (const Query& query : batch[0].queries) {
      if (!query.draw) continue;
      ASSERT_NE(query.draw->summary, nullptr);
      EXPECT_LE(query.draw->summary->counts.size(), 9) << "one for each distinct token, however long the answer";
      EXPECT_LE(query.draw->summary->guesses.size(), 15);
    }
  };
  const Model model = scripted(babble_letters(), {.executor = {.before_forward = check}}).model;
  DecodeOptions options = {.max_tokens = 600,
                           .seed = 1,
                           .repetition_penalty = 1.1F,
                           .presence_penalty = 0.2F,
                           .frequency_penalty = 0.01F,
                           .no_repeat_ngram = 6};
  const Generation counted = model.generate(">abcabc", options);
  options.sampler = imitating_sampler();  // It goes through the whole history at each token.
  EXPECT_EQ(counted.candidates, model.generate(">abcabc", options).candidates);
}

}  // namespace
}  // namespace dunnock::test
