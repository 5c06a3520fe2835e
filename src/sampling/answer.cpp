#include "sampling/answer.h"

#include <exception>
#include <variant>
#include <vector>

#include "base/fail.h"
#include "base/stopwatch.h"
#include "sampling/pipeline.h"

namespace dunnock::sampling {
namespace {

/// Forgets an earlier answer, but keeps the memory of its vectors.
void clear(Answer& answer) {
  std::visit([](auto& values) { values.clear(); }, answer.logits);
  answer.drawn = -1;
  answer.drawn_logprob = 0;
  answer.target_logprobs.clear();
  answer.greedy = -1;
  answer.top.clear();
  answer.error = nullptr;
}

template <class Logit>
void hand_over(std::span<const Logit> logits, Logits& copy) {
  if (!std::holds_alternative<std::vector<Logit>>(copy)) copy = std::vector<Logit>();
  std::get<std::vector<Logit>>(copy).assign(logits.begin(), logits.end());
}

void report_logprobs(Pipeline& pipeline, const Row& row, Query& query) {
  Answer& answer = query.answer;
  const LogSoftmax logprob = pipeline.log_softmax(row, query.temperature);
  answer.greedy = row.greedy();
  if (query.draw) answer.drawn_logprob = logprob(row.logits[answer.drawn]);
  for (const Token target : query.targets) {
    if (target < 0 || static_cast<std::size_t>(target) >= row.logits.size()) {
      fail(ErrorKind::invalid_argument, "cannot score token {}: the vocabulary has {} tokens", target,
           row.logits.size());
    }
    answer.target_logprobs.push_back(logprob(row.logits[target]));
  }
  pipeline.list_top(row, logprob, query.top, answer.top);
}

template <class Logit>
void answer_row(Query& query, std::span<const Logit> logits) noexcept {
  const base::Stopwatch watch;
  try {
    clear(query.answer);
    if (query.logits) hand_over(logits, query.answer.logits);
    if (query.draw || query.logprobs) {
      Pipeline& pipeline = Pipeline::local();
      const Row row = pipeline.read(logits);
      if (query.draw) query.answer.drawn = pipeline.sample(row, *query.draw).token;
      if (query.logprobs) report_logprobs(pipeline, row, query);
    }
  } catch (...) {
    query.answer.error = std::current_exception();
  }
  query.answer.sampling_seconds = watch.seconds();
}

}  // namespace

void answer(Query& query, std::span<const float> logits) noexcept { answer_row(query, logits); }

void answer(Query& query, std::span<const Half> logits) noexcept { answer_row(query, logits); }

}  // namespace dunnock::sampling
