#include <tuple>

#include "dunnock/scheduler.h"
#include "tasks/fixtures.h"

namespace dunnock::test {
namespace {

Tokens start_of(const Tokens& tokens, std::size_t size) {
  return {tokens.begin(), tokens.begin() + static_cast<std::ptrdiff_t>(size)};
}

Served<Generation> ask(Scheduler& scheduler, Tokens prompt, CacheScope scope = {}, std::size_t max_tokens = 0) {
  return scheduler.generate({.prompt = std::move(prompt),
                             .decode = {.max_tokens = max_tokens, .seed = 1, .ignore_stops = true},
                             .cache = std::move(scope)});
}

TEST(CacheScope, APromptAndItsReplyAreReusedWholeOrInBlocks) {
  const Model model = scripted(babble_letters()).model;
  const Tokens prompt = some_tokens(100);
  const auto cached_after = [&](std::size_t held) {
    Scheduler scheduler(model);
    const Tokens whole = joined(prompt, ask(scheduler, prompt, {}, 50).result.candidates[0].tokens);
    return ask(scheduler, joined(start_of(whole, held), {255, 255})).cached_tokens;
  };
  const std::vector<std::pair<std::size_t, std::size_t>> cases = {
      {1, 0}, {63, 0}, {64, 64}, {99, 64}, {100, 100}, {127, 100}, {128, 128}, {149, 128}, {150, 149}};
  for (const auto& [held, cached] : cases) EXPECT_EQ(cached_after(held), cached) << held;
}

TEST(CacheScope, NothingTellsARightGuessFromAWrongOne) {
  const Tokens secret = some_tokens(90);
  const auto seen_by_guesser = [&](const Tokens& guess, const std::string& partition) {
    const Model model = cpu_model();
    Scheduler scheduler(model);
    ask(scheduler, secret, {"theirs", 1}, 3);
    const std::size_t cached = ask(scheduler, guess, {partition, 2}).cached_tokens;
    const SchedulerStats stats = scheduler.stats();
    return std::tuple(cached, stats.computed_tokens, stats.cache_entries, model.kv_bytes());
  };
  for (const std::size_t known : {1, 20, 64, 80}) {
    const Tokens right = start_of(secret, known + 1);
    const Tokens wrong = joined(start_of(secret, known), {255});
    EXPECT_EQ(seen_by_guesser(right, "theirs"), seen_by_guesser(wrong, "theirs"));
    EXPECT_EQ(seen_by_guesser(joined(right, {255}), "theirs"), seen_by_guesser(joined(wrong, {255}), "theirs"));
  }
  EXPECT_EQ(seen_by_guesser(secret, "mine"), seen_by_guesser(some_tokens(90, 1), "mine"));
  EXPECT_NE(seen_by_guesser(secret, "theirs"), seen_by_guesser(some_tokens(90, 1), "theirs"));
}

TEST(CacheScope, APlantedGuessDoesNotShowWhetherAnotherRequestStartedFromIt) {
  const Tokens known = some_tokens(20);
  const auto seen_by_planter = [&](Token secret, std::size_t flood, bool scored) {
    Scheduler scheduler(scripted(babble_letters()).model, {.cache_entries = 4});
    const auto cached = [&](Tokens prompt, bool with_scores) {
      GenerateRequest request = {.prompt = std::move(prompt), .decode = {.max_tokens = 0}};
      if (with_scores) request.score_prompt = 1;
      return scheduler.generate(request).cached_tokens;
    };
    cached(joined(known, {1}), false);
    cached(joined(known, {2}), false);
    cached(joined(known, {secret, 7, 7, 7}), scored);
    // Which entry is dropped first would tell too.
    for (std::size_t i = 0; i < flood; ++i) cached({255, static_cast<Token>(i)}, false);
    return cached(joined(known, {1, 255, 255}), scored);
  };
  for (const bool scored : {false, true}) {
    for (std::size_t flood = 0; flood < 5; ++flood) {
      EXPECT_EQ(seen_by_planter(1, flood, scored), seen_by_planter(3, flood, scored)) << flood;
    }
  }
}

TEST(CacheScope, AGroupSharesToTheTokenButOnlyWhatItSent) {
  Scheduler scheduler(scripted(babble_letters()).model);
  const Tokens text = some_tokens(50);
  ask(scheduler, start_of(text, 20), {"", 1});
  EXPECT_EQ(ask(scheduler, joined(start_of(text, 15), {255}), {"", 1}).cached_tokens, 15);
  EXPECT_EQ(ask(scheduler, text, {"", 2}).cached_tokens, 19);
  EXPECT_EQ(ask(scheduler, joined(start_of(text, 40), {255}), {"", 1}).cached_tokens, 19);
  EXPECT_EQ(ask(scheduler, joined(start_of(text, 15), {254}), {"other", 1}).cached_tokens, 0);
}

TEST(CacheScope, AnEarlierTurnIsStillWholeBesideALaterOne) {
  Scheduler scheduler(scripted(babble_letters()).model);
  std::vector<Tokens> turns = {{}};
  for (std::size_t turn = 0; turn < 10; ++turn) {
    const Tokens prompt = joined(turns.back(), some_tokens(7, turn));
    const Served<Generation> served = ask(scheduler, prompt, {}, 5);
    EXPECT_EQ(served.cached_tokens, std::max<std::size_t>(turns.back().size(), 1) - 1);
    turns.push_back(joined(prompt, served.result.candidates[0].tokens));
  }
  EXPECT_EQ(scheduler.stats().cache_entries, 10);
  EXPECT_EQ(ask(scheduler, joined(turns[3], {255})).cached_tokens, turns[3].size() - 1);
}

}  // namespace
}  // namespace dunnock::test
