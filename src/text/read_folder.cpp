#include <algorithm>
#include <map>

#include "base/fail.h"
#include "base/json.h"
#include "base/utf8.h"
#include "text/definition.h"
#include "text/json_steps.h"
#include "text/load.h"

namespace dunnock::text {
namespace {

using base::Json;
using std::filesystem::path;
using AddedTokens = std::map<Token, AddedToken>;

bool is_there(const path& file) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(file, ignored));
}

Json load_if_there(const path& file) { return is_there(file) ? Json::load(file) : Json::parse("{}"); }

/// The files that transformers reads beside tokenizer.json.
struct Settings {
  Json tokenizer;
  Json special_tokens;
  Json generation;
  Json model;

  explicit Settings(const path& folder)
      : tokenizer(load_if_there(folder / "tokenizer_config.json")),
        special_tokens(load_if_there(folder / "special_tokens_map.json")),
        generation(load_if_there(folder / "generation_config.json")),
        model(load_if_there(folder / "config.json")) {}

  /// The spellings of the tokens under a key such as "eos_token".
  std::vector<std::string_view> named(std::string_view key) const {
    const auto spelling = [](const Json& token) {
      return (token.is_object() ? token.at("content") : token).as_string();
    };
    const auto value = tokenizer.get(key) ? tokenizer.get(key) : special_tokens.get(key);
    if (!value) return {};
    if (!value->is_array()) return {spelling(*value)};
    std::vector<std::string_view> spellings;
    for (const Json& token : value->items()) spellings.push_back(spelling(token));
    return spellings;
  }

  /// The ids under a key such as "eos_token_id".
  std::vector<Token> numbered(std::string_view key) const {
    auto value = generation.get(key) ? generation.get(key) : model.get(key);
    if (const auto inner = model.get("text_config"); inner && !value) value = inner->get(key);
    if (!value) return {};
    if (!value->is_array()) return {value->as<Token>()};
    std::vector<Token> ids;
    for (const Json& id : value->items()) ids.push_back(id.as<Token>());
    return ids;
  }
};

Token read_id(const Json& id) {
  if (id.as<std::size_t>() >= max_tokens) id.reject(fmt::format("token ids must be below {}", max_tokens));
  return id.as<Token>();
}

AddedToken read_added_token(const Json& token, Token id) {
  const std::string_view content = token.at("content").as_string();
  const bool special = token.get("special", false);
  return {.id = id,
          .content = std::string(content),
          .kind = special ? TokenKind::control : kind_of_added(content),
          .lstrip = token.get("lstrip", false),
          .rstrip = token.get("rstrip", false),
          .single_word = token.get("single_word", false),
          .normalized = token.get("normalized", !special)};
}

/// Whatever the settings name as special is a control token, even where tokenizer.json does not say so.
void mark_named_tokens(const Json& vocabulary, const Settings& settings, AddedTokens& added) {
  std::map<std::string_view, Token> ids;
  for (const auto& [id, token] : added) ids.emplace(token.content, id);
  for (const auto* key : {"bos_token", "eos_token", "unk_token", "pad_token", "additional_special_tokens"}) {
    for (const std::string_view content : settings.named(key)) {
      if (const auto known = ids.find(content); known != ids.end()) {
        added[known->second].kind = TokenKind::control;
      } else if (const auto id = vocabulary.get(content); id && kind_of_added(content) == TokenKind::marker) {
        added.try_emplace(read_id(*id), AddedToken{.id = read_id(*id), .content = std::string(content)});
      }
    }
  }
}

AddedTokens read_added_tokens(const Json& root, const Settings& settings) {
  AddedTokens added;
  if (const auto tokens = root.get("added_tokens")) {
    for (const Json& token : tokens->items()) {
      const Token id = read_id(token.at("id"));
      added[id] = read_added_token(token, id);
    }
  }
  if (const auto tokens = settings.tokenizer.get("added_tokens_decoder")) {
    for (const auto& [key, token] : tokens->members()) {
      const Token id = read_id(Json::parse(key, {.name = "an id in tokenizer_config.json's added_tokens_decoder"}));
      added.try_emplace(id, read_added_token(token, id));
    }
  }
  mark_named_tokens(root.at("model").at("vocab"), settings, added);
  return added;
}

