#include <algorithm>
#include <bit>
#include <optional>
#include <random>
#include <utility>

#include "support/files.h"
#include "tasks/driver.h"

namespace dunnock::test {
namespace {

// Streaming, against slow definitions.

/// Whether `bytes` are a character or, if not `whole`, at least the start of one. It works from code points.
bool starts_character(std::string_view bytes, bool whole) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return bytes.size() == 1;
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || bytes.size() > length || (whole && bytes.size() < length)) return false;
  unsigned low = lead & (0x7FU >> length);
  for (const char byte : bytes.substr(1)) {
    if ((byte & 0xC0) != 0x80) return false;
    low = low << 6 | (byte & 0x3F);
  }
  const std::size_t open_bits = 6 * (length - bytes.size());
  const unsigned high = ((low + 1) << open_bits) - 1;
  low <<= open_bits;
  constexpr unsigned least[] = {0, 0, 0x80, 0x800, 0x10000};
  return high >= least[length] && low <= 0x10FFFF && (low < 0xD800 || high > 0xDFFF);
}

/// `bytes` as valid text. Unless they have `ended`, an unfinished last character is left out.
std::string as_text(std::string_view bytes, bool ended) {
  std::string text;
  while (!bytes.empty()) {
    std::size_t size = 0;
    while (size < bytes.size() && starts_character(bytes.substr(0, size + 1), false)) ++size;
    const bool whole = size > 0 && starts_character(bytes.substr(0, size), true);
    if (!whole && size == bytes.size() && !ended) break;
    text += whole ? bytes.substr(0, size) : "\xEF\xBF\xBD";
    bytes.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return text;
}

struct Speech {
  Strings tokens;
  Strings stops;
  std::vector<Strings> stop_sequences;

  std::string bytes(std::size_t count) const {
    std::string all;
    for (std::size_t i = 0; i < count; ++i) all += tokens[i];
    return all;
  }

  /// The earliest byte from which a whole stop, or a start of one, reaches exactly to the byte `end`.
  std::optional<std::size_t> stop_start(std::size_t end, bool whole) const {
    const std::string all = bytes(tokens.size());
    for (std::size_t start = 0; start < end; ++start) {
      const std::string text = all.substr(start, end - start);
      for (const std::string& stop : stops) {
        if (whole ? stop == text : stop.starts_with(text)) return start;
      }
      for (const Strings& stop : stop_sequences) {
        const Strings part = tokens_between(start, end);
        if (part.empty() || part.size() > stop.size() || (whole && part.size() < stop.size())) continue;
        if (std::equal(part.begin(), part.end(), stop.begin())) return start;
      }
    }
    return std::nullopt;
  }

  /// None unless both places lie between tokens.
  Strings tokens_between(std::size_t start, std::size_t end) const {
    Strings part;
    std::size_t at = 0;
    for (const std::string& token : tokens) {
      if (at == start || !part.empty()) part.push_back(token);
      at += token.size();
      if (at == end) return part;
    }
    return {};
  }

  /// All the text that has been streamed after each token, to the candidate's end.
  Strings streamed() const {
    Strings texts;
    for (std::size_t count = 1; count <= tokens.size(); ++count) {
      const std::string said = bytes(count);
      for (std::size_t end = bytes(count - 1).size() + 1; end <= said.size(); ++end) {
        if (const auto start = stop_start(end, true)) {
          texts.push_back(as_text(said.substr(0, *start), true));
          return texts;
        }
      }
      texts.push_back(as_text(said.substr(0, stop_start(said.size(), false).value_or(said.size())), false));
    }
    texts.push_back(as_text(bytes(tokens.size()), true));  // With the end token.
    return texts;
  }
};

std::string random_bytes(std::mt19937& random, std::size_t parts) {
  static const Strings stock = {"a",  "a",  "a",    "b",    "b",        "c",        "é",
                                "語", "🐦", "\xE8", "\x9F", "\xED\xA0", "\xF4\x90", "\xC0"};
  std::string bytes;
  for (std::size_t i = 0; i < parts; ++i) bytes += stock[random() % stock.size()];
  return bytes;
}

Strings random_cut(std::mt19937& random, std::string_view bytes) {
  Strings tokens;
  const std::size_t longest = 1 + random() % 5;
  for (std::size_t at = 0; at < bytes.size(); at += tokens.back().size()) {
    tokens.emplace_back(bytes.substr(at, 1 + random() % longest));
  }
  return tokens;
}

/// Decodes the speech in steps of random sizes, which come of a draft model that is wrong at random places.
Driven decode_in_steps(std::mt19937& random, const Speech& speech) {
  const Scripted model = reciting(speech.tokens);
  Tokens guesses = model.ids(speech.tokens);
  for (Token& guess : guesses) guess = random() % 5 == 0 ? 'x' : guess;
  const Script guessing = [&](std::span<const Token> history, std::span<float> logits) {
    logits[history.size() <= guesses.size() ? guesses[history.size() - 1] : 'x'] = 50;
  };
  const Scripted draft = scripted(guessing, {.tokenizer = {.pieces = speech.tokens}});
  DecodeOptions options = {.seed = 1, .stop = speech.stops, .speculate = Speculation::off};
  for (const Strings& stop : speech.stop_sequences) options.stop_tokens.push_back(model.ids(stop));
  return drive(model, {'>'}, options, {.draft = random() % 4 == 0 ? nullptr : &draft});
}

/// Expects each piece at the very token after which its text is certain.
void expect_streams_by_definition(const Driven& driven, const Speech& speech) {
  const Strings expected = speech.streamed();
  Strings streamed;
  std::string text;
  for (const Piece& piece : driven.pieces) {
    ASSERT_FALSE(piece.tokens.empty());
    streamed.insert(streamed.end(), piece.tokens.size() - 1, text);
    streamed.push_back(text += piece.text);
  }
  EXPECT_EQ(streamed, expected);
  EXPECT_EQ(driven.text(), expected.back());
  EXPECT_EQ(driven.endings[0].size(), 1 + expected.size());
}

TEST(Property, AnyCutIntoTokensAndStepsStreamsTheSameText) {
  std::mt19937 random(1);
  std::size_t stopped = 0;
  std::size_t accepted = 0;
  for (int round = 0; round < 150; ++round) {
    const std::string bytes = random_bytes(random, 1 + random() % 16);
    Strings stops(random() % 4);
    for (std::string& stop : stops) {
      // A part of the text, which may then go on otherwise.
      stop = bytes.substr(random() % bytes.size(), 1 + random() % 6);
      stop += random_bytes(random, random() % 3);
    }
    const Speech whole = {{bytes}, stops, {}};
    for (int cut = 0; cut < 3; ++cut) {
      const Speech speech = {random_cut(random, bytes), stops, {}};
      SCOPED_TRACE(::testing::PrintToString(speech.tokens) + " until " + ::testing::PrintToString(stops));
      const Driven driven = decode_in_steps(random, speech);
      expect_streams_by_definition(driven, speech);
      EXPECT_EQ(driven.text(), whole.streamed().back());
      stopped += driven.first().tokens.back() != end_token ? 1 : 0;
      accepted += driven.timing.accepted_tokens;
    }
  }
  EXPECT_GT(stopped, 100U);
  EXPECT_GT(accepted, 500U);
}

TEST(Property, StopSequencesAndStringsWorkTogether) {
  std::mt19937 random(2);
  const Strings vocabulary = {"a", "b", "ab", "aab", "\xC3", "\xA9"};
  const auto some = [&](std::size_t count) {
    Strings tokens(count);
    for (std::string& token : tokens) token = vocabulary[random() % (random() % 2 == 0 ? 2 : vocabulary.size())];
    return tokens;
  };
  for (int round = 0; round < 200; ++round) {
    Speech speech = {some(1 + random() % 12), {}, {}};
    for (std::size_t i = random() % 3; i < 3; ++i) speech.stop_sequences.push_back(some(2 + random() % 3));
    for (const std::string& token : vocabulary) speech.tokens.push_back(token);
    if (round % 2 == 0) speech.stops = {Speech{some(3), {}, {}}.bytes(3)};
    SCOPED_TRACE(round);
    expect_streams_by_definition(decode_in_steps(random, speech), speech);
  }
}

// Sessions, against fresh ones.

/// Does random things to a few sessions, and keeps a list of the tokens that each should hold.
class Walk {
 public:
  Walk(Model model, std::size_t longest_input) : model_(std::move(model)), longest_input_(longest_input) {
    for (int i = 0; i < 3; ++i) all_.push_back({model_.session(), {}});
  }

  void step() {
    Known& known = all_[below(all_.size())];
    const bool has_room = known.tokens.size() + 2 * longest_input_ < model_.context_limit();
    switch (!has_room ? 0 : known.tokens.empty() ? 1 : below(9)) {
      case 0:
        rewind(known);
        break;
      case 1:
      case 2:
        prefill(known);
        break;
      case 3:
        cancel_prefill(known);
        break;
      case 4:
      case 5:
        decode(known);
        break;
      case 6:
        all_[below(all_.size())] = Known{known.session.fork(), known.tokens, known.media};
        break;
      case 7:
        known.session.save(folder_ / "saved");
        known.session = model_.load_session(folder_ / "saved");
        break;
      default:
        known.session.score({input(), input()});
    }
    // Any session, since one may harm another that shares its pages.
    const Known& checked = below(2) == 0 ? known : all_[below(all_.size())];
    ASSERT_TRUE(acts_as_fresh(checked.session, checked.tokens, checked.media));
    most_media_ = std::max(most_media_, checked.media.size());
  }

  std::size_t most_media() const { return most_media_; }

 private:
  struct Known {
    Session session;
    Tokens tokens;
    std::vector<MediaSpan> media = {};
  };

  std::size_t below(std::size_t count) { return random_() % count; }

  Tokens input() {
    const std::size_t size = 1 + below(below(2) == 0 ? 3 : longest_input_);
    return some_tokens(size, below(2));
  }

  void rewind(Known& known) {
    std::size_t position = below(known.tokens.size() + 1);
    for (; !known.media.empty() && known.media.back().end() > position; known.media.pop_back()) {
      if (known.media.back().begin >= position) continue;
      EXPECT_ERROR(known.session.rewind(position), invalid_argument, "inside the picture");
      position = known.media.back().begin;
    }
    known.tokens.resize(position);
    known.session.rewind(position);
  }

  /// It may end with the picture.
  MediaPrompt input_with_picture() {
    const std::string text(below(4), 'a');
    const Attachment attached(picture(below(3)), below(text.size() + 1));
    return model_.tokenize_media(text, {&attached, 1}, {.at_start = false});
  }

  void prefill_picture(Known& known) {
    const MediaPrompt prompt = input_with_picture();
    if (below(2) == 0) {
      known.session.prefill(prompt);
    } else {
      known.session.prefill_async(prompt);
    }
    known.media.push_back(prompt.media[0]);
    known.media.back().begin += known.tokens.size();
    known.tokens = joined(known.tokens, prompt.tokens);
  }

  void prefill(Known& known) {
    if (model_.media_encoder() != nullptr && below(3) != 0) return prefill_picture(known);
    const Tokens tokens = input();
    if (below(2) == 0) {
      known.session.prefill(tokens);
    } else {
      known.session.prefill_async(tokens);
    }
    known.tokens = joined(known.tokens, tokens);
  }

  void cancel_prefill(Known& known) {
    const PrefillOptions options = {.progress = [&](auto, auto) { known.session.cancel(); }};
    const MediaPrompt prompt =
        model_.media_encoder() != nullptr ? input_with_picture() : MediaPrompt{some_tokens(longest_input_)};
    EXPECT_ERROR(known.session.prefill(prompt, options), cancelled, "");
  }

  void decode(Known& known) {
    DecodeOptions options = {.max_tokens = below(12), .candidates = 1 + below(3), .seed = below(100)};
    options.temperature = static_cast<float>(below(2));
    const std::size_t pieces_until_cancel = below(20);
    std::size_t pieces = 0;
    const Generation generation = known.session.decode(options, [&](const Piece&) {
      if (pieces++ == pieces_until_cancel) known.session.cancel();
    });
    const std::size_t chosen = below(options.candidates);
    if (chosen != 0) known.session.choose(chosen);
    const Candidate& candidate = generation.candidates[chosen];

    Session fresh = model_.session();
    fresh.prefill(MediaPrompt{known.tokens, known.media});
    options.max_tokens = candidate.tokens.size();
    options.speculate = Speculation::off;
    const Candidate expected = fresh.decode(options).candidates[chosen];
    EXPECT_EQ(candidate.tokens, expected.tokens);
    EXPECT_EQ(candidate.logprobs, expected.logprobs);
    known.tokens = joined(known.tokens, candidate.tokens);
  }

  Model model_;
  std::size_t longest_input_;
  std::mt19937 random_{3};
  TempDir folder_;
  std::vector<Known> all_;
  std::size_t most_media_ = 0;
};

TEST(Property, AnySeriesOfCallsEqualsAFreshSession) {
  for (const std::size_t window : {0, 2}) {
    Walk walk(scripted(babble(), {.executor = {.window = window}, .parts = {.context = 80, .prefill_chunk = 3}}).model,
              12);
    for (int step = 0; step < 500; ++step) ASSERT_NO_FATAL_FAILURE(walk.step()) << step;
  }
}

TEST(Property, AnySeriesOfCallsEqualsAFreshSessionOnTheCpu) {
  // Long enough for the window to release pages.
  Walk walk(cpu_model({.chunk = 50, .window = 20, .context = 900}), 200);
  for (int step = 0; step < 150; ++step) ASSERT_NO_FATAL_FAILURE(walk.step()) << step;
}

TEST(Property, AnySeriesOfCallsEqualsAFreshSessionOnAMixtureOfExperts) {
  Walk walk(cpu_model({.chunk = 50, .window = 20, .context = 900, .experts = true}), 300);
  for (int step = 0; step < 50; ++step) ASSERT_NO_FATAL_FAILURE(walk.step()) << step;
}

TEST(Property, AnySeriesOfCallsEqualsAFreshSessionOnAHybridModel) {
  Walk walk(cpu_model({.chunk = 50, .window = 20, .context = 900, .hybrid = true}), 200);
  for (int step = 0; step < 150; ++step) ASSERT_NO_FATAL_FAILURE(walk.step()) << step;
}

TEST(Property, AnySeriesOfCallsWithPicturesEqualsAFreshSession) {
  for (const MediaAttention attention : {MediaAttention::causal, MediaAttention::bidirectional}) {
    const auto encoder = std::make_shared<ScriptedEncoder>(ScriptedEncoder::Options{.attention = attention});
    Walk walk(scripted(babble(), {.executor = {.window = 2},
                                  .parts = {.context = 120, .prefill_chunk = 3, .media_encoder = encoder}})
                  .model,
              12);
    for (int step = 0; step < 300; ++step) ASSERT_NO_FATAL_FAILURE(walk.step()) << step;
    EXPECT_GE(walk.most_media(), 3U);
  }
}

TEST(Property, AnySeriesOfCallsWithPicturesEqualsAFreshSessionOnTheCpu) {
  for (const bool hybrid : {false, true}) {
    // Rows with a part for a later layer, on a grid of positions, in blocks that are longer than a chunk.
    const auto encoder = std::make_shared<ScriptedEncoder>(ScriptedEncoder::Options{
        .row_width = 64,
        .tile_rows = 56,
        .attention = hybrid ? MediaAttention::bidirectional_in_windows : MediaAttention::bidirectional,
        .grid = true});
    Walk walk(cpu_model({.chunk = 50, .window = 20, .context = 700, .hybrid = hybrid, .encoder = encoder}), 100);
    for (int step = 0; step < 80; ++step) ASSERT_NO_FATAL_FAILURE(walk.step()) << step;
    EXPECT_GE(walk.most_media(), 3U);
  }
}

}  // namespace
}  // namespace dunnock::test
