#include <algorithm>
#include <cmath>
#include <utility>

#include "base/fail.h"
#include "base/math.h"
#include "tasks/embed.h"
#include "tasks/text_runner.h"

namespace dunnock::tasks {
namespace {

/// How many tokens of each to keep, so that they fit the room. The longer is cut first, as `tokenizers` does it.
std::pair<std::size_t, std::size_t> longest_first(std::size_t query, std::size_t document, std::size_t room) {
  const std::size_t shorter = std::min({query, document, room / 2});
  const std::size_t longer = std::min(std::max(query, document), room - shorter);
  return query > document ? std::pair(longer, shorter) : std::pair(shorter, longer);
}

/// A query and a document, joined by the tokenizer.
class CrossEncoderPairs {
 public:
  CrossEncoderPairs(const Tokenizer& tokenizer, const LengthLimit& limit, std::string_view query)
      : tokenizer_(tokenizer),
        limit_(limit),
        query_(encode(query)),
        special_tokens_(tokenizer.wrap({}, std::span<const Token>()).tokens.size()) {}

  TokenizedText tokenize(std::string_view text, std::string_view what) const {
    const std::vector<Token> document = encode(text);
    std::pair kept = {query_.size(), document.size()};
    if (!limit_.fits(kept.first + kept.second + special_tokens_, what)) {
      kept = longest_first(kept.first, kept.second, limit_.room_beside(special_tokens_));
    }
    return {.input = tokenizer_.wrap(std::span(query_).first(kept.first), std::span(document).first(kept.second)),
            .pooled = 1};
  }

 private:
  std::vector<Token> encode(std::string_view text) const { return tokenizer_.encode(text, {.control_tokens = false}); }

  const Tokenizer& tokenizer_;
  const LengthLimit& limit_;
  std::vector<Token> query_;
  std::size_t special_tokens_;
};

/// A prompt in the making, in which only the model's own parts can spell control tokens.
struct Marked {
  std::string text = {};
  std::vector<TextRange> plain = {};

  Marked with(std::string_view own, std::string_view users = {}) const {
    Marked result = *this;
    result.text.append(own).append(users);
    if (!users.empty()) result.plain.push_back({text.size() + own.size(), result.text.size()});
    return result;
  }
};

/// Takes what stands before `slot` off the start of `prompt`, and the slot too.
std::string_view take_until(std::string_view& prompt, std::string_view slot) {
  const std::size_t at = prompt.find(slot);
  if (at == std::string_view::npos) fail(ErrorKind::invalid_argument, "the reranker's prompt lacks {}", slot);
  return std::exchange(prompt, prompt.substr(at + slot.size())).substr(0, at);
}

constexpr std::string_view instruction_slot = "{instruction}";

/// A query and a document in a decoder's prompt.
class PromptedPairs {
 public:
  PromptedPairs(const Runtime& runtime, const RerankSettings& settings, const LengthLimit& limit,
                std::string_view instruction, std::string_view query)
      : runtime_(runtime), limit_(limit), pools_(settings.answers.empty()), query_(query), end_(settings.prompt) {
    if (end_.find(instruction_slot) != std::string_view::npos)
      start_ = start_.with(take_until(end_, instruction_slot), instruction);
    start_ = start_.with(take_until(end_, "{query}"));
    between_ = take_until(end_, "{document}");
  }

  TokenizedText tokenize(std::string_view document, std::string_view what) const {
    std::vector<Token> tokens = encode(start_.with({}, query_).with(between_, document).with(end_), true);
    if (!limit_.fits(tokens.size(), what)) tokens = cut(document);
    const std::size_t last = tokens.size() - 1;
    return {.input = {.tokens = std::move(tokens)}, .first_pooled = last, .pooled = pools_ ? 1U : 0U};
  }

 private:
  std::vector<Token> encode(const Marked& prompt, bool at_start) const {
    return runtime_.encode_prompt(prompt.text, {.at_start = at_start, .plain = prompt.plain});
  }

  /// The end of the prompt always stays, since the answer follows it.
  std::vector<Token> cut(std::string_view document) const {
    const std::vector<Token> end = encode(Marked().with(end_), false);
    const std::size_t start = encode(start_, true).size();
    const std::size_t between = encode(Marked().with(between_), false).size();
    const std::size_t room = limit_.room_beside(start + between + end.size());
    std::vector<Token> tokens = encode(start_.with({}, query_), true);
    const std::vector<Token> rest = encode(Marked().with(between_, document), false);
    const std::size_t query = std::max(tokens.size(), start) - start;
    const std::size_t kept = longest_first(query, std::max(rest.size(), between) - between, room).first;
    if (kept == query) {
      tokens = encode(start_.with({}, query_).with(between_, document), true);
    } else {
      tokens.resize(start + kept);
      tokens.insert(tokens.end(), rest.begin(), rest.end());
    }
    tokens.resize(std::min(tokens.size(), start + between + room));
    tokens.insert(tokens.end(), end.begin(), end.end());
    return tokens;
  }

  const Runtime& runtime_;
  const LengthLimit& limit_;
  bool pools_;
  std::string_view query_;
  Marked start_;
  std::string_view between_;
  std::string_view end_;
};

Relevance relevance_of(const RerankSettings& settings, std::span<const float> outputs, std::size_t tokens) {
  const std::vector<Token>& answers = settings.answers;
  const auto output = [&](std::size_t i) {
    return outputs[answers.empty() ? i : static_cast<std::size_t>(answers[i])];
  };
  const float logit = (answers.empty() ? outputs.size() : answers.size()) == 1 ? output(0) : output(0) - output(1);
  if (!std::isfinite(logit)) fail(ErrorKind::bad_output, "the model gave a document the logit {}", logit);
  return {logit, static_cast<float>(1 / (1 + base::exp(-logit))), tokens};
}

}  // namespace

std::vector<Relevance> rerank(const Runtime& runtime, const RerankSettings& settings, std::string_view query,
                              std::span<const std::string> documents, const RerankOptions& options) {
  if (options.instruction && settings.prompt.find(instruction_slot) == std::string::npos) {
    fail(ErrorKind::invalid_argument, "this reranker takes no instruction");
  }
  const LengthLimit limit(runtime, settings.max_tokens, options.truncate);
  query = limit.useful_part(query, "the query");
  std::vector<TokenizedText> inputs;
  const auto add_pairs = [&](const auto& pairs) {
    for (const std::string& document : documents) {
      check_cancel(options.cancel, "the call");
      const std::string what =
          documents.size() == 1 ? "the document" : fmt::format("the document at index {}", inputs.size());
      inputs.push_back(pairs.tokenize(limit.useful_part(document, what), what + ", with the query,"));
      if (inputs.back().input.tokens.empty())
        fail(ErrorKind::invalid_argument, "the query and {} have no tokens", what);
    }
  };
  if (settings.prompt.empty()) {
    add_pairs(CrossEncoderPairs(runtime.require_tokenizer(), limit, query));
  } else {
    const std::string& instruction = options.instruction ? *options.instruction : settings.default_instruction;
    add_pairs(PromptedPairs(runtime, settings, limit, limit.useful_part(instruction, "the instruction"), query));
  }
  std::vector<Relevance> results(inputs.size());
  const auto take = [&](std::size_t document, std::span<const float> outputs) {
    results[document] = relevance_of(settings, outputs, inputs[document].input.tokens.size());
  };
  run_texts(runtime, inputs, {options.progress, options.cancel, take});
  return results;
}

}  // namespace dunnock::tasks