void check_model(const Json& model) {
  if (model.get("type", "BPE") != "BPE") reject_step(model, "tokenizer model");
  if (!model.contains("merges")) model.reject("unsupported tokenizer model: only BPE is known", ErrorKind::unsupported);
  for (const auto* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model.get(key, "").empty()) model.reject(fmt::format("unsupported option '{}'", key), ErrorKind::unsupported);
  }
  if (model.get("dropout", 0.0) != 0) model.reject("unsupported option 'dropout'", ErrorKind::unsupported);
}

Vocabulary read_vocabulary(const Json& model, const AddedTokens& added, Spelling spelling) {
  std::vector<std::string_view> pieces;
  std::vector<TokenKind> kinds;
  // Every id below the highest takes memory, however small the file is.
  constexpr std::size_t max_unused_ids = 65536;
  const std::size_t count = model.at("vocab").size() + added.size();
  const auto make_room = [&](Token id) {
    if (std::cmp_greater_equal(id, count + max_unused_ids)) {
      model.reject(fmt::format("the id {} leaves more than {} ids unused", id, max_unused_ids));
    }
    pieces.resize(std::max<std::size_t>(pieces.size(), id + 1));
    kinds.resize(pieces.size(), TokenKind::unused);
  };
  const bool has_bytes = spelling == Spelling::sentencepiece && model.get("byte_fallback", false);
  for (const auto& [piece, value] : model.at("vocab").members()) {
    const Token id = read_id(value);
    make_room(id);
    if (kinds[id] != TokenKind::unused) value.reject(fmt::format("two tokens have the id {}", id));
    pieces[id] = piece;
    kinds[id] = has_bytes && byte_of_piece(piece) ? TokenKind::byte : TokenKind::normal;
  }
  for (const auto& [id, token] : added) {
    make_room(id);
    if (token.kind == TokenKind::word && pieces[id] == token.content) continue;  // Merging can make it too.
    pieces[id] = token.content;
    kinds[id] = token.kind;
  }
  return {pieces, std::move(kinds), spelling};
}

/// A merge is a pair of strings, or in older files one string with a space between the two.
std::pair<std::string_view, std::string_view> read_merge(const Json& merge) {
  if (merge.is_array() && merge.size() == 2) return {merge.at(0).as_string(), merge.at(1).as_string()};
  const std::string_view text = merge.as_string();
  const std::size_t space = text.find(' ');
  if (space == std::string_view::npos) merge.reject("a merge needs two parts");
  return {text.substr(0, space), text.substr(space + 1)};
}

Merges read_merges(const Json& list, const Vocabulary& vocabulary) {
  Merges merges(vocabulary, list.size());
  for (const Json& merge : list.items()) {
    if (merge.is_string() && merge.as_string().starts_with("#version")) continue;
    const auto [left, right] = read_merge(merge);
    if (!merges.add(vocabulary, left, right)) {
      merge.reject(fmt::format("the vocabulary lacks '{}{}'", base::printable(left), base::printable(right)));
    }
  }
  return merges;
}

Bpe read_model(const Json& model, const AddedTokens& added, Spelling spelling) {
  Vocabulary vocabulary = read_vocabulary(model, added, spelling);
  Merges merges = read_merges(model.at("merges"), vocabulary);
  const auto unknown = model.get("unk_token");
  const BpeOptions options = {.ignore_merges = model.get("ignore_merges", false),
                              .byte_fallback = model.get("byte_fallback", false),
                              .unknown = unknown ? vocabulary.find(unknown->as_string()) : no_token,
                              .fuse_unknown = model.get("fuse_unk", false)};
  return {std::move(vocabulary), std::move(merges), options};
}

