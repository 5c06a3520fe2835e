#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/json.h"
#include "base/utf8.h"
#include "formats/gguf.h"
#include "text/definition.h"
#include "text/gguf_names.h"
#include "text/json_steps.h"
#include "text/load.h"

namespace dunnock::text {
namespace {

using formats::Gguf;
using formats::GgufValue;

/// Many files name only one of their end tokens, so these count wherever they are added tokens.
constexpr auto end_spellings = std::to_array<std::string_view>(
    {"<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<end_of_turn>", "<|endoftext|>", "<|end_of_text|>", "<eos>",
     "<turn|>", "<|tool_response>", "<|return|>", "<|call|>"});
constexpr std::string_view ollama_end_tokens_key = "tokenizer.ggml.eos_token_ids";

bool spells_an_end(std::string_view piece) { return std::ranges::count(end_spellings, piece) != 0; }

[[noreturn]] void refuse(const Gguf& file, std::string_view key, std::string_view what) {
  fail(ErrorKind::unsupported, "{}: unsupported {} '{}' in {}", file.path().string(), what,
       base::printable(file.at(key).as_string()), key);
}

const GgufValue* one_per_token(const Gguf& file, std::string_view key, std::size_t tokens) {
  const GgufValue* value = file.find(key);
  if (value != nullptr && value->size() < tokens) {
    value->reject(fmt::format("has {} entries for {} tokens", value->size(), tokens));
  }
  return value;
}

TokenKind kind_of(std::int64_t type, std::string_view piece) {
  const auto is = [&](GgufTokenType known) { return type == static_cast<std::int64_t>(known); };
  if (is(GgufTokenType::normal)) return piece.empty() ? TokenKind::unused : TokenKind::normal;
  if (is(GgufTokenType::control) || is(GgufTokenType::unknown)) return TokenKind::control;
  if (is(GgufTokenType::user_defined)) return spells_an_end(piece) ? TokenKind::control : kind_of_added(piece);
  return is(GgufTokenType::byte) ? TokenKind::byte : TokenKind::unused;
}

/// Without types, a token's spelling is all there is to go by.
TokenKind guessed_kind(std::string_view piece, Spelling spelling) {
  if (spells_an_end(piece)) return TokenKind::control;
  if (spelling == Spelling::byte_level) return TokenKind::normal;
  if (piece == "[CLS]" || piece == "[SEP]" || piece == "[UNK]") return TokenKind::control;
  if (piece == "<s>" || piece == "</s>" || piece == "<unk>") return TokenKind::control;
  return byte_of_piece(piece) ? TokenKind::byte : TokenKind::normal;
}

/// WordPiece's tokens as tokenizer.json spells them.
std::vector<std::string> unmarked(const Gguf& file, std::span<const std::string_view> pieces,
                                  std::span<const TokenKind> kinds) {
  std::vector<std::string> result;
  result.reserve(pieces.size());
  for (std::size_t id = 0; id < pieces.size(); ++id) {
    result.push_back(kinds[id] == TokenKind::control ? std::string(pieces[id]) : from_marked(pieces[id]));
  }
  if (const GgufValue* list = file.find(continuations_key)) {
    for (const std::int64_t id : list->integers()) {
      if (id < 0 || std::cmp_greater_equal(id, pieces.size())) list->reject(fmt::format("there is no token {}", id));
      result[id] = std::string(continuation_prefix).append(pieces[id]);
    }
  }
  return result;
}

Vocabulary read_vocabulary(const Gguf& file, Spelling spelling) {
  const GgufValue& tokens = file.at("tokenizer.ggml.tokens");
  if (tokens.size() > max_tokens) tokens.reject(fmt::format("has more than {} tokens", max_tokens));
  const std::vector<std::string_view> pieces = tokens.strings();
  const GgufValue* stored = one_per_token(file, "tokenizer.ggml.token_type", pieces.size());
  const auto types = stored != nullptr ? stored->integers() : std::vector<std::int64_t>();
  std::vector<TokenKind> kinds(pieces.size());
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    kinds[i] = stored != nullptr ? kind_of(types[i], pieces[i]) : guessed_kind(pieces[i], spelling);
  }
  if (spelling != Spelling::wordpiece) return {pieces, std::move(kinds), spelling};
  const std::vector<std::string> own = unmarked(file, pieces, kinds);
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    if (kinds[i] == TokenKind::word) kinds[i] = kind_of_added(own[i]);
  }
  return {std::vector<std::string_view>(own.begin(), own.end()), std::move(kinds), spelling};
}

