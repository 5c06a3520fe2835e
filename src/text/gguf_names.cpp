#include "text/gguf_names.h"

#include <algorithm>

#include "text/pre_tokenizer.h"

namespace dunnock::text {
namespace {

constexpr std::string_view llama3 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
                                    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view qwen2 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
                                   R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view qwen35 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
                                    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view tekken = R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
                                    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
                                    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view gpt4o =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

}  // namespace

std::span<const NamedPreTokenizer> named_pre_tokenizers() {
  static const std::vector<NamedPreTokenizer> table = {
      {{"gpt-2", "phi-2", "mpt", "olmo", "gigachat", "mellum", "trillion", "granite-docling"}, {gpt2_pattern}},
      {{"smollm", "refact", "starcoder", "command-r", "exaone", "minerva-7b"}, {digit_pattern, gpt2_pattern}},
      {{"llama-bpe", "llama3", "llama-v3", "falcon3", "lfm2", "midm-2.0"}, {llama3}, true, true},
      {{"dbrx", "smaug-bpe"}, {llama3}},
      {{"qwen2", "deepseek-r1-qwen", "stablelm2", "megrez"}, {qwen2}},
      {{"qwen35"}, {qwen35}},
      {{"tekken", "pixtral"}, {tekken}, true, true},
      {{"gpt-4o", "llama4"}, {gpt4o}},
  };
  return table;
}

std::string to_marked(std::string_view piece) {
  if (piece.starts_with(continuation_prefix)) return std::string(piece.substr(continuation_prefix.size()));
  return std::string(word_marker).append(piece);
}

std::string from_marked(std::string_view piece) {
  if (piece.starts_with(word_marker) && piece != word_marker) return std::string(piece.substr(word_marker.size()));
  // Some converters leave tokens such as "[unused0]" as they are.
  const bool is_bracketed = piece.starts_with('[') && piece.ends_with(']');
  return std::string(is_bracketed ? "" : continuation_prefix).append(piece);
}

bool is_named_pattern(std::string_view pattern) {
  const auto has_it = [&](const NamedPreTokenizer& named) { return std::ranges::count(named.patterns, pattern) != 0; };
  return std::ranges::any_of(named_pre_tokenizers(), has_it);
}

}  // namespace dunnock::text
