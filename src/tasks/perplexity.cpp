#include "tasks/perplexity.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/math.h"
#include "tasks/answers.h"
#include "tasks/score.h"

namespace dunnock::tasks {
namespace {

// Two models' logits are held for so many tokens at once.
constexpr std::size_t compared_tokens = 64;

/// Calls `score(window, done)` for each window, whose first token is only context. `done` counts the text's tokens
/// before its second. Returns how many tokens were to be scored.
template <class Score>
std::size_t each_window(const Runtime& runtime, std::size_t limit, std::span<const Token> tokens,
                        const PerplexityOptions& options, const Score& score) {
  const std::size_t size = options.window == 0 ? limit : options.window;
  if (size < 2 || size > limit) {
    fail(ErrorKind::invalid_argument, "a window must have from 2 to {} tokens, not {}", limit, size);
  }
  runtime.check_tokens(tokens, "the text");
  const std::optional<Token> begin = runtime.wanted_begin();
  std::size_t scored = 0;
  for (std::size_t done = 0; done < tokens.size();) {
    std::vector<Token> window = {begin ? *begin : tokens[done++]};
    const std::span<const Token> rest = tokens.subspan(done, std::min(size - 1, tokens.size() - done));
    window.insert(window.end(), rest.begin(), rest.end());
    if (!rest.empty()) score(std::span<const Token>(window), done);
    if (rest.empty() && options.progress) options.progress(done, tokens.size());
    scored += rest.size();
    done += rest.size();
  }
  if (scored == 0)
    fail(ErrorKind::invalid_argument, "the text is too short for a perplexity: {} tokens", tokens.size());
  return scored;
}

double perplexity_of(double logprob, std::size_t tokens) { return base::exp(-logprob / static_cast<double>(tokens)); }

/// What one model expects after one token.
struct Prediction {
  std::vector<float> logits;
  double log_total;  ///< A logit less this is a log-probability.
  float logprob;     ///< Of the token that does follow.
  Token greedy;
};

/// Appends all but the last of `tokens` to the sequence.
std::vector<Prediction> predict(const Runtime& runtime, Sequence& sequence, std::span<const Token> tokens) {
  std::vector<Query> queries(tokens.size() - 1);
  for (std::size_t i = 0; i < queries.size(); ++i) queries[i] = {.index = i, .logits = true};
  Run run = {&sequence, tokens.first(queries.size()), queries};
  runtime.executor->forward({&run, 1});
  std::vector<Prediction> predictions;
  predictions.reserve(queries.size());
  for (Query& query : queries) {
    query.logprobs = true;
    query.targets = tokens.subspan(query.index + 1, 1);
    query.top = 1;
    Answer& answer = checked_answer(runtime, query);
    auto& logits = std::get<std::vector<float>>(answer.logits);
    const double log_total = double{logits[answer.greedy]} - answer.top.at(0).logprob;
    predictions.push_back({std::move(logits), log_total, answer.target_logprobs[0], answer.greedy});
  }
  return predictions;
}

/// Within 1e-7 of its value, and 0 below e^-32. It is ten times as fast as `base::exp`, which would take as long as a
/// small model does.
double probability_of(double logprob) {
  constexpr std::size_t steps = 128;  // In each nat.
  static const std::vector<double> table = [] {
    std::vector<double> values(32 * steps);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = base::exp(-static_cast<double>(i) / steps);
    return values;
  }();
  const double place = std::max(0.0, -logprob * steps);
  if (place >= static_cast<double>(table.size())) return 0;
  const auto index = static_cast<std::size_t>(place);
  const double rest = logprob + static_cast<double>(index) / steps;
  return table[index] * (1 + rest * (1 + rest / 2));
}

/// Where one row is longer, the rest only pads it.
double kl_divergence(const Prediction& reference, const Prediction& other) {
  double sum = 0;
  for (std::size_t token = 0; token < std::min(reference.logits.size(), other.logits.size()); ++token) {
    const double logprob = reference.logits[token] - reference.log_total;
    const double probability = probability_of(logprob);
    if (probability > 0) sum += probability * (logprob - (other.logits[token] - other.log_total));
  }
  return sum;
}

}  // namespace

Perplexity perplexity(const Runtime& runtime, std::span<const Token> tokens, const PerplexityOptions& options) {
  double logprob = 0;
  const auto score = [&](std::span<const Token> window, std::size_t done) {
    const auto report = [&](std::size_t of_window, std::size_t /*total*/) {
      if (options.progress) options.progress(done + of_window, tokens.size());
    };
    const std::vector<Input> targets = {std::vector(window.begin() + 1, window.end())};
    Scoring scoring(runtime, 1, targets, {.progress = report}, when_set(options.cancel));
    scoring.start({{window.front()}, runtime.new_sequence()});
    run(runtime, {&scoring});
    logprob += scoring.result().front().logprob;
  };
  const std::size_t scored = each_window(runtime, runtime.context_limit, tokens, options, score);
  return {perplexity_of(logprob, scored), scored};
}

Comparison perplexity_against(const Runtime& runtime, const Runtime& reference, std::span<const Token> tokens,
                              const PerplexityOptions& options) {
  runtime.require_same_vocabulary(reference, "reference model");
  reference.check_tokens(tokens, "the text");
  double logprob = 0;
  double reference_logprob = 0;
  double divergence = 0;
  double same_top = 0;
  const auto score = [&](std::span<const Token> window, std::size_t done) {
    const std::unique_ptr<Sequence> sequence = runtime.new_sequence();
    const std::unique_ptr<Sequence> reference_sequence = reference.new_sequence();
    // Summed by window, which gives the bits of `perplexity`.
    double sum = 0;
    double reference_sum = 0;
    while (window.size() > 1) {
      check_cancel(options.cancel, "the scoring");
      const std::size_t count = std::min({compared_tokens, runtime.chunk, window.size() - 1});
      const std::vector<Prediction> ours = predict(runtime, *sequence, window.first(count + 1));
      const std::vector<Prediction> theirs = predict(reference, *reference_sequence, window.first(count + 1));
      for (std::size_t i = 0; i < count; ++i) {
        sum += ours[i].logprob;
        reference_sum += theirs[i].logprob;
        divergence += kl_divergence(theirs[i], ours[i]);
        same_top += ours[i].greedy == theirs[i].greedy ? 1 : 0;
      }
      window = window.subspan(count);
      done += count;
      if (options.progress) options.progress(done, tokens.size());
    }
    logprob += sum;
    reference_logprob += reference_sum;
  };
  const std::size_t limit = std::min(runtime.context_limit, reference.context_limit);
  const std::size_t scored = each_window(runtime, limit, tokens, options, score);
  const auto count = static_cast<double>(scored);
  return {{perplexity_of(logprob, scored), scored},
          perplexity_of(reference_logprob, scored),
          std::max(0.0, divergence / count),
          same_top / count};
}

}  // namespace dunnock::tasks