/// Converters write ids past the vocabulary for "none".
Token to_token(std::int64_t id, const Vocabulary& vocabulary) {
  return id >= 0 && std::cmp_less(id, vocabulary.size()) ? static_cast<Token>(id) : no_token;
}

Token read_id(const Gguf& file, std::string_view key, const Vocabulary& vocabulary, Token fallback = no_token) {
  return to_token(file.get<std::int64_t>(key, fallback), vocabulary);
}

const NamedPreTokenizer& find_pre_tokenizer(const Gguf& file) {
  constexpr std::string_view key = "tokenizer.ggml.pre";
  if (!file.contains(key) && file.get("general.architecture", "") != "gpt2") {
    fail(ErrorKind::unsupported,
         "{}: {} is missing, so the file does not say how to split text; convert the model again", file.path().string(),
         key);
  }
  const std::string_view name = file.get(key, "gpt-2");
  for (const NamedPreTokenizer& known : named_pre_tokenizers()) {
    if (std::find(known.names.begin(), known.names.end(), name) != known.names.end()) return known;
  }
  refuse(file, key, "pre-tokenizer");
}

Merges read_merges(const GgufValue& list, const Vocabulary& vocabulary) {
  Merges merges(vocabulary, list.size());
  for (const std::string_view merge : list.strings()) {
    const std::size_t space = merge.find(' ', 1);
    if (space == std::string_view::npos) list.reject(fmt::format("'{}' is not two parts", base::printable(merge)));
    // A merge without a result is harmless: some files cut their vocabulary to the model's size.
    merges.add(vocabulary, merge.substr(0, space), merge.substr(space + 1));
  }
  return merges;
}

std::vector<Normalizer> read_normalizers(const Gguf& file) {
  for (const char* key : {"remove_extra_whitespaces", "precompiled_charsmap", "normalizer.strip_accents"}) {
    const GgufValue* value = file.find(fmt::format("tokenizer.ggml.{}", key));
    if (value != nullptr && (value->is_array() ? value->size() != 0 : value->as_bool())) {
      fail(ErrorKind::unsupported, "{}: {} is set, which is not supported", file.path().string(), value->key());
    }
  }
  // Qwen's tokenizers have NFC, which older converters do not record.
  const bool is_qwen = file.get("general.architecture", "").starts_with("qwen") &&
                       file.get("tokenizer.ggml.pre", "").find("qwen") != std::string_view::npos;
  std::vector<Normalizer> steps;
  if (file.get(nfc_key, is_qwen)) steps.emplace_back(NormalForm::nfc);
  if (file.get("tokenizer.ggml.normalizer.lowercase", false)) steps.emplace_back(Lowercase{});
  return steps;
}

Definition read_byte_level(const Gguf& file) {
  const NamedPreTokenizer& named = find_pre_tokenizer(file);
  Definition definition = {.normalizers = read_normalizers(file)};
  for (const std::string_view pattern : named.patterns) {
    definition.pre_tokenizers.emplace_back(Split{Pattern::linear_regex(std::string(pattern))});
  }
  definition.pre_tokenizers.emplace_back(ByteLevel{});
  Vocabulary vocabulary = read_vocabulary(file, Spelling::byte_level);
  Merges merges = read_merges(file.at("tokenizer.ggml.merges"), vocabulary);
  const BpeOptions options = {.ignore_merges = file.get(ignore_merges_key, named.ignore_merges)};
  definition.model = Bpe(std::move(vocabulary), std::move(merges), options);
  definition.special.add_begin = named.add_begin;
  return definition;
}

