#include <atomic>
#include <chrono>
#include <optional>
#include <random>
#include <stdexcept>
#include <thread>
#include <utility>

#include "dunnock/scheduler.h"
#include "support/files.h"
#include "tasks/fixtures.h"

// Pictures and sound in sessions and in the scheduler.
namespace dunnock::test {
namespace {

using Attachments = std::vector<Attachment>;

const DecodeOptions few_tokens = {.max_tokens = 4, .seed = 1};

/// A scripted model with a tower.
struct Seeing : Scripted {
  std::shared_ptr<ScriptedEncoder> encoder;

  /// The picture, and then the text.
  MediaPrompt about(std::size_t shade, std::string_view text = "?") const {
    return model.tokenize_media(text, Attachments{picture(shade)});
  }

  Session holding(const MediaPrompt& prompt) const {
    Session session = model.session();
    session.prefill(prompt);
    return session;
  }
};

Seeing seeing(ScriptedEncoder::Options options = {}, Recipe recipe = {}) {
  const auto encoder = std::make_shared<ScriptedEncoder>(std::move(options));
  recipe.parts.media_encoder = encoder;
  return {scripted(babble(), std::move(recipe)), encoder};
}

GenerateRequest media_request(const MediaPrompt& prompt, CacheScope cache = {}) {
  return {.prompt = prompt.tokens, .decode = few_tokens, .cache = std::move(cache), .media = prompt.media};
}

Media sound() { return Media::from_samples(std::vector<float>(160), 16000); }

TEST(MediaPrompts, ALayoutGoesWhereItsAttachmentIs) {
  const Seeing model = seeing({.tile_rows = 2}, {.tokenizer = {.add_begin = true}});
  const MediaPrompt prompt = model.model.tokenize_media("ab", Attachments{{picture(1), 1}, {sound(), 1}});
  const Tokens one = model.ids({"<media>", "<row>", "<row>", "<tile>", "<row>", "<row>", "</media>"});
  EXPECT_EQ(prompt.tokens, joined(joined(joined({begin_token, 'a'}, one), one), {'b'}));
  EXPECT_EQ(prompt.media, (std::vector<MediaSpan>{{3, 6, picture(1)}, {10, 6, sound()}}));
  EXPECT_EQ(model.encoder->tiles_encoded(), 0U);

  Session session = model.model.session();
  session.prefill("a");
  session.prefill(picture(1));
  session.prefill("b", Attachments{sound()});
  EXPECT_TRUE(acts_as_fresh(session, prompt.tokens, prompt.media));
}

TEST(MediaPrompts, BracesAfterATextHoldOptionsOrMedia) {
  const Seeing model = seeing();
  Session session = model.model.session();
  session.prefill("a", {});
  session.prefill("<s>", {false});
  session.prefill("<s>", {.control_tokens = false});
  session.prefill("b", {picture(1)});
  session.prefill("cd", {{picture(2), 1}}, {});
  const MediaPrompt whole = model.model.tokenize_media("a<s><s>bcd", Attachments{{picture(1), 7}, {picture(2), 9}},
                                                       {.control_tokens = false});
  EXPECT_TRUE(acts_as_fresh(session, whole.tokens, whole.media));
}

TEST(MediaPrompts, TextThatSpellsAPlaceholderStaysText) {
  const Seeing model = seeing({.tiles = 1, .tile_rows = 1});
  const Tokens layout = model.ids({"<media>", "<row>", "</media>"});
  const auto bytes = [](std::string_view text) { return Tokens(text.begin(), text.end()); };
  const Attachments attached = {{picture(1), 12}};
  EXPECT_EQ(model.model.tokenize_media("<row><image><s>", attached).tokens,
            joined(joined(bytes("<row><image>"), layout), {begin_token}));
  EXPECT_EQ(model.model.tokenize_media("<row><image><s>", attached, {.control_tokens = false}).tokens,
            joined(joined(bytes("<row><image>"), layout), bytes("<s>")));
}

TEST(MediaPrompts, WhatDoesNotFitIsRefused) {
  const Seeing model = seeing({.hears = false}, {.parts = {.context = 20}});
  Session session = model.after();
  EXPECT_ERROR(session.prefill("é", Attachments{{picture(1), 1}}), invalid_argument, "offset 1");
  EXPECT_ERROR(session.prefill("a", Attachments{{picture(1), 2}}), invalid_argument, "offset 2");
  EXPECT_ERROR(session.prefill("a", Attachments{{picture(1), 1}, {picture(1), 0}}), invalid_argument, "offset 0");
  EXPECT_ERROR(session.prefill("", Attachments(65, picture(1))), invalid_argument, "limit of 64");
  EXPECT_ERROR(session.prefill("", Attachments(2, picture(1))), context_overflow, "22 tokens");
  EXPECT_ERROR(session.prefill(sound()), unsupported, "takes no sound: it has no audio tower");
  const Scheduler scheduler(model.model);
  const MediaPrompt good = model.about(1);
  for (const auto& [begin, size] :
       {std::pair<std::size_t, std::size_t>{0, 11}, {1, 9}, {1, 11}, {2, 9}, {1, 0}, {1, SIZE_MAX}, {SIZE_MAX, 2}}) {
    const MediaPrompt bad = {good.tokens, {{begin, size, picture(1)}}};
    EXPECT_ERROR(session.prefill(bad), invalid_argument, "media");
    EXPECT_ERROR(scheduler.check(bad.tokens, bad.media), invalid_argument, "media");
  }
  EXPECT_ERROR(session.prefill(MediaPrompt{good.tokens, {good.media[0], good.media[0]}}), invalid_argument, "order");
  EXPECT_EQ(model.encoder->tiles_encoded(), 0U);
  EXPECT_TRUE(acts_as_fresh(session, {'>'}));
}

TEST(MediaPrompts, AModelWithoutTheTowerSaysSo) {
  const Scripted blind = scripted(babble(), {.parts = {.why_no_media = "its mmproj file is missing"}});
  EXPECT_ERROR(blind.after().prefill(picture(1)), unsupported, "takes no pictures: its mmproj file is missing");
  const MediaPrompt prompt = {{1, 2}, {{0, 2, picture(1)}}};
  EXPECT_ERROR(blind.after().prefill(prompt), unsupported, "takes no pictures");
  EXPECT_ERROR(Scheduler(blind.model).generate(media_request(prompt)), unsupported, "takes no pictures");
  EXPECT_ERROR(Scheduler(blind.model).submit_score({.media = prompt.media}), invalid_argument, "empty");
}

TEST(MediaSessions, TheAnswerDependsOnThePictureAndNotOnTheChunk) {
  for (const MediaAttention attention : {MediaAttention::causal, MediaAttention::bidirectional}) {
    const auto answer = [&](std::size_t shade, std::size_t chunk) {
      const Seeing model = seeing({.attention = attention}, {.parts = {.prefill_chunk = chunk}});
      return model.model.session().stream(model.about(shade, ""), few_tokens).finish().candidates;
    };
    EXPECT_NE(answer(1, 512), answer(2, 512));
    for (const std::size_t chunk : {1, 2, 3, 7}) EXPECT_EQ(answer(1, chunk), answer(1, 512)) << chunk;
  }
}

TEST(MediaSessions, APictureIsEncodedOnce) {
  const Seeing model = seeing({}, {.executor = {.window = 1}});
  Session session = model.holding(model.about(1));
  session.decode({.max_tokens = 5, .candidates = 3});
  Session other = session.fork();
  other.rewind(11);  // Past the window, so all is computed again.
  other.score({"ab"});
  other.prefill(picture(1));
  session.rewind(0);
  session.prefill("at another place", Attachments{{picture(1), 2}});
  EXPECT_EQ(model.encoder->tiles_encoded(), 2U);
}

TEST(MediaSessions, TheCommonPrefixComparesPictures) {
  const Seeing model = seeing();
  const Session session = model.holding(model.about(1, "abc"));
  EXPECT_EQ(session.common_prefix(model.about(1, "abd")), 13U);
  EXPECT_EQ(session.common_prefix(model.about(2, "abc")), 1U);
  EXPECT_EQ(session.common_prefix({session.tokens()}), 1U);
}

TEST(MediaSessions, EncodingIsCancelledOrFailsBetweenTiles) {
  std::function<void()> before_tile;
  const Seeing model = seeing({.tiles = 6, .before_tile = [&] { before_tile(); }});
  Session session = model.after();
  before_tile = [&] { session.cancel(); };
  EXPECT_ERROR(session.prefill(picture(1)), cancelled, "");
  EXPECT_EQ(model.encoder->tiles_encoded(), 1U);
  before_tile = [] { throw std::runtime_error("broken"); };
  EXPECT_THROW(session.prefill(picture(1)), std::runtime_error);
  before_tile = [] {};
  EXPECT_TRUE(acts_as_fresh(session, {'>'}));

  std::size_t reports = 0;
  session.prefill(picture(1), {.progress = [&](auto, auto) { ++reports; }});
  EXPECT_GT(reports, 6U);
}

TEST(MediaSessions, HealingLeavesTheMarkerThatEndsAPicture) {
  // Here that marker is ordinary text, and the start of a longer token.
  const auto encoder = std::make_shared<ScriptedEncoder>(ScriptedEncoder::Options());
  const auto tokenizer = std::make_shared<PieceTokenizer>(
      PieceTokenizer::Options{.pieces = {"</media>", "</media>s"}, .control = {"<media>", "<row>", "<tile>"}});
  const Model model({.executor = std::make_shared<ScriptedExecutor>(
                         babble(), ScriptedExecutor::Options{.vocabulary_size = tokenizer->size()}),
                     .tokenizer = tokenizer,
                     .media_encoder = encoder});
  Session session = model.session();
  session.prefill(picture(1));
  DecodeOptions options = few_tokens;
  options.token_healing = true;
  EXPECT_EQ(session.decode(options).prompt_tokens, 11U);
  EXPECT_EQ(session.media().size(), 1U);
}

TEST(MediaSessions, DraftsChangeNothing) {
  const Seeing model = seeing();
  const Session session = model.holding(model.about(1));
  DecodeOptions options = {.max_tokens = 40, .candidates = 2, .seed = 1, .speculate = Speculation::off};
  const Generation plain = session.fork().decode(options);
  const Scripted draft = scripted(babble(), {.tokenizer = {.control = ScriptedEncoder::control_tokens()}});
  options.draft = &draft.model;
  options.speculate = Speculation::lookup;
  EXPECT_EQ(session.fork().decode(options).candidates, plain.candidates);
}

TEST(MediaSessions, TilesAndBatchesOfSeveralThreadsNeverOverlap) {
  std::atomic<int> inside = 0;
  const auto work = [&] {
    EXPECT_EQ(++inside, 1);
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    --inside;
  };
  const Seeing model =
      seeing({.tiles = 5, .before_tile = work}, {.executor = {.before_forward = [&](auto) { work(); }}});
  const TempDir folder;
  const Seeing older = seeing({.tiles = 5, .revision = "older"});
  older.holding(older.about(1)).save(folder / "saved");
  // Its forks share an encoding that has not begun.
  const Session loaded = model.model.load_session(folder / "saved");
  const auto expected = older.holding(older.about(1)).decode(few_tokens).candidates;
  {
    std::vector<std::jthread> threads;
    for (std::size_t i = 0; i < 3; ++i) {
      threads.emplace_back(
          [&, fork = loaded.fork()]() mutable { EXPECT_EQ(fork.decode(few_tokens).candidates, expected); });
      threads.emplace_back([&, i] { model.holding(model.about(2 + i)).decode(few_tokens); });
    }
  }
  EXPECT_EQ(model.encoder->tiles_encoded(), 4 * 5U);
}

TEST(MediaSessions, ASavedSessionHoldsItsMedia) {
  const Seeing model = seeing();
  const TempDir folder;
  const MediaPrompt prompt = model.model.tokenize_media("ab", Attachments{{picture(1), 1}, {sound(), 2}});
  model.holding(prompt).save(folder / "saved");
  const Session loaded = model.model.load_session(folder / "saved");
  loaded.fork().decode(few_tokens);
  EXPECT_EQ(model.encoder->tiles_encoded(), 4U) << "its KV serves";
  EXPECT_TRUE(acts_as_fresh(loaded, prompt.tokens, prompt.media));

  const Seeing other_rows = seeing({.row_width = 5, .revision = "other"});
  EXPECT_TRUE(acts_as_fresh(other_rows.model.load_session(folder / "saved"), prompt.tokens, prompt.media));
  EXPECT_ERROR(seeing({.tiles = 3}).model.load_session(folder / "saved"), bad_file, "do not suit this model");
  EXPECT_ERROR(seeing({.hears = false}).model.load_session(folder / "saved"), unsupported, "takes no sound");
}

TEST(MediaRequests, ASecondQuestionEncodesNothingAndAnotherPictureSharesNothing) {
  const Seeing model = seeing({.tile_rows = 50, .attention = MediaAttention::bidirectional});
  Scheduler scheduler(model.model);
  const auto cached_for = [&](const MediaPrompt& prompt, CacheScope scope, std::size_t tiles) {
    const std::size_t before = model.encoder->tiles_encoded();
    const Served<Generation> served = scheduler.generate(media_request(prompt, std::move(scope)));
    EXPECT_EQ(model.encoder->tiles_encoded() - before, tiles);
    EXPECT_EQ(served.result.candidates, model.holding(prompt).decode(few_tokens).candidates);
    return served.cached_tokens;
  };
  EXPECT_EQ(cached_for(model.about(1, "Who is it?"), {}, 2), 0U);
  // The first block of 64 ends inside the picture. What the questions have in common does not count.
  EXPECT_EQ(cached_for(model.about(1, "Who was it?"), {}, 0), 103U);
  EXPECT_EQ(cached_for(model.about(1, "Where?"), {}, 0), 103U);
  EXPECT_EQ(cached_for(model.about(1, ""), {}, 0), 102U);
  EXPECT_EQ(cached_for(model.about(2, "Who is it?"), {}, 2), 0U);
  EXPECT_EQ(cached_for(model.about(1, "Who is it?"), {"another"}, 2), 0U);
  EXPECT_EQ(cached_for(model.about(3, "Who is it?"), {.group = 1}, 2), 0U);
  EXPECT_EQ(cached_for(model.about(4, "Who is it?"), {.group = 1}, 2), 1U);
  // The rows serve after any text, so the time that they save confirms no guess at one.
  EXPECT_EQ(cached_for(model.model.tokenize_media("Look:", Attachments{{picture(1), 5}}), {}, 0), 0U);
  EXPECT_EQ(scheduler.generate({.prompt = model.about(1).tokens, .decode = few_tokens}).cached_tokens, 0U);
}

TEST(MediaRequests, ARecurrentModelGoesOnFromThePicturesEnd) {
  const auto encoder = std::make_shared<ScriptedEncoder>(ScriptedEncoder::Options{.row_width = 32, .tile_rows = 40});
  const Model model = cpu_model({.hybrid = true, .encoder = encoder});
  Scheduler scheduler(model);
  const auto cached_for = [&](char letter) {
    const MediaPrompt prompt = model.tokenize_media(std::string(30, letter), Attachments{picture(1)});
    return scheduler.generate(media_request(prompt)).cached_tokens;
  };
  EXPECT_EQ(cached_for('a'), 0U);
  EXPECT_EQ(cached_for('b'), 82U);
}

TEST(MediaRequests, OthersGoOnBetweenTilesAndAFaultIsOneRequestsAlone) {
  std::size_t tiles = 0;
  const Seeing model = seeing({.tiles = 10, .before_tile = [&] {
                                 if (++tiles > 6) throw Error(ErrorKind::bad_file, "the picture is cut short");
                               }});
  Scheduler scheduler(model.model);
  GenerateStream looking = scheduler.submit(media_request(model.about(1)));
  GenerateStream talking = scheduler.submit({.prompt = {'>'}, .decode = {.max_tokens = 3, .seed = 1}});
  GenerateStream later = scheduler.submit({.prompt = {'>'}, .decode = {.max_tokens = 30, .seed = 1}});
  const auto step = [&] {
    for (GenerateStream* stream : {&talking, &later, &looking}) {
      while (stream->poll()) continue;
    }
    const std::size_t before = tiles;
    scheduler.step();
    return tiles - before;
  };
  for (int i = 0; i < 5; ++i) EXPECT_EQ(step(), 1U);
  EXPECT_TRUE(talking.done());
  EXPECT_ERROR((step(), step(), step()), bad_file, "cut short");
  EXPECT_EQ(later.finish().result.candidates, model.after().decode({.max_tokens = 30, .seed = 1}).candidates);
}

TEST(MediaRequests, ACancelledPromptIsTakenUpAgain) {
  const Seeing model = seeing({.tiles = 8, .tile_rows = 30}, {.parts = {.prefill_chunk = 20}});
  Scheduler scheduler(model.model);
  GenerateRequest request = media_request(model.about(1));
  request.cancelled = [&] { return model.encoder->tiles_encoded() == 5; };
  EXPECT_ERROR(scheduler.generate(request), cancelled, "");
  const Served<Generation> again = scheduler.generate(media_request(model.about(1)));
  EXPECT_GT(again.cached_tokens, 90U);
  EXPECT_EQ(again.result.candidates, model.holding(model.about(1)).decode(few_tokens).candidates);
}

TEST(MediaRequests, AnyMixUnderAnyMemoryGivesTheBitsOfASession) {
  std::mt19937 random(4);
  for (const bool hybrid : {false, true}) {
    const auto encoder = std::make_shared<ScriptedEncoder>(ScriptedEncoder::Options{
        .row_width = 64, .tile_rows = 36, .attention = MediaAttention::bidirectional, .grid = true});
    const Model roomy = cpu_model({.window = 20, .hybrid = hybrid, .encoder = encoder});
    const Model tight = cpu_model({.threads = 2,
                                   .chunk = 24,
                                   .window = 20,
                                   .kv_budget = std::size_t{hybrid ? 200U : 56U} << 10,
                                   .hybrid = hybrid,
                                   .encoder = encoder});
    Scheduler scheduler(tight, {.shared_chunk = 8});
    std::vector<GenerateStream> streams;
    std::vector<std::vector<Candidate>> expected;
    std::vector<ScoreStream> scorings;
    std::vector<std::vector<Score>> expected_scores;
    for (std::size_t i = 0; i < 9; ++i) {
      Attachments attached = {picture(random() % 2)};
      if (i % 2 == 0) attached.emplace_back(picture(random() % 2), 1);
      const MediaPrompt prompt = roomy.tokenize_media(std::string(1 + random() % 3, 'a'), attached);
      Session session = roomy.session();
      session.prefill(prompt);
      if (i % 3 == 0) {
        const std::vector<Input> targets = {some_tokens(30, i), some_tokens(2, i)};
        scorings.push_back(
            scheduler.submit_score({.prompt = prompt.tokens, .targets = targets, .media = prompt.media}));
        expected_scores.push_back(session.score(targets));
        continue;
      }
      GenerateRequest request = media_request(prompt);
      request.decode = {.max_tokens = 40, .candidates = i % 3, .seed = i};
      if (i % 4 == 0) request.score_prompt = 1;
      streams.push_back(scheduler.submit(request));
      expected.push_back(session.decode(request.decode).candidates);
    }
    do {
      for (GenerateStream& stream : streams) {
        while (stream.poll()) continue;
      }
      for (ScoreStream& stream : scorings) stream.poll();
    } while (scheduler.step());
    for (std::size_t i = 0; i < streams.size(); ++i) EXPECT_EQ(streams[i].finish().result.candidates, expected[i]) << i;
    for (std::size_t i = 0; i < scorings.size(); ++i) EXPECT_EQ(scorings[i].finish().result, expected_scores[i]) << i;
    EXPECT_GT(scheduler.stats().restarts, 0U);
  }
}

}  // namespace
}  // namespace dunnock::test
