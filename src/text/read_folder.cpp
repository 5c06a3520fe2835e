#include <algorithm>
#include <map>
#include <set>

#include "base/fail.h"
#include "base/json.h"
#include "base/text_file.h"
#include "text/definition.h"
#include "text/json_model.h"
#include "text/json_steps.h"
#include "text/load.h"

namespace dunnock::text {
namespace {

using base::Json;
using std::filesystem::path;

Json load_or_empty(const path& file) { return Json::load_if_present(file).value_or(Json::parse("{}")); }

/// The files that transformers reads beside tokenizer.json.
struct Settings {
  Json tokenizer;
  Json special_tokens;
  Json generation;
  Json model;

  explicit Settings(const path& folder)
      : tokenizer(load_or_empty(folder / "tokenizer_config.json")),
        special_tokens(load_or_empty(folder / "special_tokens_map.json")),
        generation(load_or_empty(folder / "generation_config.json")),
        model(load_or_empty(folder / "config.json")) {}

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
  std::set<std::string_view> missing;
  for (const auto& [id, token] : added) ids.emplace(token.content, id);
  for (const auto* key : {"bos_token", "eos_token", "unk_token", "pad_token", "additional_special_tokens"}) {
    for (const std::string_view content : settings.named(key)) {
      if (const auto known = ids.find(content); known != ids.end()) {
        added[known->second].kind = TokenKind::control;
      } else if (kind_of_added(content) == TokenKind::marker) {
        missing.insert(content);
      }
    }
  }
  const auto add = [&](Token id, std::string_view content) {
    added.try_emplace(id, AddedToken{.id = id, .content = std::string(content)});
  };
  if (vocabulary.is_object()) {
    for (const std::string_view content : missing) {
      if (const auto id = vocabulary.get(content)) add(read_id(*id), content);
    }
    return;
  }
  for (std::size_t id = 0; id < vocabulary.size() && !missing.empty(); ++id) {
    const std::string_view content = vocabulary.at(id).at(0).as_string();
    if (missing.erase(content) != 0) add(static_cast<Token>(id), content);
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

void read_special_tokens(const Settings& settings, Definition& definition) {
  const Vocabulary& vocabulary = definition.vocabulary();
  SpecialTokens& special = definition.special;
  // What the post-processor puts after a text ends it, so a prompt gets only what comes before.
  if (const Token leading = definition.wrapping.single.front().token; leading >= 0) special.begin = leading;
  special.add_begin = special.begin.has_value();
  if (const auto begin = tokens_for("bos", settings, vocabulary); !special.begin && !begin.empty()) {
    special.begin = begin.front();
  }
  if (definition.is_gemma4()) special.add_begin = special.begin.has_value();
  for (const Token token : tokens_for("eos", settings, vocabulary)) definition.add_end_token(token);
  if (special.end.empty()) definition.add_end_token(definition.wrapping.single.back().token);
  if (const auto stops = settings.generation.get("stop_strings")) add_stop_strings(*stops, definition);
}

}  // namespace

std::optional<Definition> read_definition(const path& folder) {
  if (!base::is_present(folder / "tokenizer.json")) {
    for (const auto* other : {"tokenizer.model", "vocab.json", "tekken.json", "vocab.txt", "sentencepiece.bpe.model"}) {
      if (!base::is_present(folder / other)) continue;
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
  definition.model = read_model(root.at("model"), added, byte_level);
  for (auto& [id, token] : added) definition.added.push_back(std::move(token));
  definition.wrapping = read_wrapping(root, definition.vocabulary());
  read_special_tokens(settings, definition);
  if (!std::holds_alternative<Bpe>(definition.model)) {
    const auto part = [&](std::string_view key) { return root.get(key).value_or(Json()).dump(); };
    definition.steps =
        fmt::format(R"({{"normalizer":{},"pre_tokenizer":{}}})", part("normalizer"), part("pre_tokenizer"));
  }
  return definition;
}

std::shared_ptr<const Tokenizer> load_tokenizer(const path& folder) {
  auto definition = read_definition(folder);
  return definition ? make_tokenizer(std::move(*definition)) : nullptr;
}

}  // namespace dunnock::text
