#include <algorithm>
#include <numeric>
#include <random>

#include "dunnock/scheduler.h"
#include "tasks/driver.h"
#include "tasks/ngram_index.h"

namespace dunnock::test {
namespace {

const Tokens cycle = {'a', 'b', 'c', 'd', 'e', 'f', 'g'};
const Tokens two_cycles = joined(cycle, cycle);

/// Favours the letter that goes on with `cycle`, by `bonus` over logits from 0 to 3 that hash the whole history.
Script cycling(float bonus, std::uint64_t seed = 0) {
  return [bonus, letters = babble_letters(seed)](std::span<const Token> history, std::span<float> logits) {
    letters(history, logits);
    logits[cycle[history.size() % cycle.size()]] += bonus;
    logits[end_token] = 0;
  };
}

DecodeOptions plain(DecodeOptions options) {
  options.speculate = Speculation::off;
  options.draft = nullptr;
  return options;
}

/// Speculates, and expects all that a caller can see to equal plain decoding.
Driven speculate(const Scripted& model, const Tokens& prompt, DecodeOptions options, const Driving& driving = {}) {
  options.seed = options.seed.value_or(1);
  const Driven expected = drive(model, prompt, plain(options));
  Driven driven = drive(model, prompt, options, driving);
  EXPECT_EQ(expected.timing.drafted_tokens, 0U);
  EXPECT_EQ(driven.candidates, expected.candidates);
  EXPECT_EQ(driven.endings, expected.endings);
  const auto by_candidate = [](std::vector<Piece> pieces) {
    std::stable_sort(pieces.begin(), pieces.end(), [](auto& a, auto& b) { return a.candidate < b.candidate; });
    return pieces;
  };
  EXPECT_EQ(by_candidate(driven.pieces), by_candidate(expected.pieces));
  EXPECT_EQ(driven.timing.drafted_tokens, std::accumulate(driven.drafts.begin(), driven.drafts.end(), std::size_t{0}));
  return driven;
}

DecodeOptions random_options(std::mt19937& random) {
  const auto sometimes = [&] { return random() % 3 == 0; };
  DecodeOptions options = {.max_tokens = 1 + random() % 40, .candidates = 1 + random() % 3, .seed = random()};
  options.temperature = sometimes() ? static_cast<float>(random() % 4) / 2 : 1;
  if (sometimes()) options.top_k = 3;
  if (sometimes()) options.top_p = 0.97;
  if (sometimes()) options.repetition_penalty = 1.2F;
  if (sometimes()) options.frequency_penalty = 0.4F;
  if (sometimes()) options.no_repeat_ngram = 24;
  if (sometimes()) options.stop = {"gabcdefgab", "hb"};
  if (sometimes()) options.stop_tokens = {{'e', 'f', 'g', 'a', 'b', 'c', 'd', 'e', 'f'}};
  if (sometimes()) options.constraint = one_of({"abcdefgabcdefg", "abcdefgabxdefgabcde", "abcdhhhhhhhc", "bcdefgab"});
  if (sometimes()) options.sampler = imitating_sampler();
  if (sometimes()) options.top_logprobs = 2;
  return options;
}

TEST(Speculation, NeverChangesTheResult) {
  std::mt19937 random(1);
  const Scripted draft = scripted(cycling(6, 1));
  Timing total;
  for (int round = 0; round < 200; ++round) {
    SCOPED_TRACE(round);
    const Recipe recipe = {.executor = {.logits_only = round % 5 == 0}, .parts = {.context = 20 + random() % 60}};
    const Driving driving = {.draft = round % 2 == 0 ? &draft : nullptr};
    const Timing timing = speculate(scripted(cycling(6), recipe), two_cycles, random_options(random), driving).timing;
    total.drafted_tokens += timing.drafted_tokens;
    total.accepted_tokens += timing.accepted_tokens;
  }
  EXPECT_GT(total.accepted_tokens, 1000U);
  EXPECT_GT(total.drafted_tokens - total.accepted_tokens, 500U);
}

TEST(Speculation, RollsBackWhatFollowsAnEndingInsideADraft) {
  const std::string text = "abcdefghijklmnopqrstuvwxyz";
  const Tokens prompt = joined(Tokens(text.begin(), text.end()), {'a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i'});
  const Script alphabet = [](std::span<const Token> history, std::span<float> logits) {
    logits[history.back() + 1] = 50;
  };
  std::size_t rolled_back = 0;
  for (std::size_t size = 1; size < 16; ++size) {
    const char last = text[8 + size];
    const auto expect_end = [&](const Recipe& recipe, const DecodeOptions& options, FinishReason reason) {
      const Driven driven = speculate(scripted(alphabet, recipe), prompt, options);
      EXPECT_EQ(driven.first().tokens.size(), size);
      EXPECT_EQ(driven.first().finish_reason, reason);
      EXPECT_LE(driven.drafts.size(), 5U);
      return driven.timing.drafted_tokens - driven.timing.accepted_tokens;
    };
    rolled_back += expect_end({}, {.stop = {{last}}}, FinishReason::stop);
    expect_end({.parts = {.generation = {.end_tokens = {last}}}}, {}, FinishReason::stop);
    EXPECT_EQ(expect_end({}, {.max_tokens = size}, FinishReason::length), 0U) << "no draft passes a limit";
    EXPECT_EQ(expect_end({.parts = {.context = prompt.size() + size}}, {}, FinishReason::context), 0U);
  }
  EXPECT_GT(rolled_back, 0U);
}

TEST(Speculation, CanBeCancelledInsideADraft) {
  Session session = scripted(cycling(50)).model.session();
  const Tokens prompt = joined(two_cycles, joined(two_cycles, two_cycles));
  session.prefill(prompt);
  const Generation generation = session.decode({}, [&](const Piece& piece) {
    if (piece.text == "c") session.cancel();
  });
  EXPECT_EQ(generation.text(), "abc");
  EXPECT_GT(generation.timing.drafted_tokens, 2U);
  EXPECT_TRUE(acts_as_fresh(session, joined(prompt, {'a', 'b', 'c'})));
}

void expect_same_bits_on_the_cpu(bool hybrid) {
  const Model model = cpu_model({.window = 20, .quantize = true, .hybrid = hybrid});
  const Model draft = cpu_model({.window = 20, .hybrid = hybrid});
  const std::vector<DecodeOptions> ways = {
      {.temperature = 0.0F},
      {.candidates = 2, .temperature = 0.8F, .repetition_penalty = 1.1F, .draft = &draft},
      {.constraint = one_of({"one long forced text, or", "one long forced text and then another"})},
  };
  for (DecodeOptions options : ways) {
    options.max_tokens = 60;
    // Left alone, this model never repeats itself, and lookup would have nothing to draft.
    if (hybrid && options.temperature == 0.0F) options.logit_bias = {{'a', 100.0F}, {'b', 100.0F}, {'c', 100.0F}};
    Session session = model.session();
    session.prefill(some_tokens(50));
    Session without = session.fork();
    const Streamed streamed = decode_both_ways(session, options);
    EXPECT_GT(streamed.timing.drafted_tokens, 0U);
    EXPECT_EQ(streamed.candidates, decode_both_ways(without, plain(options)).candidates);
    EXPECT_TRUE(acts_as_fresh(session, without.tokens()));
  }
}

TEST(Speculation, GivesTheSameBitsOnTheCpu) { expect_same_bits_on_the_cpu(false); }

TEST(Speculation, GivesTheSameBitsOnAHybridModel) { expect_same_bits_on_the_cpu(true); }

TEST(Speculation, StopsWhereADraftAloneExceedsTheMemory) {
  const auto refuse_drafts = [](std::span<const dunnock::Run> batch) {
    if (batch[0].queries.size() > 1) throw Error(ErrorKind::out_of_memory, "full");
  };
  Session session = scripted(cycling(50), {.executor = {.before_forward = refuse_drafts}}).after("abcdefgabcdefg");
  const Streamed streamed = decode_both_ways(session, {.max_tokens = 10});
  EXPECT_EQ(streamed.text(), "abcdefgabc");
  EXPECT_GT(streamed.timing.drafted_tokens, 0U);

  const Model small = cpu_model({.kv_budget = 30'000});
  EXPECT_ERROR(small.generate("abcabcabc", {.seed = 1, .ignore_stops = true}), out_of_memory, "budget");
}

TEST(Speculation, AFaultInAGuessFailsNothing) {
  const auto refuse_drafts = [](std::span<const dunnock::Run> batch) {
    if (batch[0].queries.size() > 1) throw Error(ErrorKind::bad_output, "not finite");
  };
  const Model model = scripted(cycling(50), {.executor = {.before_forward = refuse_drafts}}).model;
  EXPECT_EQ(model.generate("abcdefgabcdefg", {.max_tokens = 10}).text(), "abcdefgabc");
  EXPECT_EQ(Scheduler(model).generate({two_cycles, {.max_tokens = 10}}).result.text(), "abcdefgabc");
}

TEST(Lookup, FindsTheLongestRepeatAndThenTheLatest) {
  const auto next_after = [](const Tokens& tokens) {
    tasks::NgramIndex index(1);
    index.extend(std::span(tokens).first(tokens.size() - tokens.size() / 3));
    const auto repeat = tasks::find_repeat(index, tokens);
    return repeat ? Tokens{static_cast<Token>(repeat->length), repeat->next} : Tokens{};
  };
  EXPECT_EQ(next_after({}), Tokens{});
  EXPECT_EQ(next_after({1, 2, 3}), Tokens{});
  EXPECT_EQ(next_after({1, 2, 7, 2, 8, 1, 2}), (Tokens{2, 7}));
  EXPECT_EQ(next_after({2, 7, 2, 8, 2}), (Tokens{1, 8}));
  EXPECT_EQ(next_after({5, 5, 5}), (Tokens{2, 5}));
}

TEST(ForcedText, IsDraftedInTheTokenizersPieces) {
  const Scripted model = reciting({"{", "\"name", "\":", "\"wren", "\",", "\"song", "\":", "1", "}"});
  const Driven driven =
      speculate(model, {'>'}, {.constraint = one_of({R"({"name":"wren","song":1})", R"({"name":"wren","song":2})"})});
  EXPECT_EQ(driven.text(), R"({"name":"wren","song":1})");
  EXPECT_GE(driven.timing.accepted_tokens, 5U);
}

TEST(ForcedText, LeavesTheModelFreeToSpellItOtherwise) {
  const Strings letters = {"a", "b", "c", "d", "e", "f"};
  const Scripted model = reciting(letters, {.tokenizer = {.pieces = {"bc", "cd", "ef"}}});
  const Driven driven = speculate(model, {'>'}, {.constraint = one_of({"abcdef"})});
  EXPECT_EQ(driven.first().tokens, joined(model.ids(letters), {end_token}));
  EXPECT_GT(driven.timing.drafted_tokens, driven.timing.accepted_tokens);
}

TEST(DraftModel, DrawsWithTheSameRandomNumbers) {
  const Scripted model = scripted(babble_letters());
  const Scripted twin = scripted(babble_letters());
  const Driven driven = speculate(model, {'>'}, {.max_tokens = 100, .speculate = Speculation::off}, {.draft = &twin});
  EXPECT_EQ(driven.timing.accepted_tokens, driven.timing.drafted_tokens);
  EXPECT_LT(driven.drafts.size(), 20U);
}

TEST(DraftModel, KeepsThePromptFromTurnToTurn) {
  const Scripted draft = scripted(babble_letters());
  Session session = scripted(babble_letters()).after(std::string(1000, '>'));
  for (int turn = 0; turn < 3; ++turn) session.decode({.max_tokens = 5, .draft = &draft.model});
  EXPECT_GE(draft.executor->tokens_computed(), 1000U);
  EXPECT_LT(draft.executor->tokens_computed(), 1100U);
}

TEST(DraftModel, NeedsTheSameVocabulary) {
  Session session = scripted(babble(), {.tokenizer = {.pieces = {"ab"}}}).after();
  const Model smaller = scripted(babble()).model;
  const Model other = scripted(babble(), {.tokenizer = {.pieces = {"cd"}}}).model;
  EXPECT_ERROR(session.decode({.draft = &smaller}), invalid_argument, "has 258 tokens, but the model's has 259");
  EXPECT_ERROR(session.decode({.draft = &other}), invalid_argument, R"("cd" as token 258, but the model's has "ab")");
}

TEST(DraftModel, MayPadItsLogitsRunOutOfContextOrFail) {
  const Scripted model = scripted(babble_letters());
  int calls = 0;
  const auto fail_soon = [&](auto /*batch*/) {
    if (++calls > 5) throw Error(ErrorKind::io, "the device is gone");
  };
  for (const Recipe& recipe : {Recipe{.executor = {.vocabulary_size = 400}}, Recipe{.parts = {.context = 6}},
                               Recipe{.executor = {.before_forward = fail_soon}}}) {
    const Scripted draft = scripted(babble_letters(), recipe);
    const DecodeOptions options = {.constraint = one_of({"abcdefghabcdefgh"}), .speculate = Speculation::off};
    EXPECT_GT(speculate(model, {'>'}, options, {.draft = &draft}).timing.accepted_tokens, 0U);
  }
}

TEST(DraftLength, GrowsWhereGuessesAreRightAndCheap) {
  const auto steps = [](double check_cost) {
    return speculate(scripted(cycling(50)), two_cycles, {.max_tokens = 300}, {.check_cost = check_cost}).drafts.size();
  };
  EXPECT_LT(steps(0.05), 30U);
  EXPECT_GT(steps(1.5), 200U);
}

TEST(DraftLength, CostsLittleWhereGuessesAreWrong) {
  // Eight letters at random repeat all the time, and foretell nothing.
  const Scripted model = scripted(babble_letters());
  const Scripted stranger = scripted(babble(1));
  for (const double check_cost : {0.1, 0.3, 1.0}) {
    for (const Scripted* draft : {static_cast<const Scripted*>(nullptr), &stranger}) {
      const Driven driven = speculate(model, {'>'}, {.max_tokens = 400}, {draft, check_cost});
      const double cost =
          static_cast<double>(driven.drafts.size()) + check_cost * static_cast<double>(driven.timing.drafted_tokens);
      EXPECT_LT(cost, 400 * 1.03) << check_cost;
    }
  }
}

}  // namespace
}  // namespace dunnock::test