/// SentencePiece's own rule puts a word marker before every stretch of text, even one that starts with a space.
void read_prefix_rule(const Gguf& file, bool by_default, Definition& definition) {
  constexpr std::string_view key = "tokenizer.ggml.metaspace.prepend_scheme";
  const std::string_view name = file.get(key, "never");
  if (name != "never" && name != "first" && name != "always") refuse(file, key, "prepend scheme");
  if (!file.contains(key) && file.get("tokenizer.ggml.add_space_prefix", by_default)) {
    definition.normalizers.emplace_back(Prepend{std::string(word_marker)});
  }
  definition.normalizers.emplace_back(Replace{Pattern::literal(" "), std::string(word_marker)});
  if (name == "never") return;
  definition.pre_tokenizers.emplace_back(Metaspace{name == "first" ? PrependScheme::first : PrependScheme::always});
}

Merges read_scores(const Gguf& file, const Vocabulary& vocabulary) {
  const GgufValue* scores = one_per_token(file, "tokenizer.ggml.scores", vocabulary.size());
  return Merges(scores != nullptr ? scores->floats() : std::vector<float>(vocabulary.size()));
}

/// Gemma 4 spells its tokens as SentencePiece does, but lists its merges, and its scores mean nothing.
Definition read_sentencepiece(const Gguf& file, bool is_gemma4) {
  Definition definition = {.normalizers = read_normalizers(file)};
  read_prefix_rule(file, !is_gemma4, definition);
  Vocabulary vocabulary = read_vocabulary(file, Spelling::sentencepiece);
  Merges merges = is_gemma4 ? read_merges(file.at("tokenizer.ggml.merges"), vocabulary) : read_scores(file, vocabulary);
  const BpeOptions options = {
      .ignore_merges = file.get(ignore_merges_key, false),
      .unknown = read_id(file, "tokenizer.ggml.unknown_token_id", vocabulary, vocabulary.find("<unk>")),
      .fuse_unknown = file.get(fuse_unknown_key, true)};
  definition.model = Bpe(std::move(vocabulary), std::move(merges), options);
  definition.special.add_begin = true;
  return definition;
}

Definition read_wordpiece(const Gguf& file) {
  Vocabulary vocabulary = read_vocabulary(file, Spelling::wordpiece);
  // Older converters do not record the case, but only a vocabulary that keeps it has capitals.
  const bool lowercase = file.get("tokenizer.ggml.normalizer.lowercase", vocabulary.find("A") == no_token);
  const bool strip_accents = file.get("tokenizer.ggml.normalizer.strip_accents", lowercase);
  const Token unknown = read_id(file, "tokenizer.ggml.unknown_token_id", vocabulary, vocabulary.find("[UNK]"));
  if (unknown == no_token) file.at("tokenizer.ggml.tokens").reject("WordPiece needs an unknown token");
  const std::size_t max_characters = file.get(max_characters_key, WordPiece::default_max_characters);
  return {.normalizers = bert_normalizers({.strip_accents = strip_accents, .lowercase = lowercase}),
          .pre_tokenizers = {whitespace_split(), punctuation_split()},
          .model = WordPiece(std::move(vocabulary), unknown, max_characters),
          .special = {.add_begin = true}};
}

std::string read_bytes(const GgufValue& list) {
  std::string bytes;
  for (const std::int64_t byte : list.integers()) bytes += static_cast<char>(byte);
  return bytes;
}

std::vector<double> read_unigram_scores(const Gguf& file) {
  const GgufValue* exact = file.find(exact_scores_key);
  const GgufValue& list = exact != nullptr ? *exact : file.at("tokenizer.ggml.scores");
  std::vector<double> scores;
  if (exact != nullptr) {
    const std::string bytes = read_bytes(list);
    for (std::size_t at = 0; at + sizeof(double) <= bytes.size(); at += sizeof(double)) {
      std::memcpy(&scores.emplace_back(), bytes.data() + at, sizeof(double));
    }
  } else {
    for (const float score : list.floats()) scores.push_back(score_as_read(score));
  }
  if (!std::ranges::all_of(scores, [](double score) { return std::isfinite(score); }))
    list.reject("a score is not finite");
  return scores;
}

