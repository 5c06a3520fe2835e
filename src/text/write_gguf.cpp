#include <algorithm>

#include "base/fail.h"
#include "base/utf8.h"
#include "formats/gguf_writer.h"
#include "text/definition.h"
#include "text/gguf_names.h"
#include "text/load.h"

namespace dunnock::text {
namespace {

using formats::GgufWriter;

[[noreturn]] void refuse(std::string_view part) {
  fail(ErrorKind::unsupported, "GGUF cannot describe this tokenizer's {}", part);
}

/// The patterns of a chain that only isolates matches and then spells bytes.
std::vector<std::string_view> isolating_patterns(const std::vector<PreTokenizer>& steps) {
  std::vector<std::string_view> patterns;
  for (const PreTokenizer& step : steps) {
    if (std::holds_alternative<ByteLevel>(step) && &step == &steps.back()) break;
    if (std::holds_alternative<PrefixSpace>(step)) refuse("add_prefix_space");
    const auto* split = std::get_if<Split>(&step);
    if (split == nullptr || !split->pattern.is_regex()) refuse("pre-tokenizer");
    // Keeping only the matches is the same for the patterns that have names, which match every character.
    const bool keeps_matches = split->behavior == SplitBehavior::removed && split->invert && steps.size() == 2;
    if (split->behavior != SplitBehavior::isolated && !keeps_matches) refuse("pre-tokenizer");
    patterns.emplace_back(split->pattern.source());
  }
  return patterns;
}

std::string_view pre_tokenizer_name(const Definition& definition, const Bpe& model) {
  const std::vector<std::string_view> patterns = isolating_patterns(definition.pre_tokenizers);
  const NamedPreTokenizer* best = nullptr;
  for (const NamedPreTokenizer& named : named_pre_tokenizers()) {
    if (named.patterns != patterns) continue;
    if (best == nullptr || named.ignore_merges == model.options().ignore_merges) best = &named;
  }
  if (best == nullptr) refuse(fmt::format("pattern '{}'", patterns.empty() ? "" : base::printable(patterns.back())));
  return best->names.front();
}

void write_byte_level(const Definition& definition, const Bpe& model, GgufWriter& writer) {
  for (const Normalizer& step : definition.normalizers) {
    const auto* form = std::get_if<NormalForm>(&step);
    if (form == nullptr || *form != NormalForm::nfc) refuse("normalizer");
  }
  writer.set_bool(nfc_key, !definition.normalizers.empty());
  writer.set_string("tokenizer.ggml.model", "gpt2");
  writer.set_string("tokenizer.ggml.pre", pre_tokenizer_name(definition, model));
  writer.set_strings("tokenizer.ggml.merges", model.merges().spelled(definition.vocabulary()));
}

bool only_marks_words(const Normalizer& step) {
  if (const auto* prepend = std::get_if<Prepend>(&step)) return prepend->prefix == word_marker;
  const auto* replace = std::get_if<Replace>(&step);
  return replace != nullptr && replace->pattern.source() == " " && replace->content == word_marker;
}

/// Whether no token spans a place where `split` cuts, so that it changes nothing.
bool is_idle(const Split& split, const Vocabulary& vocabulary) {
  // Gemma splits at spaces after it has replaced them all.
  if (split.pattern.source() == " " && !split.invert) return split.behavior != SplitBehavior::removed;
  if (split.pattern.source() != word_marker || split.behavior != SplitBehavior::merged_with_next) return false;
  for (Token token = 0; vocabulary.contains(token); ++token) {
    if (vocabulary.piece(token).find(word_marker, 1) != std::string_view::npos) return false;
  }
  return true;
}

void write_sentencepiece(const Definition& definition, const Bpe& model, std::size_t rows, GgufWriter& writer) {
  if (!std::ranges::all_of(definition.normalizers, only_marks_words)) refuse("normalizer");
  for (const PreTokenizer& step : definition.pre_tokenizers) {
    if (const auto* metaspace = std::get_if<Metaspace>(&step)) {
      if (metaspace->scheme == PrependScheme::never) continue;
      const bool first = metaspace->scheme == PrependScheme::first;
      writer.set_string("tokenizer.ggml.metaspace.prepend_scheme", first ? "first" : "always");
    } else if (!is_idle(std::get<Split>(step), definition.vocabulary())) {
      refuse("pre-tokenizer");
    }
  }
  std::vector<float> scores = model.merges().scores();
  scores.resize(rows, -1e9F);
  // GGUF has a name for this one tokenizer, and only under that name are its merges kept in their order.
  if (definition.is_gemma4()) {
    writer.set_string("tokenizer.ggml.model", "gemma4");
    writer.set_strings("tokenizer.ggml.merges", model.merges().spelled(definition.vocabulary()));
  } else {
    writer.set_string("tokenizer.ggml.model", "llama");
    writer.set_string("tokenizer.ggml.pre", "default");
  }
  writer.set_f32s("tokenizer.ggml.scores", scores);
  writer.set_bool("tokenizer.ggml.add_space_prefix", definition.has_prefix_space());
}

void write_model(const Definition& definition, const Bpe& model, std::size_t rows, GgufWriter& writer) {
  if (model.vocabulary().spelling() == Spelling::byte_level) {
    write_byte_level(definition, model, writer);
  } else {
    write_sentencepiece(definition, model, rows, writer);
  }
  writer.set_bool(ignore_merges_key, model.options().ignore_merges);
  writer.set_bool(fuse_unknown_key, model.options().fuse_unknown);
}

template <class Step>
const Step* find_normalizer(const Definition& definition) {
  const auto& steps = definition.normalizers;
  const auto step = std::ranges::find_if(steps, [](const Normalizer& s) { return std::holds_alternative<Step>(s); });
  return step != steps.end() ? &std::get<Step>(*step) : nullptr;
}

void write_model(const Definition& definition, const WordPiece& model, std::size_t rows, GgufWriter& writer) {
  writer.set_string("tokenizer.ggml.model", "bert");
  writer.set_string("tokenizer.ggml.pre", "default");
  writer.set_bool("tokenizer.ggml.normalizer.lowercase", find_normalizer<Lowercase>(definition) != nullptr);
  writer.set_bool("tokenizer.ggml.normalizer.strip_accents", find_normalizer<NormalForm>(definition) != nullptr);
  writer.set_string(steps_key, definition.steps);
  writer.set_u32(max_characters_key,
                 static_cast<std::uint32_t>(std::min<std::size_t>(model.max_characters(), UINT32_MAX)));
  const Vocabulary& vocabulary = model.vocabulary();
  std::vector<std::int32_t> continuations;
  for (Token id = 0; vocabulary.contains(id) && std::cmp_less(id, rows); ++id) {
    const std::string_view piece = vocabulary.piece(id);
    if (vocabulary.kind(id) == TokenKind::control || !piece.starts_with(continuation_prefix)) continue;
    if (from_marked(to_marked(piece)) != piece) continuations.push_back(id);
  }
  if (!continuations.empty()) writer.set_i32s(continuations_key, continuations);
}

void write_model(const Definition& definition, const Unigram& model, std::size_t rows, GgufWriter& writer) {
  if (model.vocabulary().spelling() == Spelling::byte_level) refuse("pre-tokenizer");
  writer.set_string("tokenizer.ggml.model", "t5");
  writer.set_string("tokenizer.ggml.pre", "default");
  writer.set_bool("tokenizer.ggml.add_space_prefix", definition.has_prefix_space());
  Effort effort(0);
  std::string spaced;
  pre_tokenize(definition.pre_tokenizers, {normalize(definition.normalizers, "a  a", false, effort)}, effort,
               [&](std::string_view word) { spaced += word; });
  writer.set_bool("tokenizer.ggml.remove_extra_whitespaces", spaced.find("▁▁") == std::string::npos);
  if (const auto* map = find_normalizer<Charsmap>(definition)) writer.set_u8s(charsmap_key, map->stored());
  writer.set_string(steps_key, definition.steps);
  const std::span<const double> exact = model.scores();
  std::vector<float> scores(exact.begin(), exact.end());
  if (!std::ranges::equal(scores, exact, {}, score_as_read)) {
    writer.set_u8s(exact_scores_key, {reinterpret_cast<const char*>(exact.data()), exact.size_bytes()});
  }
  scores.resize(rows);
  writer.set_f32s("tokenizer.ggml.scores", scores);
}

std::string stored_piece(const Vocabulary& vocabulary, Token id) {
  const bool is_marked = vocabulary.spelling() == Spelling::wordpiece && vocabulary.kind(id) != TokenKind::control;
  return is_marked ? to_marked(vocabulary.piece(id)) : std::string(vocabulary.piece(id));
}

GgufTokenType type_of(TokenKind kind) {
  switch (kind) {
    case TokenKind::normal:
      return GgufTokenType::normal;
    case TokenKind::control:
      return GgufTokenType::control;
    case TokenKind::byte:
      return GgufTokenType::byte;
    case TokenKind::unused:
      return GgufTokenType::unused;
    default:
      return GgufTokenType::user_defined;
  }
}

void write_tokens(const Definition& definition, std::size_t rows, GgufWriter& writer) {
  const Vocabulary& vocabulary = definition.vocabulary();
  std::vector<std::string> pieces;
  std::vector<std::int32_t> types;
  for (Token id = 0; pieces.size() < rows; ++id) {
    const TokenKind kind = vocabulary.contains(id) ? vocabulary.kind(id) : TokenKind::unused;
    pieces.push_back(kind == TokenKind::unused ? fmt::format("[PAD{}]", id) : stored_piece(vocabulary, id));
    types.push_back(static_cast<std::int32_t>(type_of(kind)));
  }
  for (const AddedToken& token : definition.added) {
    if (std::cmp_less(token.id, rows)) types[token.id] = static_cast<std::int32_t>(type_of(token.kind));
  }
  writer.set_strings("tokenizer.ggml.tokens", pieces);
  writer.set_i32s("tokenizer.ggml.token_type", types);
}

void write_flags(const std::vector<AddedToken>& added, GgufWriter& writer) {
  for (const AddedTokenFlag& flag : added_token_flags) {
    std::vector<std::int32_t> ids;
    for (const AddedToken& token : added) {
      if (token.*flag.member) ids.push_back(token.id);
    }
    if (!ids.empty()) writer.set_i32s(flag.key, ids);
  }
}

void write_special_tokens(const Definition& definition, std::size_t rows, GgufWriter& writer) {
  const auto set_id = [&](std::string_view key, Token id) {
    if (id != no_token && std::cmp_less(id, rows)) writer.set_u32(key, static_cast<std::uint32_t>(id));
  };
  const SpecialTokens& special = definition.special;
  set_id("tokenizer.ggml.bos_token_id", special.begin.value_or(no_token));
  set_id("tokenizer.ggml.unknown_token_id", definition.unknown());
  for (std::size_t i = 0; i < std::min(special.end.size(), end_token_keys.size()); ++i) {
    set_id(end_token_keys[i], special.end[i]);
  }
  if (special.end.size() > end_token_keys.size()) writer.set_i32s(all_end_tokens_key, special.end);
  writer.set_bool("tokenizer.ggml.add_bos_token", special.add_begin);
}

void write_wrapping(const Definition& definition, std::size_t rows, GgufWriter& writer) {
  const Wrapping& wrapping = definition.wrapping;
  for (const auto& [key, slots] :
       {std::pair{single_template_key, wrapping.single}, {pair_template_key, wrapping.pair}}) {
    std::vector<std::int32_t> numbers;
    for (const Slot slot : slots) {
      if (std::cmp_less(slot.token, rows)) numbers.insert(numbers.end(), {slot.token, slot.type});
    }
    writer.set_i32s(key, numbers);
  }
  // The nearest that llama.cpp's keys come.
  const Token last = wrapping.single.back().token;
  if (last < 0 || std::cmp_greater_equal(last, rows)) return;
  writer.set_bool("tokenizer.ggml.add_eos_token", last == definition.special.end.front());
  if (std::holds_alternative<Bpe>(definition.model)) return;
  writer.set_u32(separator_key, static_cast<std::uint32_t>(last));
  writer.set_bool("tokenizer.ggml.add_sep_token", std::ranges::count(wrapping.pair, last, &Slot::token) > 2);
}

}  // namespace

void write_tokenizer(const std::filesystem::path& folder, std::size_t rows, GgufWriter& writer) {
  const auto definition = read_definition(folder);
  if (!definition) {
    writer.set_string("tokenizer.ggml.model", "none");
    return;
  }
  std::visit([&](const auto& model) { write_model(*definition, model, rows, writer); }, definition->model);
  write_tokens(*definition, rows, writer);
  write_flags(definition->added, writer);
  write_special_tokens(*definition, rows, writer);
  write_wrapping(*definition, rows, writer);
}

}  // namespace dunnock::text
