#include "text/json_steps.h"

#include "base/base64.h"
#include "base/fail.h"
#include "base/utf8.h"
#include "text/gguf_names.h"
#include "text/spelling.h"
#include "text/unicode.h"

namespace dunnock::text {
namespace {

using base::Json;

constexpr std::size_t max_steps = 64;

std::string_view type_of(const Json& step) { return step.at("type").as_string(); }

void flatten(const Json& step, std::vector<Json>& steps) {
  if (type_of(step) != "Sequence") {
    steps.push_back(step);
    if (steps.size() > max_steps) step.reject(fmt::format("more than {} steps", max_steps), ErrorKind::unsupported);
    return;
  }
  for (const auto& [key, value] : step.members()) {
    if (!value.is_array()) continue;
    for (const Json& inner : value.items()) flatten(inner, steps);
  }
}

Pattern read_pattern(const Json& step) {
  const Json pattern = step.at("pattern");
  if (const auto literal = pattern.get("String")) return Pattern::literal(literal->as<std::string>());
  const auto source = pattern.at("Regex").as<std::string>();
  return is_named_pattern(source) ? Pattern::linear_regex(source) : Pattern::regex(source);
}

Charsmap read_charsmap(const Json& encoded) {
  auto map = Charsmap::parse(base::decode_base64(encoded.as_string()).value_or(""));
  if (!map) encoded.reject("the table of replacements is damaged");
  return std::move(*map);
}

Normalizer read_normalizer(const Json& step) {
  const std::string_view type = type_of(step);
  if (type == "NFC") return NormalForm::nfc;
  if (type == "NFD") return NormalForm::nfd;
  if (type == "NFKC") return NormalForm::nfkc;
  if (type == "NFKD") return NormalForm::nfkd;
  if (type == "Lowercase") return Lowercase{};
  if (type == "Prepend") return Prepend{step.at("prepend").as<std::string>()};
  if (type == "Replace") return Replace{read_pattern(step), step.at("content").as<std::string>()};
  if (type == "Strip") return Strip{step.get("strip_left", true), step.get("strip_right", true)};
  if (type == "Precompiled") return read_charsmap(step.at("precompiled_charsmap"));
  reject_step(step, "normalizer");
}

void append_normalizer(const Json& step, std::vector<Normalizer>& steps) {
  if (type_of(step) == "BertNormalizer") {
    const bool lowercase = step.get("lowercase", true);
    const auto parts = bert_normalizers({.clean_text = step.get("clean_text", true),
                                         .space_chinese = step.get("handle_chinese_chars", true),
                                         .strip_accents = step.get("strip_accents", lowercase),
                                         .lowercase = lowercase});
    steps.insert(steps.end(), parts.begin(), parts.end());
  } else {
    steps.push_back(read_normalizer(step));
  }
}

SplitBehavior read_behavior(const Json& step) {
  const std::string_view name = step.get("behavior", "Isolated");
  if (name == "Removed") return SplitBehavior::removed;
  if (name == "Isolated") return SplitBehavior::isolated;
  if (name == "MergedWithPrevious") return SplitBehavior::merged_with_previous;
  if (name == "MergedWithNext") return SplitBehavior::merged_with_next;
  if (name == "Contiguous") return SplitBehavior::contiguous;
  step.reject(fmt::format("unsupported behavior '{}'", base::printable(name)), ErrorKind::unsupported);
}

PrependScheme read_scheme(const Json& step) {
  if (!step.get("add_prefix_space", true)) return PrependScheme::never;
  const std::string_view name = step.get("prepend_scheme", "always");
  if (name == "never") return PrependScheme::never;
  if (name == "first") return PrependScheme::first;
  if (name == "always") return PrependScheme::always;
  step.reject(fmt::format("unsupported prepend_scheme '{}'", base::printable(name)), ErrorKind::unsupported);
}

void check_replacement(const Json& metaspace) {
  if (metaspace.get("replacement", word_marker) == word_marker) return;
  metaspace.reject("unsupported Metaspace replacement: only U+2581 can mark a word", ErrorKind::unsupported);
}

void append_pre_tokenizer(const Json& step, std::vector<PreTokenizer>& steps) {
  const auto split = [&](std::string_view regex, SplitBehavior behavior) {
    steps.emplace_back(Split{Pattern::linear_regex(std::string(regex)), behavior});
  };
  const std::string_view type = type_of(step);
  if (type == "Split") {
    steps.emplace_back(Split{read_pattern(step), read_behavior(step), step.get("invert", false)});
  } else if (type == "Digits") {
    split(digit_pattern, step.get("individual_digits", false) ? SplitBehavior::isolated : SplitBehavior::contiguous);
  } else if (type == "Punctuation") {
    steps.emplace_back(punctuation_split(read_behavior(step)));
  } else if (type == "WhitespaceSplit" || type == "Whitespace" || type == "BertPreTokenizer") {
    steps.emplace_back(whitespace_split());
    if (type == "Whitespace")
      steps.emplace_back(Split{Pattern::character(is_word_character), SplitBehavior::contiguous});
    if (type == "BertPreTokenizer") steps.emplace_back(punctuation_split());
  } else if (type == "ByteLevel") {
    if (step.get("add_prefix_space", true)) steps.emplace_back(PrefixSpace{});
    if (step.get("use_regex", true)) split(gpt2_pattern, SplitBehavior::isolated);
    steps.emplace_back(ByteLevel{});
  } else if (type == "Metaspace") {
    check_replacement(step);
    steps.emplace_back(Metaspace{read_scheme(step)});
    if (step.get("split", true)) steps.emplace_back(marker_split());
  } else {
    reject_step(step, "pre-tokenizer");
  }
}

bool only_unspells(const Json& decoder) {
  const std::string_view type = type_of(decoder);
  if (type == "Replace")
    return read_pattern(decoder).source() == word_marker && decoder.at("content").as_string() == " ";
  if (type == "Strip")
    return decoder.get("content", " ") == " " && decoder.get("start", 0) <= 1 && decoder.get("stop", 0) == 0;
  if (type == "Metaspace") return decoder.get("replacement", word_marker) == word_marker;
  if (type == "WordPiece") return decoder.get("prefix", continuation_prefix) == continuation_prefix;
  return type == "ByteLevel" || type == "ByteFallback" || type == "Fuse";
}

}  // namespace

std::vector<Json> flattened_steps(const Json& root, std::string_view key) {
  std::vector<Json> steps;
  if (const auto step = root.get(key)) flatten(*step, steps);
  return steps;
}

void reject_step(const Json& step, std::string_view what) {
  step.reject(fmt::format("unsupported {} '{}'", what, base::printable(type_of(step))), ErrorKind::unsupported);
}

std::vector<Normalizer> read_normalizers(const Json& root) {
  std::vector<Normalizer> steps;
  for (const Json& step : flattened_steps(root, "normalizer")) append_normalizer(step, steps);
  return steps;
}

std::vector<PreTokenizer> read_pre_tokenizers(const Json& root) {
  std::vector<PreTokenizer> steps;
  bool spelled = false;
  for (const Json& step : flattened_steps(root, "pre_tokenizer")) {
    if (type_of(step) == "ByteLevel" && std::exchange(spelled, true)) reject_step(step, "second pre-tokenizer");
    append_pre_tokenizer(step, steps);
  }
  return steps;
}

void check_decoder(const Json& root) {
  for (const Json& step : flattened_steps(root, "decoder")) {
    if (!only_unspells(step)) reject_step(step, "decoder");
  }
}

}  // namespace dunnock::text
