#include "text/json_model.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/utf8.h"
#include "text/json_steps.h"

namespace dunnock::text {
namespace {

using base::Json;

/// Older files leave the type out.
std::string_view model_type_of(const Json& model) {
  if (const auto type = model.get("type")) return type->as_string();
  if (model.contains("merges")) return "BPE";
  if (model.contains("max_input_chars_per_word")) return "WordPiece";
  if (model.at("vocab").is_array()) return "Unigram";
  model.reject("unsupported tokenizer model: only BPE, WordPiece and Unigram are known", ErrorKind::unsupported);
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
  const bool has_bytes = model.get("byte_fallback", false) && spelling == Spelling::sentencepiece;
  const auto place = [&](std::string_view piece, Token id) {
    make_room(id);
    if (kinds[id] != TokenKind::unused) model.at("vocab").reject(fmt::format("two tokens have the id {}", id));
    pieces[id] = piece;
    kinds[id] = has_bytes && byte_of_piece(piece) ? TokenKind::byte : TokenKind::normal;
  };
  if (model_type_of(model) == "Unigram") {
    for (const Json& entry : model.at("vocab").items())
      place(entry.at(0).as_string(), static_cast<Token>(pieces.size()));
  } else {
    for (const auto& [piece, id] : model.at("vocab").members()) place(piece, read_id(id));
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

Bpe read_bpe(const Json& model, const AddedTokens& added, Spelling spelling) {
  Vocabulary vocabulary = read_vocabulary(model, added, spelling);
  Merges merges = read_merges(model.at("merges"), vocabulary);
  const auto unknown = model.get("unk_token");
  const BpeOptions options = {.ignore_merges = model.get("ignore_merges", false),
                              .unknown = unknown ? vocabulary.find(unknown->as_string()) : no_token,
                              .fuse_unknown = model.get("fuse_unk", false)};
  return {std::move(vocabulary), std::move(merges), options};
}

WordPiece read_wordpiece(const Json& model, const AddedTokens& added) {
  Vocabulary vocabulary = read_vocabulary(model, added, Spelling::wordpiece);
  const std::string_view name = model.get("unk_token", "[UNK]");
  const Token unknown = vocabulary.find(name);
  if (unknown == no_token) model.reject(fmt::format("the vocabulary lacks its unk_token '{}'", base::printable(name)));
  return {std::move(vocabulary), unknown, model.get("max_input_chars_per_word", WordPiece::default_max_characters)};
}

Unigram read_unigram(const Json& model, const AddedTokens& added, Spelling spelling) {
  std::vector<double> scores;
  for (const Json& entry : model.at("vocab").items()) {
    scores.push_back(score_as_read(entry.at(1).as_double()));
    if (!std::isfinite(static_cast<float>(scores.back()))) entry.reject("a score must be finite");
  }
  const auto unknown = model.get("unk_id");
  if (unknown && unknown->as<std::size_t>() >= scores.size()) unknown->reject("the vocabulary has no such token");
  return {read_vocabulary(model, added, spelling), std::move(scores), unknown ? read_id(*unknown) : no_token};
}

}  // namespace

Token read_id(const Json& id) {
  if (id.as<std::size_t>() >= max_tokens) id.reject(fmt::format("token ids must be below {}", max_tokens));
  return id.as<Token>();
}

void check_model(const Json& model) {
  const std::string_view type = model_type_of(model);
  if (type != "BPE" && type != "WordPiece" && type != "Unigram") reject_step(model, "tokenizer model");
  const auto require = [&](std::string_view key, std::string_view wanted) {
    if (model.get(key, wanted) != wanted)
      model.reject(fmt::format("unsupported option '{}'", key), ErrorKind::unsupported);
  };
  require("continuing_subword_prefix", type == "WordPiece" ? continuation_prefix : "");
  require("end_of_word_suffix", "");
  if (model.get("dropout", 0.0) != 0) model.reject("unsupported option 'dropout'", ErrorKind::unsupported);
}

WordModel read_model(const Json& model, const AddedTokens& added, bool byte_level) {
  const Spelling spelling = byte_level ? Spelling::byte_level : Spelling::sentencepiece;
  if (model_type_of(model) == "BPE") return read_bpe(model, added, spelling);
  if (model_type_of(model) == "Unigram") return read_unigram(model, added, spelling);
  if (byte_level) model.reject("unsupported tokenizer model: WordPiece after ByteLevel", ErrorKind::unsupported);
  return read_wordpiece(model, added);
}

}  // namespace dunnock::text
