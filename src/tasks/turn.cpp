#include "tasks/turn.h"

#include <random>
#include <utility>

#include "base/fail.h"
#include "dunnock/logits.h"

namespace dunnock::tasks {
namespace {

constexpr std::size_t most_candidates = 1024;

/// Drawn from their whole distribution, small models soon pick a token that derails them.
constexpr float default_temperature = 0.7F;
constexpr double default_min_p = 0.05;

bool is_unfiltered(const SamplingOptions& sampling) {
  return sampling.temperature == 1 && sampling.top_k == 0 && sampling.top_p == 1 && sampling.min_p == 0;
}

SamplingOptions sampling_options(const Runtime& runtime, const DecodeOptions& options) {
  SamplingOptions sampling = runtime.sampling;
  sampling.logit_bias.insert(sampling.logit_bias.end(), options.logit_bias.begin(), options.logit_bias.end());
  sampling.repetition_penalty = options.repetition_penalty.value_or(sampling.repetition_penalty);
  sampling.presence_penalty = options.presence_penalty.value_or(sampling.presence_penalty);
  sampling.frequency_penalty = options.frequency_penalty.value_or(sampling.frequency_penalty);
  sampling.no_repeat_ngram = options.no_repeat_ngram.value_or(sampling.no_repeat_ngram);
  sampling.temperature = options.temperature.value_or(sampling.temperature);
  sampling.top_k = options.top_k.value_or(sampling.top_k);
  sampling.top_p = options.top_p.value_or(sampling.top_p);
  sampling.min_p = options.min_p.value_or(sampling.min_p);
  if (is_unfiltered(sampling) && !options.temperature && !options.min_p && !runtime.states_temperature_or_min_p) {
    sampling.temperature = default_temperature;
    sampling.min_p = default_min_p;
  }
  validate(sampling, runtime.vocabulary_size());
  return sampling;
}

/// 32 bits, so that it is short to type and survives any JSON reader.
std::uint64_t random_seed() { return std::random_device()(); }

}  // namespace

Turn::Turn(Runtime runtime, DecodeOptions options, std::size_t prompt_size, PieceCallback on_piece, Cancelled cancelled)
    : runtime(std::move(runtime)),
      options(std::move(options)),
      prompt_size(prompt_size),
      sampling(sampling_options(this->runtime, this->options)),
      seed(this->options.seed ? *this->options.seed : random_seed()),
      stops(this->runtime, this->options),
      on_piece(std::move(on_piece)),
      cancelled(std::move(cancelled)) {
  if (prompt_size == 0) fail(ErrorKind::invalid_argument, "the session is empty: prefill a prompt before decoding");
  if (this->options.candidates < 1 || this->options.candidates > most_candidates) {
    fail(ErrorKind::invalid_argument, "the number of candidates must be from 1 to {}, not {}", most_candidates,
         this->options.candidates);
  }
}

}  // namespace dunnock::tasks
