#include "tasks/candidate_decoder.h"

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

CandidateDecoder::CandidateDecoder(DecodeState& decode, std::size_t index, Context prompt)
    : decode_(decode),
      index_(index),
      context_(std::move(prompt)),
      transcript_(decode.runtime, decode.stops, decode.healing.bytes.size()),
      constraint_(decode),
      drafter_(decode, index, constraint_),
      history_(decode.sampling, decode.prompt_size) {}

std::optional<Piece> CandidateDecoder::prepare(bool may_speculate) {
  if (ended_) return std::nullopt;
  if (end_if_due()) return cut_piece();
  if (stage_ == Stage::prepared) return std::nullopt;

  constraint_.begin_step();
  if (constraint_.exhausted()) {
    end(FinishReason::stop);
    return cut_piece();
  }
  history_.extend(context_.tokens);
  if (may_speculate) {
    const std::size_t room =
        std::min(decode_.options.max_tokens - transcript_.new_tokens(), decode_.runtime.context_limit - size());
    // A step yields one token more than it has guesses.
    drafter_.draft(context_.tokens, room - 1);
    decode_.timing.drafted_tokens += context_.size() - size();
  } else {
    drafter_.skip();
  }
  stage_ = Stage::prepared;
  return std::nullopt;
}

bool CandidateDecoder::drop_draft() {
  if (stage_ != Stage::prepared || context_.size() == size()) return false;
  context_.tokens.resize(size());
  return true;
}

std::span<Query> CandidateDecoder::ask() {
  queries_.clear();
  for (std::size_t guesses = 0; size() + guesses <= context_.size(); ++guesses) {
    Query& query = queries_.emplace_back();
    query.index = behind() + guesses;
    query.logprobs = decode_.wants_logprobs();
    query.top = decode_.options.top_logprobs;
    query.logits = decode_.options.sampler != nullptr;
    if (query.logits) continue;
    query.draw = draw_after(size() + guesses, guesses);
    query.draw->summary = history_.summarize(query.draw->history);
  }
  return queries_;
}

std::span<Query> CandidateDecoder::answered() {
  stage_ = Stage::answered;
  answers_taken_ = 0;
  return queries_;
}

std::optional<Piece> CandidateDecoder::take_answers() {
  while (stage_ == Stage::answered) {
    if (end_if_due() || !take_answer(answers_taken_++) || ended_) {
      stage_ = Stage::unprepared;
      context_.truncate(size());
    }
    if (ended_ || candidate_.text.size() > sent_bytes_) return cut_piece();
  }
  return std::nullopt;
}

Draw CandidateDecoder::draw_after(std::size_t size, std::size_t guesses) const {
  return decode_.draw(index_, std::span(context_.tokens).first(size), constraint_.mask(guesses));
}

/// Generates one token. Returns whether it had been guessed, so that the next answer holds too.
bool CandidateDecoder::take_answer(std::size_t index) {
  Answer& answer = answer_to(index);
  const bool guessed = size() < context_.size() && context_.tokens[size()] == answer.drawn;
  drafter_.learn(index, answer.drawn);
  if (guessed) {
    ++decode_.timing.accepted_tokens;
  } else {
    context_.tokens.resize(size());
    context_.tokens.push_back(answer.drawn);
  }

  if (decode_.timing.decode_tokens++ == 0) decode_.timing.first_token_seconds = decode_.watch.seconds();
  candidate_.tokens.push_back(answer.drawn);
  if (decode_.wants_logprobs()) candidate_.logprobs.push_back(answer.drawn_logprob);
  if (decode_.options.top_logprobs > 0) candidate_.top_logprobs.push_back(std::move(answer.top));
  constraint_.advance(answer.drawn);
  if (transcript_.push(answer.drawn, candidate_.text)) end(FinishReason::stop);
  end_if_due();
  return guessed;
}

Answer& CandidateDecoder::answer_to(std::size_t index) {
  const Timed timed(decode_.timing.sampling_seconds);
  if (!decode_.options.sampler) return checked_answer(decode_.runtime, queries_[index]);
  return sampled_answer(decode_.runtime, queries_[index], *decode_.options.sampler, draw_after(size(), index));
}

/// Ends the candidate at a limit or on cancelling. Returns whether it has ended, now or before.
bool CandidateDecoder::end_if_due() {
  if (ended_) return true;
  if (transcript_.new_tokens() == decode_.options.max_tokens) {
    end(FinishReason::length);
  } else if (size() >= decode_.runtime.context_limit) {
    end(FinishReason::context);
  } else if (decode_.cancelled && decode_.cancelled()) {
    end(FinishReason::cancelled);
  }
  return ended_;
}

void CandidateDecoder::end(FinishReason reason) {
  ended_ = true;
  drop_draft();
  candidate_.finish_reason = reason;
  transcript_.finish(candidate_.text);
  if (const std::vector<float>& logprobs = candidate_.logprobs; !logprobs.empty()) {
    candidate_.score = std::accumulate(logprobs.begin(), logprobs.end(), 0.0) / static_cast<double>(logprobs.size());
  }
}

Piece CandidateDecoder::cut_piece() {
  const std::size_t sent_tokens = std::exchange(sent_tokens_, candidate_.tokens.size());
  return {.candidate = index_,
          .text = candidate_.text.substr(std::exchange(sent_bytes_, candidate_.text.size())),
          .tokens = after_first(candidate_.tokens, sent_tokens),
          .logprobs = after_first(candidate_.logprobs, sent_tokens),
          .top_logprobs = after_first(candidate_.top_logprobs, sent_tokens),
          .finish_reason = ended_ ? std::optional(candidate_.finish_reason) : std::nullopt,
          .healed_bytes = sent_tokens == 0 ? transcript_.healed_bytes() : 0,
          .stop = transcript_.stop()};
}

}  // namespace dunnock::tasks