/// The token that the post-processor puts before a text. What it puts after ends a text, so a prompt goes without.
std::optional<Token> read_leading_token(const Json& root, const Vocabulary& vocabulary) {
  std::optional<Token> leading;
  for (const Json& step : flattened_steps(root, "post_processor")) {
    if (step.at("type").as_string() == "ByteLevel") continue;
    if (step.at("type").as_string() != "TemplateProcessing") reject_step(step, "post-processor");
    for (const Json& item : step.at("single").items()) {
      const auto special = item.get("SpecialToken");
      if (!special) break;
      for (const Json& id : step.at("special_tokens").at(special->at("id").as_string()).at("ids").items()) {
        if (leading) step.reject("unsupported template: several tokens start a text", ErrorKind::unsupported);
        leading = read_id(id);
        if (!vocabulary.contains(*leading)) id.reject("the vocabulary has no such token");
      }
    }
  }
  return leading;
}

/// The tokens for "bos" or "eos": the tokenizer's own first, then the model's.
std::vector<Token> tokens_for(const std::string& role, const Settings& settings, const Vocabulary& vocabulary) {
  std::vector<Token> tokens;
  for (const std::string_view content : settings.named(role + "_token")) tokens.push_back(vocabulary.find(content));
  for (const Token id : settings.numbered(role + "_token_id")) tokens.push_back(id);
  std::erase_if(tokens, [&](Token token) { return !vocabulary.contains(token); });
  return tokens;
}

/// One string or a list. Models list the markers that end a turn there.
void add_stop_strings(const Json& stops, Definition& definition) {
  if (stops.is_array()) {
    for (const Json& stop : stops.items()) add_stop_strings(stop, definition);
    return;
  }
  const auto token = std::ranges::find(definition.added, stops.as_string(), &AddedToken::content);
  if (token == definition.added.end() || token->kind != TokenKind::control) {
    stops.reject("only a control token is supported here; remove it, and pass it as a stop", ErrorKind::unsupported);
  }
  definition.add_end_token(token->id);
}

void read_special_tokens(const Json& root, const Settings& settings, Definition& definition) {
  const Vocabulary& vocabulary = definition.model.vocabulary();
  SpecialTokens& special = definition.special;
  special.begin = read_leading_token(root, vocabulary);
  special.add_begin = special.begin.has_value();
  if (const auto begin = tokens_for("bos", settings, vocabulary); !special.begin && !begin.empty()) {
    special.begin = begin.front();
  }
  if (definition.is_gemma4()) special.add_begin = special.begin.has_value();
  for (const Token token : tokens_for("eos", settings, vocabulary)) definition.add_end_token(token);
  if (const auto stops = settings.generation.get("stop_strings")) add_stop_strings(*stops, definition);
}

}  // namespace

std::optional<Definition> read_definition(const path& folder) {
  if (!is_there(folder / "tokenizer.json")) {
    for (const auto* other : {"tokenizer.model", "vocab.json", "tekken.json"}) {
      if (!is_there(folder / other)) continue;
      fail(ErrorKind::unsupported, "{} has {} but no tokenizer.json, which transformers' save_pretrained writes",
           folder.string(), other);
    }
    return std::nullopt;
  }
  const Json root = Json::load(folder / "tokenizer.json");
  const Settings settings(folder);
  check_model(root.at("model"));
  check_decoder(root);
  Definition definition = {.normalizers = read_normalizers(root), .pre_tokenizers = read_pre_tokenizers(root)};
  const bool byte_level = std::any_of(definition.pre_tokenizers.begin(), definition.pre_tokenizers.end(),
                                      [](const auto& step) { return std::holds_alternative<ByteLevel>(step); });
  AddedTokens added = read_added_tokens(root, settings);
  definition.model = read_model(root.at("model"), added, byte_level ? Spelling::byte_level : Spelling::sentencepiece);
  for (auto& [id, token] : added) definition.added.push_back(std::move(token));
  read_special_tokens(root, settings, definition);
  return definition;
}

std::shared_ptr<const Tokenizer> load_tokenizer(const path& folder) {
  auto definition = read_definition(folder);
  return definition ? make_tokenizer(std::move(*definition)) : nullptr;
}

}  // namespace dunnock::text
