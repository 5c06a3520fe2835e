#include "tasks/branch.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "tasks/answers.h"

namespace dunnock::tasks {
namespace {

template <class T>
std::vector<T> after_first(const std::vector<T>& items, std::size_t count) {
  return {items.begin() + static_cast<std::ptrdiff_t>(std::min(count, items.size())), items.end()};
}

}  // namespace

Branch::Branch(Turn& turn, std::size_t index, Context prompt, const DraftModel* draft_model)
    : turn_(turn),
      index_(index),
      context_(std::move(prompt)),
      transcript_(turn.runtime, turn.stops),
      guide_(turn.runtime, turn.options.constraint.get(), turn.timing.constraint_seconds),
      drafter_(turn, index, guide_, draft_model) {}

void Branch::begin_step() {
  if (end_if_due()) return;
  guide_.begin_step();
  if (guide_.exhausted()) end(FinishReason::stop);
}

void Branch::draft() {
  // A step yields one token more than it has guesses.
  drafter_.draft(context_.tokens, room() - 1);
  turn_.timing.drafted_tokens += context_.size() - size();
}

bool Branch::drop_draft() {
  const bool had_draft = context_.size() > size();
  context_.tokens.resize(size());
  return had_draft;
}

void Branch::ask(std::vector<Query>& queries) const {
  for (std::size_t place = 0; size() + place <= context_.size(); ++place) {
    Query& query = queries.emplace_back();
    query.index = size() + place - 1 - context_.sequence->size();
    query.logprobs = turn_.wants_logprobs();
    query.top = turn_.options.top_logprobs;
    query.logits = turn_.options.sampler != nullptr;
    if (!query.logits) query.draw = draw_after(size() + place, place);
  }
}

void Branch::take(std::span<Query> queries) {
  for (std::size_t place = 0; !end_if_due(); ++place) {
    Answer& answer = answer_to(queries[place], place);
    const bool guessed = size() < context_.size() && context_.tokens[size()] == answer.drawn;
    drafter_.learn(place, answer.drawn);
    if (guessed) {
      ++turn_.timing.accepted_tokens;
    } else {
      context_.tokens.resize(size());
      context_.tokens.push_back(answer.drawn);
    }
    generate(answer);
    if (!guessed) break;
  }
  context_.truncate(size());
}

/// How many more tokens the limits allow.
std::size_t Branch::room() const {
  return std::min(turn_.options.max_tokens - candidate_.tokens.size(), turn_.runtime.context_limit - size());
}

Draw Branch::draw_after(std::size_t size, std::size_t guesses) const {
  return turn_.draw(index_, std::span(context_.tokens).first(size), guide_.mask(guesses));
}

Answer& Branch::answer_to(Query& query, std::size_t place) {
  const Timed timed(turn_.timing.sampling_seconds);
  if (!turn_.options.sampler) return checked_answer(turn_.runtime, query);
  return sampled_answer(turn_.runtime, query, *turn_.options.sampler, draw_after(size(), place));
}

void Branch::generate(Answer& answer) {
  if (turn_.timing.decode_tokens++ == 0) turn_.timing.first_token_seconds = turn_.watch.seconds();
  candidate_.tokens.push_back(answer.drawn);
  if (turn_.wants_logprobs()) candidate_.logprobs.push_back(answer.drawn_logprob);
  if (turn_.options.top_logprobs > 0) candidate_.top_logprobs.push_back(std::move(answer.top));
  guide_.advance(answer.drawn);

  if (transcript_.push(answer.drawn, candidate_.text)) {
    end(FinishReason::stop);
  } else if (!end_if_due() && candidate_.text.size() > sent_bytes_) {
    send_piece();
  }
}

/// Ends the candidate at a limit or on cancelling. Returns whether it has ended, now or before.
bool Branch::end_if_due() {
  if (ended_) return true;
  if (candidate_.tokens.size() == turn_.options.max_tokens) {
    end(FinishReason::length);
  } else if (size() >= turn_.runtime.context_limit) {
    end(FinishReason::context);
  } else if (turn_.cancelled()) {
    end(FinishReason::cancelled);
  }
  return ended_;
}

void Branch::end(FinishReason reason) {
  ended_ = true;
  candidate_.finish_reason = reason;
  transcript_.finish(candidate_.text);
  if (const std::vector<float>& logprobs = candidate_.logprobs; !logprobs.empty()) {
    candidate_.score = std::accumulate(logprobs.begin(), logprobs.end(), 0.0) / static_cast<double>(logprobs.size());
  }
  send_piece();
}

void Branch::send_piece() {
  if (!turn_.on_piece) return;
  turn_.on_piece({.candidate = index_,
                  .text = candidate_.text.substr(sent_bytes_),
                  .tokens = after_first(candidate_.tokens, sent_tokens_),
                  .logprobs = after_first(candidate_.logprobs, sent_tokens_),
                  .top_logprobs = after_first(candidate_.top_logprobs, sent_tokens_),
                  .finish_reason = ended_ ? std::optional(candidate_.finish_reason) : std::nullopt});
  sent_bytes_ = candidate_.text.size();
  sent_tokens_ = candidate_.tokens.size();
}

}  // namespace dunnock::tasks