Definition read_unigram(const Gguf& file) {
  Definition definition;
  if (const GgufValue* stored = file.find(charsmap_key); stored != nullptr && stored->size() != 0) {
    auto map = Charsmap::parse(read_bytes(*stored));
    if (!map) stored->reject("the table of replacements is damaged");
    definition.normalizers.emplace_back(std::move(*map));
  }
  const bool prefix = file.get("tokenizer.ggml.add_space_prefix", true);
  const bool collapses = file.get("tokenizer.ggml.remove_extra_whitespaces", false);
  if (collapses && prefix) definition.pre_tokenizers.emplace_back(whitespace_split());
  if (collapses && !prefix) {
    definition.normalizers.emplace_back(Strip{});
    definition.normalizers.emplace_back(Replace{Pattern::linear_regex(" {2,}"), " "});
  }
  definition.pre_tokenizers.emplace_back(Metaspace{prefix ? PrependScheme::always : PrependScheme::never});
  definition.pre_tokenizers.emplace_back(marker_split());
  Vocabulary vocabulary = read_vocabulary(file, Spelling::sentencepiece);
  one_per_token(file, "tokenizer.ggml.scores", vocabulary.size());
  const Token unknown = read_id(file, "tokenizer.ggml.unknown_token_id", vocabulary, vocabulary.find("<unk>"));
  definition.model = Unigram(std::move(vocabulary), read_unigram_scores(file), unknown);
  definition.special.add_begin = true;
  return definition;
}

Definition read_model(const Gguf& file, std::string_view model, bool is_gemma4) {
  if (model == "gpt2") return read_byte_level(file);
  if (model == "llama" || model == "gemma4") return read_sentencepiece(file, is_gemma4);
  if (model != "bert" && model != "t5") refuse(file, "tokenizer.ggml.model", "tokenizer model");
  Definition definition = model == "bert" ? read_wordpiece(file) : read_unigram(file);
  if (const GgufValue* stored = file.find(steps_key)) {
    const auto name = fmt::format("{}: {}", file.path().string(), steps_key);
    const base::Json steps = base::Json::parse(stored->as_string(), {.name = name});
    definition.normalizers = text::read_normalizers(steps);
    definition.pre_tokenizers = read_pre_tokenizers(steps);
  }
  return definition;
}

/// Phi-3's added tokens take the white space after them, which only its tokenizer.json records.
bool is_phi3(const Gguf& file) {
  const std::string name = base::lower_case(file.get("general.name", ""));
  const bool named = name.find("phi-3") != std::string::npos || name.find("phi3") != std::string::npos;
  return named || file.get("general.architecture", "") == "phi3";
}

void read_flag(const GgufValue& list, bool AddedToken::* flag, std::vector<AddedToken>& added) {
  std::vector<std::int64_t> ids = list.integers();
  std::sort(ids.begin(), ids.end());
  for (AddedToken& token : added) token.*flag = std::binary_search(ids.begin(), ids.end(), token.id);
}

std::vector<AddedToken> read_added_tokens(const Gguf& file, const Vocabulary& vocabulary) {
  const bool own = std::any_of(added_token_flags.begin(), added_token_flags.end(),
                               [&](const AddedTokenFlag& flag) { return file.contains(flag.key); });
  const bool strips = !own && vocabulary.spelling() == Spelling::sentencepiece && is_phi3(file);
  std::vector<AddedToken> added;
  for (Token id = 0; vocabulary.contains(id); ++id) {
    const TokenKind kind = vocabulary.kind(id);
    if (kind != TokenKind::word && kind != TokenKind::marker && kind != TokenKind::control) continue;
    const std::string_view content = vocabulary.piece(id);
    const bool rstrip = strips && content != "<unk>" && content != "<s>" && content != "<|endoftext|>";
    added.push_back({.id = id, .content = std::string(content), .kind = kind, .rstrip = rstrip});
  }
  for (const AddedTokenFlag& flag : added_token_flags) {
    if (const GgufValue* list = file.find(flag.key)) read_flag(*list, flag.member, added);
  }
  return added;
}

