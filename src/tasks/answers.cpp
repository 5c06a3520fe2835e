#include "tasks/answers.h"

#include <limits>
#include <utility>
#include <variant>
#include <vector>

#include "base/fail.h"
#include "base/half.h"
#include "sampling/answer.h"

namespace dunnock::tasks {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

void throw_any_error(const Answer& answer) {
  if (answer.error) std::rethrow_exception(answer.error);
}

std::size_t length(const Logits& logits) {
  return std::visit([](const auto& row) { return row.size(); }, logits);
}

/// Takes the logits out of an answer, as fp32.
std::vector<float> take_logits(const Runtime& runtime, Answer& answer) {
  throw_any_error(answer);
  if (length(answer.logits) != runtime.vocabulary_size()) {
    fail(ErrorKind::bad_output, "the executor gave {} logits for a vocabulary of {}", length(answer.logits),
         runtime.vocabulary_size());
  }
  Logits logits = std::exchange(answer.logits, {});
  if (auto* floats = std::get_if<std::vector<float>>(&logits)) return std::move(*floats);
  std::vector<float> floats;
  floats.reserve(runtime.vocabulary_size());
  for (const Half half : std::get<std::vector<Half>>(logits)) floats.push_back(base::to_float(half));
  return floats;
}

std::vector<float> masked(std::vector<float> logits, std::span<const std::uint32_t> mask) {
  bool any_left = false;
  for (std::size_t id = 0; id < logits.size(); ++id) {
    if (!(logits[id] < infinity)) fail(ErrorKind::bad_output, "the logit of token {} is {}", id, logits[id]);
    if (!permits(mask, static_cast<Token>(id))) logits[id] = -infinity;
    any_left |= logits[id] > -infinity;
  }
  if (!any_left) fail(ErrorKind::bad_output, "no token is left to sample");
  return logits;
}

void check_drawn(const Runtime& runtime, Token token, const Draw& draw, std::string_view who) {
  if (!runtime.in_vocabulary(token)) {
    fail(ErrorKind::bad_output, "the {} gave the token {}, which is not in the vocabulary of {}", who, token,
         runtime.vocabulary_size());
  }
  if (!permits(draw.allowed, token)) {
    fail(ErrorKind::bad_output, "the {} gave the token {}, which the constraint forbids", who, token);
  }
}

}  // namespace

Answer& checked_answer(const Runtime& runtime, Query& query) {
  Answer& answer = query.answer;
  if (length(answer.logits) != 0) sampling::answer(query, take_logits(runtime, answer));
  throw_any_error(answer);
  if (query.draw) check_drawn(runtime, answer.drawn, *query.draw, "executor");
  if (answer.target_logprobs.size() != query.targets.size()) {
    fail(ErrorKind::bad_output, "the executor gave {} log-probabilities for {} tokens", answer.target_logprobs.size(),
         query.targets.size());
  }
  return answer;
}

Answer& sampled_answer(const Runtime& runtime, Query& query, Sampler& sampler, const Draw& draw) {
  const std::vector<float> logits = take_logits(runtime, query.answer);
  std::vector<float> scratch = masked(logits, draw.allowed);
  const Token token = sampler.sample(scratch, draw);
  check_drawn(runtime, token, draw, "sampler");
  if (query.logprobs) {
    Query about_token = {.logprobs = true, .targets = {&token, 1}, .top = query.top};
    sampling::answer(about_token, logits);
    query.answer.drawn_logprob = checked_answer(runtime, about_token).target_logprobs.front();
    query.answer.top = std::move(about_token.answer.top);
  }
  query.answer.drawn = token;
  return query.answer;
}

}  // namespace dunnock::tasks
