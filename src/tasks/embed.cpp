#include "tasks/embed.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/fail.h"
#include "base/utf8.h"
#include "tasks/text_runner.h"
#include "text/effort.h"
#include "text/normalizer.h"

namespace dunnock::tasks {
namespace {

std::string prompt_of(const EmbeddingSettings& settings, const EmbedOptions& options) {
  const std::string& wanted = options.prompt_name;
  if (options.prompt) {
    if (!wanted.empty()) fail(ErrorKind::invalid_argument, "give either a prompt or a prompt's name, and not both");
    require_utf8(*options.prompt, "the prompt");
    return *options.prompt;
  }
  std::vector<std::string> names = {wanted};
  if (wanted == "document") names.insert(names.end(), {"passage", "corpus"});
  const bool suits_any = wanted.empty() || wanted == "query" || wanted == "document";
  if (suits_any) names.push_back(settings.default_prompt_name);
  for (const std::string& name : names) {
    if (const auto found = settings.prompts.find(name); found != settings.prompts.end()) return found->second;
  }
  if (suits_any) return {};
  std::string known = "query, document";
  for (const auto& [name, text] : settings.prompts) {
    if (name != "query" && name != "document") known += ", " + base::printable(name);
  }
  fail(ErrorKind::invalid_argument, "the model has no prompt named \"{}\" (known: {})", base::printable(wanted), known);
}

/// Gives each text its prompt and its special tokens.
class Preparer {
 public:
  Preparer(const Runtime& runtime, const EmbeddingSettings& settings, const EmbedOptions& options)
      : tokenizer_(runtime.require_tokenizer()),
        settings_(settings),
        control_tokens_(options.control_tokens),
        limit_(runtime, settings.max_tokens, options.truncate),
        prompt_(prompt_of(settings, options)),
        special_tokens_(tokenizer_.wrap({}, std::nullopt).tokens.size()) {
    if (prompt_.empty()) return;
    const std::vector<Token> alone =
        tokenizer_.wrap(encode(limit_.useful_part(prompt_, "the prompt")), std::nullopt).tokens;
    // Or cutting would give every text the prompt's embedding.
    limit_.room_beside(alone.size());
    if (!settings.pools_prompt && !alone.empty())
      unpooled_ = alone.size() - (tokenizer_.is_control(alone.back()) ? 1 : 0);
  }

  TokenizedText tokenize(std::string_view text, std::string_view what) const {
    std::vector<Token> tokens = encode(prompt_ + std::string(limit_.useful_part(text, what)));
    if (!limit_.fits(tokens.size() + special_tokens_, what)) tokens.resize(limit_.room_beside(special_tokens_));
    TokenizedText tokenized = {.input = tokenizer_.wrap(tokens, std::nullopt)};
    const std::size_t size = tokenized.input.tokens.size();
    if (size == 0) fail(ErrorKind::invalid_argument, "{} has no tokens, and the model adds none", what);
    tokenized.first_pooled = settings_.pooling == Pooling::last ? size - 1 : std::min(unpooled_, size - 1);
    tokenized.pooled = settings_.pooling == Pooling::mean ? size - tokenized.first_pooled : 1;
    return tokenized;
  }

 private:
  std::vector<Token> encode(std::string_view text) const {
    // The prompt may spell control tokens, whatever the text may do.
    const TextRange own = {std::min(prompt_.size(), text.size()), text.size()};
    std::vector<TextRange> plain(control_tokens_ ? 0 : 1, own);
    if (!settings_.lower_case) return tokenizer_.encode(text, {.plain = plain});
    const text::Normalizer lower = text::Lowercase{};
    text::Effort effort(text.size());
    const std::string lowered = text::normalize({&lower, 1}, text, false, effort, plain);
    return tokenizer_.encode(lowered, {.plain = plain});
  }

  const Tokenizer& tokenizer_;
  const EmbeddingSettings& settings_;
  bool control_tokens_;
  LengthLimit limit_;
  std::string prompt_;
  std::size_t special_tokens_;
  std::size_t unpooled_ = 0;
};

void normalize(std::span<float> values) {
  double squares = 0;
  for (const double value : values) squares += value * value;
  const double length = std::max(std::sqrt(squares), 1e-12);
  for (float& value : values) value = static_cast<float>(value / length);
}

}  // namespace

Embeddings embed(const Runtime& runtime, const EmbeddingSettings& settings, std::span<const std::string> texts,
                 const EmbedOptions& options) {
  const std::size_t width = runtime.executor->info().hidden_size;
  if (options.dimensions > width) {
    fail(ErrorKind::invalid_argument, "dimensions is {}, but the model's embeddings have {}", options.dimensions,
         width);
  }
  const Preparer preparer(runtime, settings, options);
  Embeddings result = {.dimensions = options.dimensions == 0 ? width : options.dimensions};
  std::vector<TokenizedText> inputs;
  for (const std::string& text : texts) {
    check_cancel(options.cancel, "the call");
    inputs.push_back(
        preparer.tokenize(text, texts.size() == 1 ? "the text" : fmt::format("the text at index {}", inputs.size())));
    result.token_counts.push_back(inputs.back().input.tokens.size());
  }
  result.values.resize(texts.size() * result.dimensions);
  const auto take = [&](std::size_t text, std::span<const float> hidden) {
    const auto row = std::span(result.values).subspan(text * result.dimensions, result.dimensions);
    std::copy_n(hidden.begin(), row.size(), row.begin());
    if (options.normalize.value_or(settings.normalize)) normalize(row);
  };
  run_texts(runtime, inputs, {options.progress, options.cancel, take});
  return result;
}

}  // namespace dunnock::tasks