void read_special_tokens(const Gguf& file, Definition& definition) {
  const Vocabulary& vocabulary = definition.vocabulary();
  const bool is_bpe = std::holds_alternative<Bpe>(definition.model);
  const bool sentencepiece = is_bpe && vocabulary.spelling() == Spelling::sentencepiece;
  SpecialTokens& special = definition.special;
  const bool wordpiece = vocabulary.spelling() == Spelling::wordpiece;
  Token begin = sentencepiece ? 1 : no_token;
  if (!is_bpe) begin = vocabulary.find(wordpiece ? "[CLS]" : "<s>");
  begin = read_id(file, "tokenizer.ggml.bos_token_id", vocabulary, begin);
  if (wordpiece) begin = read_id(file, "tokenizer.ggml.cls_token_id", vocabulary, begin);
  if (begin != no_token) special.begin = begin;
  special.add_begin = begin != no_token && file.get("tokenizer.ggml.add_bos_token", special.add_begin);
  if (sentencepiece && !file.contains(end_token_keys.front())) definition.add_end_token(2);
  for (const std::string_view key : end_token_keys) definition.add_end_token(read_id(file, key, vocabulary));
  for (const std::string_view key : {all_end_tokens_key, ollama_end_tokens_key}) {
    if (!file.contains(key)) continue;
    for (const std::int64_t id : file.at(key).integers()) definition.add_end_token(to_token(id, vocabulary));
  }
  // In Harmony, a reply has several messages, and "<|end|>" only parts them.
  const bool is_harmony = vocabulary.find("<|return|>") != no_token && vocabulary.find("<|call|>") != no_token;
  for (const std::string_view spelling : end_spellings) {
    if (is_harmony && spelling == "<|end|>") continue;
    const Token token = vocabulary.find(spelling);
    if (token != no_token && vocabulary.kind(token) == TokenKind::control) definition.add_end_token(token);
  }
}

std::vector<Slot> read_slots(const GgufValue& list) {
  const std::vector<std::int64_t> numbers = list.integers();
  std::vector<Slot> slots;
  for (std::size_t i = 0; i + 1 < numbers.size(); i += 2) {
    slots.push_back({static_cast<Token>(numbers[i]), static_cast<std::uint8_t>(numbers[i + 1])});
  }
  return slots;
}

Wrapping read_wrapping(const Gguf& file, const Definition& definition) {
  const Vocabulary& vocabulary = definition.vocabulary();
  if (const GgufValue* single = file.find(single_template_key)) {
    Wrapping wrapping = {read_slots(*single), read_slots(file.at(pair_template_key))};
    if (!wrapping.fits(vocabulary)) single->reject("the templates are damaged");
    return wrapping;
  }
  const SpecialTokens& special = definition.special;
  if (std::holds_alternative<WordPiece>(definition.model)) {
    const Token separator = read_id(file, separator_key, vocabulary, vocabulary.find("[SEP]"));
    if (!special.begin || separator == no_token) file.at("tokenizer.ggml.tokens").reject("it lacks [CLS] or [SEP]");
    return Wrapping::bert(special.begin.value_or(no_token), separator);
  }
  const bool is_unigram = std::holds_alternative<Unigram>(definition.model);
  const Token end = read_id(file, end_token_keys.front(), vocabulary, vocabulary.find("</s>"));
  const bool adds_separator = file.get("tokenizer.ggml.add_sep_token", is_unigram);
  return Wrapping::around(special.add_begin ? special.begin.value_or(no_token) : no_token,
                          file.get("tokenizer.ggml.add_eos_token", is_unigram) ? end : no_token,
                          adds_separator ? read_id(file, separator_key, vocabulary, end) : no_token);
}

}  // namespace

std::shared_ptr<const Tokenizer> load_tokenizer(const Gguf& file) {
  constexpr std::string_view key = "tokenizer.ggml.model";
  const std::string_view model = file.get(key, "none");
  if (model == "none" || model == "no_vocab") return nullptr;
  // Ollama's files of Gemma 4 say "llama", and have the true name under the other key.
  const bool is_gemma4 = model == "gemma4" || file.get("tokenizer.ggml.pre", "") == "gemma4";
  Definition definition = read_model(file, model, is_gemma4);
  definition.added = read_added_tokens(file, definition.vocabulary());
  read_special_tokens(file, definition);
  if (is_gemma4 || definition.is_gemma4()) definition.special.add_begin = definition.special.begin.has_value();
  definition.wrapping = read_wrapping(file, definition);
  return make_tokenizer(std::move(definition));
}

}  // namespace dunnock::text
