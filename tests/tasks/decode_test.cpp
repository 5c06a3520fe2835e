#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>
#include <thread>
#include <utility>

#include "tasks/fixtures.h"

namespace dunnock::test {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
const std::string replacement = "\xEF\xBF\xBD";

/// The executor's own sampling, and a caller's.
std::vector<std::shared_ptr<Sampler>> both_paths() { return {nullptr, imitating_sampler()}; }

TEST(Candidates, ShareThePromptAndAdvanceInOneBatch) {
  std::vector<std::size_t> batch_sizes;
  const auto record = [&](auto batch) { batch_sizes.push_back(batch.size()); };
  const Scripted model = scripted(babble_letters(), {.executor = {.before_forward = record}});
  Session session = model.after("12345");
  batch_sizes.clear();
  const auto candidates =
      session.decode({.candidates = 5, .seed = 1, .stop = {"a"}, .speculate = Speculation::off}).candidates;

  std::vector<std::size_t> expected = {1};
  for (std::size_t step = 1; step < batch_sizes.size(); ++step) {
    expected.push_back(std::count_if(candidates.begin(), candidates.end(),
                                     [&](const Candidate& candidate) { return candidate.tokens.size() > step; }));
  }
  EXPECT_EQ(batch_sizes, expected);
  EXPECT_GT(std::set(expected.begin(), expected.end()).size(), 2U) << "they should end at different steps";
  EXPECT_EQ(model.executor->tokens_computed(), std::accumulate(expected.begin(), expected.end(), std::size_t{4}));
}

TEST(Candidates, StoreThePromptOnce) {
  const Model model = cpu_model();
  const auto peak_bytes = [&](std::size_t candidates) {
    Session session = model.session();
    session.prefill(some_tokens(1000));
    std::size_t peak = 0;
    session.decode({.max_tokens = 32, .candidates = candidates, .seed = 1, .ignore_stops = true},
                   [&](const Piece&) { peak = std::max(peak, model.kv_bytes()); });
    return peak;
  };
  EXPECT_LT(peak_bytes(8), 2 * peak_bytes(1));
}

TEST(Candidates, DoNotDependOnHowManyThereAre) {
  const Scripted model = scripted(babble_letters());
  const auto candidates = [&](std::size_t count) {
    return decode_both_ways(model, {.max_tokens = 12, .candidates = count, .stop = {"ab"}}).candidates;
  };
  const std::vector<Candidate> four = candidates(4);
  for (std::size_t count = 1; count < 4; ++count) {
    EXPECT_EQ(candidates(count), std::vector(four.begin(), four.begin() + count));
    EXPECT_NE(four[count].text, four[0].text);
  }
}

TEST(Candidates, TheSessionGoesOnFromTheOneChosen) {
  Session session = scripted(babble_letters()).after(">");
  EXPECT_ERROR(session.choose(0), invalid_argument, "no candidate 0");
  const auto candidates = session.decode({.max_tokens = 9, .candidates = 3, .stop = {"a"}}).candidates;
  EXPECT_TRUE(acts_as_fresh(session, joined({'>'}, candidates[0].tokens)));
  for (const std::size_t chosen : {2, 0, 1}) {
    session.choose(chosen);
    EXPECT_TRUE(acts_as_fresh(session, joined({'>'}, candidates[chosen].tokens)));
  }
  EXPECT_ERROR(session.choose(3), invalid_argument, "no candidate 3");
  session.prefill("x");
  EXPECT_ERROR(session.choose(0), invalid_argument, "no candidate 0");
}

TEST(Decode, RefusesWhatMakesNoSense) {
  const Scripted model = scripted(babble());
  EXPECT_ERROR(model.model.session().decode(), invalid_argument, "the session is empty");
  Session session = model.after(">");
  EXPECT_ERROR(session.decode({.candidates = 0}), invalid_argument, "candidates");
  EXPECT_ERROR(session.decode({.candidates = 1025}), invalid_argument, "from 1 to 1024");
  EXPECT_ERROR(session.decode({.stop = {"a", ""}}), invalid_argument, "a stop string is empty");
  EXPECT_ERROR(session.decode({.stop_tokens = {{}}}), invalid_argument, "a stop sequence is empty");
  EXPECT_ERROR(session.decode({.stop_tokens = {{999}}}), invalid_argument, "999");
  EXPECT_ERROR(session.decode({.max_tokens = 0, .top_k = -1}), invalid_argument, "top_k");
  EXPECT_ERROR(session.decode({.top_p = 0.0}), invalid_argument, "top_p");
  EXPECT_EQ(model.executor->forward_calls(), 0U);
}

TEST(Pieces, CarryTheirTokensAndTheLastItsReason) {
  const Scripted model = reciting({"Hello", "<x>", " world"}, {.tokenizer = {.control = {"<x>"}}});
  const Streamed streamed = decode_both_ways(model);
  ASSERT_EQ(streamed.texts(), (Strings{"Hello", " world", ""}));
  EXPECT_EQ(streamed.pieces[1].tokens, model.ids({"<x>", " world"}));
  EXPECT_EQ(streamed.pieces[1].logprobs.size(), 2U);
  EXPECT_EQ(streamed.pieces[2].tokens, Tokens{end_token});
  EXPECT_EQ(streamed.pieces[2].finish_reason, FinishReason::stop);
}

TEST(Pieces, WaitForTheRestOfACharacter) {
  const Streamed streamed = decode_both_ways(reciting({"\xE8\xAA", "\x9E"}), {.max_tokens = 2});
  EXPECT_EQ(streamed.texts(), Strings{"語"});
}

TEST(Pieces, ShowACutCharacterAsOneReplacement) {
  const Streamed streamed = decode_both_ways(reciting({"\xF0", "\x9F", "\x90\xA6"}), {.max_tokens = 2});
  EXPECT_EQ(streamed.texts(), Strings{replacement});
}

TEST(Pieces, ReplaceBytesThatCanFormNoCharacter) {
  const Streamed streamed = decode_both_ways(reciting({"a\xFF", "\xE8", "b"}));
  EXPECT_EQ(streamed.texts(), (Strings{"a" + replacement, replacement + "b", ""}));
}

TEST(Pieces, KeepAContinuationsLeadingSpace) {
  EXPECT_EQ(decode_both_ways(reciting({" Paris"}, {.tokenizer = {.prefix_space = true}})).text(), " Paris");
}

TEST(Stops, MatchInsideAToken) {
  const Scripted model = reciting({"Ready", "!\n", "Go"});
  const Streamed streamed = decode_both_ways(model, {.stop = {"\n"}});
  EXPECT_EQ(streamed.texts(), (Strings{"Ready", "!"}));
  EXPECT_EQ(streamed.first().tokens, model.ids({"Ready", "!\n"}));
  EXPECT_EQ(streamed.first().finish_reason, FinishReason::stop);
}

TEST(Stops, MatchAcrossTokens) {
  const Streamed streamed = decode_both_ways(reciting({"red", " gre", "en bl", "ue"}), {.stop = {"green blue"}});
  EXPECT_EQ(streamed.texts(), (Strings{"red", " ", ""}));
}

TEST(Stops, TheFirstToEndWinsAndThenTheLongest) {
  for (const Strings& cut : {Strings{"xabcd"}, Strings{"xa", "bcd"}, Strings{"x", "a", "b", "c", "d"}}) {
    EXPECT_EQ(decode_both_ways(reciting(cut), {.stop = {"abcd", "bc"}}).text(), "xa");
    EXPECT_EQ(decode_both_ways(reciting(cut), {.stop = {"c", "abc", "bc"}}).text(), "x");
  }
}

TEST(Stops, TheLastPieceNamesTheStringThatMatched) {
  const Scripted model = reciting({"xa", "bcd", "e"});
  EXPECT_EQ(decode_both_ways(model, {.stop = {"abcd", "c", "bc"}}).pieces.back().stop, "bc");
  EXPECT_EQ(decode_both_ways(model, {.stop = {"ef"}}).pieces.back().stop, "");
}

TEST(Stops, MayStartInsideAFailedMatch) {
  EXPECT_EQ(decode_both_ways(reciting({"a", "a", "a", "b", "c"}), {.stop = {"aab"}}).text(), "a");
  EXPECT_EQ(decode_both_ways(reciting({"\7", "\7", "\t", "x"}), {.stop_tokens = {{7, 9}}}).text(), "\7");
  EXPECT_EQ(decode_both_ways(reciting({"\7", "\t", "x"}), {.stop_tokens = {{7, 8}, {9}}}).text(), "\7");
}

TEST(Stops, AreNotLookedForInThePrompt) {
  Session session = reciting({"b", "c"}).after("a");
  EXPECT_EQ(decode_both_ways(session, {.stop = {"ab"}, .stop_tokens = {{'a', 'b'}}}).text(), "bc");
}

TEST(Stops, IncludeTheModelsEndTokensAndSpelledControlTokens) {
  const Scripted ending = reciting({"a", "b", "c"}, {.parts = {.generation = {.end_tokens = {'b'}}}});
  EXPECT_EQ(ending.model.end_tokens(), (Tokens{end_token, 'b'}));
  EXPECT_EQ(decode_both_ways(ending).text(), "a");
  const Scripted marking = reciting({"a", "<x>", "c"}, {.tokenizer = {.control = {"<x>"}}});
  EXPECT_EQ(decode_both_ways(marking, {.stop = {"<x>"}}).text(), "a");
}

TEST(Stops, AreIgnoredInBenchmarkMode) {
  const Streamed streamed = decode_both_ways(reciting({"a"}), {.max_tokens = 4, .stop = {"a"}, .ignore_stops = true});
  EXPECT_EQ(streamed.first().tokens, (Tokens{'a', end_token, 'a', end_token}));
  EXPECT_EQ(streamed.first().finish_reason, FinishReason::length);
}

TEST(HeldText, IsNoMoreThanNeededAndComesWhenTheMatchFails) {
  const Streamed streamed = decode_both_ways(reciting({"one tw", "o t", "wo", "!"}), {.stop = {"two three"}});
  EXPECT_EQ(streamed.texts(), (Strings{"one ", "two ", "two!", ""}));
}

TEST(HeldText, ComesAtEveryKindOfEnding) {
  const Scripted model = reciting({"one", " two"});
  const auto ending = [&](std::size_t context, std::size_t max_tokens) {
    Session session = model.model.session({.context = context});
    session.prefill(">");
    const Streamed streamed = decode_both_ways(session, {.max_tokens = max_tokens, .stop = {"two three"}});
    EXPECT_EQ(streamed.text(), "one two");
    return streamed.first().finish_reason;
  };
  EXPECT_EQ(ending(9, 9), FinishReason::stop);
  EXPECT_EQ(ending(9, 2), FinishReason::length);
  EXPECT_EQ(ending(3, 9), FinishReason::context);

  Session session = model.after();
  const auto cancel_at_space = [&](const Piece& piece) {
    if (piece.text == " ") session.cancel();
  };
  const Candidate cancelled = session.decode({.stop = {"two three"}}, cancel_at_space).candidates[0];
  EXPECT_EQ(cancelled.text, "one two");
  EXPECT_EQ(cancelled.finish_reason, FinishReason::cancelled);
}

TEST(Limits, AreExact) {
  const Scripted model = scripted(babble_letters(), {.parts = {.context = 6}});
  for (std::size_t limit = 0; limit < 8; ++limit) {
    for (const Candidate& candidate : decode_both_ways(model, {.max_tokens = limit, .candidates = 2}).candidates) {
      EXPECT_EQ(candidate.tokens.size(), std::min<std::size_t>(limit, 5));
      EXPECT_EQ(candidate.finish_reason, limit <= 5 ? FinishReason::length : FinishReason::context);
    }
  }
}

TEST(Limits, AFullSessionGivesNothingUntilItIsRewound) {
  Session session = scripted(babble_letters(), {.parts = {.context = 4}}).after(">");
  session.decode();
  EXPECT_EQ(decode_both_ways(session).first(), Candidate{.finish_reason = FinishReason::context});
  session.rewind(1);
  EXPECT_TRUE(acts_as_fresh(session, {'>'}));
}

TEST(Endings, LeaveASessionThatGoesOn) {
  const Scripted model = scripted(babble_letters(), {.parts = {.generation = {.end_tokens = {'h'}}}});
  for (const DecodeOptions& options :
       {DecodeOptions{}, DecodeOptions{.max_tokens = 1}, DecodeOptions{.stop = {"a", "b", "c"}}}) {
    Session session = model.after();
    Tokens tokens = joined({'>'}, decode_both_ways(session, options).first().tokens);
    EXPECT_TRUE(acts_as_fresh(session, tokens));
    session.prefill("xy");
    EXPECT_TRUE(acts_as_fresh(session, joined(tokens, {'x', 'y'})));
  }
}

TEST(Cancelling, FromTheCallbackReturnsWhatThereIs) {
  const Scripted model = scripted(babble_letters());
  Session session = model.after();
  std::size_t pieces = 0;
  std::size_t calls_when_cancelled = 0;
  const Generation generation = session.decode({.candidates = 2, .seed = 1}, [&](const Piece&) {
    if (++pieces != 5) return;
    session.cancel();
    calls_when_cancelled = model.executor->forward_calls();
  });
  EXPECT_EQ(model.executor->forward_calls(), calls_when_cancelled);
  EXPECT_EQ(generation.candidates[0].text.size() + generation.candidates[1].text.size(), 5U);
  for (const Candidate& candidate : generation.candidates) EXPECT_EQ(candidate.finish_reason, FinishReason::cancelled);
  EXPECT_TRUE(acts_as_fresh(session, joined({'>'}, generation.candidates[0].tokens)));
  EXPECT_EQ(session.decode({.max_tokens = 3}).text().size(), 3U) << "a later call is not affected";
}

TEST(Cancelling, FromAnotherThreadTakesEffectWithinTheStep) {
  Session* running = nullptr;
  int steps = 0;
  const auto cancel_in_third_step = [&](auto /*batch*/) {
    if (running != nullptr && ++steps == 3) std::thread([&] { running->cancel(); }).join();
  };
  Session session = scripted(babble_letters(), {.executor = {.before_forward = cancel_in_third_step}}).after();
  running = &session;
  const Candidate candidate = session.decode({.speculate = Speculation::off}).candidates[0];
  EXPECT_EQ(steps, 3);
  EXPECT_EQ(candidate.tokens.size(), 2U);
  EXPECT_EQ(candidate.finish_reason, FinishReason::cancelled);
  EXPECT_TRUE(acts_as_fresh(session, joined({'>'}, candidate.tokens)));
}

TEST(Cancelling, ByAFlagThatIsSetAlreadyDoesNoWork) {
  const Scripted model = scripted(babble());
  const std::atomic<bool> set = true;
  EXPECT_EQ(decode_both_ways(model, {.cancel = &set}).first(), Candidate{.finish_reason = FinishReason::cancelled});
  EXPECT_EQ(model.executor->forward_calls(), 0U);
}

TEST(Sampling, InsideTheExecutorCopiesNoLogitsOut) {
  std::size_t draws = 0;
  const auto check = [&](std::span<const dunnock::Run> batch) {
    for (const Query& query : batch[0].queries) {
      EXPECT_FALSE(query.logits);
      draws += query.draw ? 1 : 0;
    }
  };
  scripted(babble_letters(), {.executor = {.before_forward = check}}).after().decode({.max_tokens = 2});
  EXPECT_EQ(draws, 2U);
}

TEST(Sampling, GivesTheSameCandidatesOnEveryPath) {
  for (const bool half : {false, true}) {
    for (const auto& constraint : {one_of({"abc", "abd", "bad", "cafe"}), std::shared_ptr<const Constraint>()}) {
      DecodeOptions options = {
          .max_tokens = 8, .candidates = 3, .presence_penalty = 1.0F, .constraint = constraint, .top_logprobs = 2};
      const Scripted sampling = scripted(babble_letters(), {.executor = {.half_logits = half}});
      const Scripted plain = scripted(babble_letters(), {.executor = {.half_logits = half, .logits_only = true}});
      const std::vector<Candidate> expected = decode_both_ways(sampling, options).candidates;
      EXPECT_EQ(decode_both_ways(plain, options).candidates, expected);
      options.sampler = imitating_sampler();
      EXPECT_EQ(decode_both_ways(sampling, options).candidates, expected);
      EXPECT_EQ(decode_both_ways(plain, options).candidates, expected);
    }
  }
}

TEST(Sampling, ACallersSamplerIsToldWhereItIs) {
  Session session = scripted(babble()).after("12");
  std::vector<Tokens> histories(2, {'1', '2'});
  const auto sampler = sampler_from([&](std::span<float> logits, const Draw& draw) {
    Tokens& history = histories.at(draw.candidate);
    EXPECT_EQ(logits.size(), 258U);
    EXPECT_EQ(Tokens(draw.history.begin(), draw.history.end()), history);
    EXPECT_EQ(draw.position, history.size());
    EXPECT_EQ(draw.prompt_size, 2U);
    EXPECT_EQ(draw.seed, 9U);
    return history.emplace_back(static_cast<Token>('x' + draw.candidate));
  });
  const Generation generation = session.decode({.max_tokens = 20, .candidates = 2, .seed = 9, .sampler = sampler});
  EXPECT_EQ(generation.candidates[1].text, std::string(20, 'y'));
  EXPECT_EQ(histories[1].size(), 22U);
}

TEST(Sampling, RefusesTokensThatCannotBe) {
  Session session = scripted(babble()).after();
  const auto always = [](Token token) { return sampler_from([token](auto, auto&) { return token; }); };
  EXPECT_ERROR(session.decode({.sampler = always(258)}), bad_output, "the sampler gave the token 258");
  EXPECT_ERROR(session.decode({.constraint = one_of({"a"}), .sampler = always('b')}), bad_output, "forbids");

  Session unanswered = stub_model(4, [](Query&) {}).session();
  unanswered.prefill({1});
  EXPECT_ERROR(unanswered.decode(), bad_output, "the executor gave the token -1");
}

TEST(Sampling, RefusesLogitsThatAreNoNumbersOrAllBanned) {
  const auto session_with = [](float first, float others) {
    const Script script = [=](auto /*history*/, std::span<float> logits) {
      std::fill(logits.begin(), logits.end(), others);
      logits[0] = first;
    };
    return scripted(script).after();
  };
  for (const auto& sampler : both_paths()) {
    EXPECT_ERROR(session_with(std::nanf(""), 0).decode({.sampler = sampler}), bad_output, "token 0");
    EXPECT_ERROR(session_with(infinity, 0).decode({.sampler = sampler}), bad_output, "token 0");
    EXPECT_ERROR(session_with(-infinity, -infinity).decode({.sampler = sampler}), bad_output, "no token is left");
    EXPECT_ERROR(session_with(0, -infinity).decode({.constraint = one_of({"a"}), .sampler = sampler}), bad_output,
                 "no token is left");
  }
}

TEST(Sampling, FollowsTheCallerAndElseTheModelsSettings) {
  const auto drawn = [](const SamplingOptions& of_model, DecodeOptions options) {
    const Recipe recipe = {.parts = {.generation = {.sampling = of_model}}};
    options.max_tokens = std::min<std::size_t>(options.max_tokens, 100);
    const Tokens tokens =
        decode_both_ways(scripted(with_probabilities({.4, .3, .2, .1}), recipe), options).first().tokens;
    return std::set(tokens.begin(), tokens.end());
  };
  using Set = std::set<Token>;
  EXPECT_EQ(drawn({}, {}), (Set{0, 1, 2, 3}));
  EXPECT_EQ(drawn({}, {.temperature = 0.0F}), Set{0});
  EXPECT_EQ(drawn({}, {.top_p = 0.8}), (Set{0, 1, 2}));
  EXPECT_EQ(drawn({}, {.min_p = 0.6}), (Set{0, 1}));
  EXPECT_EQ(drawn({}, {.top_k = 2, .top_p = 0.5}), Set{0}) << "top-p sees what top-k left";
  EXPECT_EQ(drawn({.top_k = 2}, {}), (Set{0, 1}));
  EXPECT_EQ(drawn({.top_k = 2}, {.top_k = 3}), (Set{0, 1, 2}));
  EXPECT_EQ(drawn({.logit_bias = {{0, -99}}}, {.logit_bias = {{1, -99}}}), (Set{2, 3}));

  EXPECT_EQ(drawn({.temperature = 0}, {.max_tokens = 2, .repetition_penalty = 9.0F}), (Set{0, 1}));
  EXPECT_EQ(drawn({.temperature = 0}, {.max_tokens = 3, .presence_penalty = 9.0F}), (Set{0, 1, 2}));
  EXPECT_EQ(drawn({.temperature = 0}, {.max_tokens = 3, .frequency_penalty = 0.2F}), (Set{0, 1}));
  EXPECT_EQ(drawn({.temperature = 0}, {.max_tokens = 4, .no_repeat_ngram = 1}), (Set{0, 1, 2, 3}));
}

TEST(Sampling, DependsOnSeedCandidateAndPositionAlone) {
  const Scripted model = scripted(babble_letters());
  const Generation whole = model.after().decode({.max_tokens = 30});
  Session in_parts = model.after();
  const std::string start = in_parts.decode({.max_tokens = 11, .seed = whole.seed}).text();
  EXPECT_EQ(start + in_parts.decode({.max_tokens = 19, .seed = whole.seed}).text(), whole.text());
  EXPECT_NE(model.after().decode({.max_tokens = 30, .seed = whole.seed + 1}).text(), whole.text());
}

TEST(Constraints, HoldForEachCandidateAndSeeOnlyGeneratedTokens) {
  // This model would rather end at once.
  const Scripted model = reciting({});
  const Strings sentences = {"no", "yes", "maybe"};
  for (const auto& sampler : both_paths()) {
    std::multiset<Token> advanced;
    const auto constraint = one_of(sentences, [&](Token token) { advanced.insert(token); });
    std::multiset<Token> generated;
    std::set<std::string> texts;
    const DecodeOptions options = {.candidates = 24, .seed = 1, .constraint = constraint, .sampler = sampler};
    for (const Candidate& candidate : model.after("yes").decode(options).candidates) {
      texts.insert(candidate.text);
      EXPECT_EQ(candidate.tokens.back(), end_token);
      generated.insert(candidate.tokens.begin(), candidate.tokens.end() - 1);
    }
    EXPECT_EQ(texts, std::set(sentences.begin(), sentences.end()));
    EXPECT_EQ(advanced, generated);
  }
}

TEST(Constraints, AllowAnEndTokenOnlyWhereTheTextIsComplete) {
  // The constraint itself sets the bit of the end token, whose spelling starts its sentence.
  EXPECT_EQ(decode_both_ways(reciting({}), {.constraint = one_of({"</s>"})}).text(), "</s>");
  EXPECT_EQ(decode_both_ways(reciting({"a"}), {.constraint = one_of({"a", "ab"})}).text(), "a");
  EXPECT_EQ(decode_both_ways(reciting({"a", "b"}), {.constraint = one_of({"a", "ab"})}).text(), "ab");
}

TEST(Constraints, EndTheTextOfAModelWithoutEndTokens) {
  // The tokenizer's end token lies past this executor's vocabulary.
  const Model model({.executor = std::make_shared<ScriptedExecutor>(babble(), ScriptedExecutor::Options{200}),
                     .tokenizer = std::make_shared<PieceTokenizer>(PieceTokenizer::Options{})});
  const Candidate candidate = model.generate(">", {.constraint = one_of({"done", "\xFF"})}).candidates[0];
  EXPECT_EQ(candidate.text, "done");
  EXPECT_EQ(candidate.finish_reason, FinishReason::stop);
}

TEST(Logprobs, AreTheModelsOwnWhateverTheFilters) {
  for (const auto& sampler : both_paths()) {
    const DecodeOptions options = {.temperature = 0.3F,
                                   .top_k = 2,
                                   .logit_bias = {{'x', 4}},
                                   .constraint = one_of({"xyz", "abc"}),
                                   .sampler = sampler,
                                   .top_logprobs = 3};
    const Candidate candidate = decode_both_ways(scripted(babble()), options).first();
    ASSERT_EQ(candidate.logprobs.size(), 4U) << "the end token has one too";
    Tokens history = {'>'};
    double sum = 0;
    for (std::size_t i = 0; i < 4; ++i) {
      std::vector<double> exact = exact_logprobs(babble(), history);
      EXPECT_NEAR(candidate.logprobs[i], exact[candidate.tokens[i]], 1e-5);
      sum += exact[candidate.tokens[i]];
      ASSERT_EQ(candidate.top_logprobs[i].size(), 3U);
      for (const TokenLogprob& entry : candidate.top_logprobs[i]) {
        EXPECT_EQ(entry.token, std::max_element(exact.begin(), exact.end()) - exact.begin());
        EXPECT_NEAR(entry.logprob, std::exchange(exact[entry.token], -infinity), 1e-5);
      }
      history.push_back(candidate.tokens[i]);
    }
    EXPECT_NEAR(candidate.score, sum / 4, 1e-5);
  }
}

TEST(Logprobs, OfAGreedyTokenEqualItsTopEntry) {
  const Candidate candidate =
      decode_both_ways(scripted(babble()), {.max_tokens = 1, .temperature = 0.0F, .top_logprobs = 1}).first();
  EXPECT_EQ(candidate.top_logprobs.at(0).at(0), (TokenLogprob{candidate.tokens[0], candidate.logprobs[0]}));
}

TEST(Logprobs, AreNotComputedUnlessWanted) {
  const auto check = [](std::span<const dunnock::Run> batch) {
    for (const Query& query : batch[0].queries) EXPECT_FALSE(query.logprobs);
  };
  const Scripted model = scripted(babble_letters(), {.executor = {.before_forward = check}});
  const Candidate candidate = decode_both_ways(model, {.max_tokens = 3, .logprobs = false}).first();
  EXPECT_EQ(candidate.text, decode_both_ways(scripted(babble_letters()), {.max_tokens = 3}).text());
  EXPECT_TRUE(candidate.logprobs.empty());
  EXPECT_EQ(candidate.score, -infinity);
}

}  // namespace
}  // namespace dunnock::test
