#include "tasks/score.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>

#include "base/fail.h"
#include "base/utf8.h"
#include "tasks/answers.h"
#include "tasks/prefill.h"

namespace dunnock::tasks {
namespace {

/// Each target in a batch takes state of its own, so this bounds the memory for any number of targets.
std::size_t most_targets_in_batch(const Executor& executor) {
  constexpr std::size_t bytes = std::size_t{128} << 20;
  return std::clamp<std::size_t>(bytes / std::max<std::size_t>(executor.info().fork_bytes, 1), 4, 64);
}

[[noreturn]] void fail_cancelled() { fail(ErrorKind::cancelled, "the scoring was cancelled"); }

/// What an empty session's targets follow.
Token start_token(const Runtime& runtime) {
  if (runtime.tokenizer && runtime.tokenizer->special().begin) return *runtime.tokenizer->special().begin;
  if (runtime.end_tokens.empty()) {
    fail(ErrorKind::invalid_argument, "the session is empty, and the model has no beginning or end token to start it");
  }
  return runtime.end_tokens.front();
}

std::vector<Token> target_tokens(const Runtime& runtime, const Input& target, std::size_t index, std::size_t position,
                                 const ScoreOptions& options) {
  const std::string name = "target " + std::to_string(index);
  const auto* text = std::get_if<std::string>(&target);
  if (text != nullptr) runtime.refuse_if_far_too_long(*text, name, position);
  std::vector<Token> tokens =
      text ? runtime.require_tokenizer().encode(*text, {.control_tokens = options.control_tokens, .at_start = false})
           : std::get<std::vector<Token>>(target);
  if (position + tokens.size() > runtime.context_limit) {
    fail(ErrorKind::context_overflow, "{}{} has {} tokens, which after the {} before it pass the context limit of {}",
         name, text ? " (\"" + base::printable(*text, 40) + "\")" : "", tokens.size(), position, runtime.context_limit);
  }
  runtime.check_tokens(tokens, name);
  return tokens;
}

/// Fills in scores whose tokens are known.
class Scorer {
 public:
  Scorer(const Runtime& runtime, std::span<Score> scores, const ScoreOptions& options, const Cancelled& cancelled)
      : runtime_(runtime), scores_(scores), options_(options), cancelled_(cancelled) {
    for (const Score& score : scores) total_ += score.tokens.size();
  }

  bool has_work() const { return total_ != 0; }

  /// One row of logits, that of the prefix's pending token, serves the first token of every target.
  void score_first_tokens(const Context& prefix) {
    std::vector<Token> firsts;
    for (const Score& score : scores_) {
      if (!score.tokens.empty()) firsts.push_back(score.tokens.front());
    }
    Query query = query_about(firsts, prefix.backlog().size() - 1);
    Run run = {prefix.sequence.get(), prefix.backlog(), {&query, 1}};
    forward({&run, 1});
    const Answer& answer = checked_answer(runtime_, query);
    auto logprob = answer.target_logprobs.begin();
    for (Score& score : scores_) {
      if (!score.tokens.empty()) record(score, *logprob++, answer.greedy);
    }
    report();
  }

  /// Packs the targets end to end into batches. A target's last token is never run, since nothing follows it.
  void score_other_tokens(const Sequence& prefix) {
    for (Score& score : scores_) {
      if (score.tokens.size() < 2) continue;
      const std::shared_ptr<Sequence> sequence = prefix.fork();
      for (std::size_t begin = 0; begin + 1 < score.tokens.size();) {
        const std::size_t size = std::min(score.tokens.size() - 1 - begin, runtime_.chunk - batch_tokens_);
        batch_.push_back({&score, sequence, begin, size});
        batch_tokens_ += size;
        begin += size;
        if (batch_tokens_ == runtime_.chunk || batch_.size() == most_targets_in_batch(*runtime_.executor)) run_batch();
      }
    }
    if (!batch_.empty()) run_batch();
  }

 private:
  /// The tokens of one target that are in the batch.
  struct Part {
    Score* score = nullptr;
    std::shared_ptr<Sequence> sequence = {};
    std::size_t begin = 0;
    std::size_t size = 0;
  };

  Query query_about(std::span<const Token> tokens, std::size_t index) const {
    return {.index = index, .logprobs = true, .targets = tokens, .temperature = options_.temperature};
  }

  void run_batch() {
    std::vector<Query> queries;
    queries.reserve(batch_tokens_);  // The runs point into it.
    std::vector<Run> runs;
    for (const Part& part : batch_) {
      const std::span<const Token> tokens = std::span(part.score->tokens).subspan(part.begin);
      for (std::size_t i = 0; i < part.size; ++i) queries.push_back(query_about(tokens.subspan(i + 1, 1), i));
      runs.push_back({part.sequence.get(), tokens.first(part.size), std::span(queries).last(part.size)});
    }
    forward(runs);
    for (std::size_t i = 0; i < runs.size(); ++i) {
      for (Query& query : runs[i].queries) {
        const Answer& answer = checked_answer(runtime_, query);
        record(*batch_[i].score, answer.target_logprobs.front(), answer.greedy);
      }
    }
    batch_.clear();
    batch_tokens_ = 0;
    report();
  }

  void forward(std::span<Run> runs) const {
    if (cancelled_()) fail_cancelled();
    runtime_.executor->forward(runs);
  }

  void record(Score& score, float logprob, Token greedy) {
    score.greedy = score.greedy && greedy == score.tokens[score.logprobs.size()];
    score.logprobs.push_back(logprob);
    score.logprob += logprob;
    ++done_;
  }

  void report() const {
    if (options_.progress) options_.progress(done_, total_);
  }

  const Runtime& runtime_;
  std::span<Score> scores_;
  const ScoreOptions& options_;
  const Cancelled& cancelled_;
  std::vector<Part> batch_;
  std::size_t batch_tokens_ = 0;
  std::size_t done_ = 0;
  std::size_t total_ = 0;
};

}  // namespace

std::vector<Score> score(const Runtime& runtime, Context& context, const std::vector<Input>& targets,
                         const ScoreOptions& options, const Cancelled& cancelled) {
  if (!std::isfinite(options.temperature) || options.temperature <= 0) {
    fail(ErrorKind::invalid_argument, "the temperature of a score must be above 0, not {}", options.temperature);
  }
  const std::size_t position = std::max<std::size_t>(context.size(), 1);
  std::vector<Score> scores(targets.size());
  for (std::size_t i = 0; i < targets.size(); ++i) {
    scores[i].tokens = target_tokens(runtime, targets[i], i, position, options);
  }

  Scorer scorer(runtime, scores, options, cancelled);
  if (!scorer.has_work()) return scores;
  if (!catch_up(runtime, context, cancelled)) fail_cancelled();
  Context prefix = context.fork();
  if (prefix.tokens.empty()) prefix.tokens.push_back(start_token(runtime));
  scorer.score_first_tokens(prefix);
  scorer.score_other_tokens(*prefix.sequence);
  return scores;
}

}  // namespace dunnock::tasks
