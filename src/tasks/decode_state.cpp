#include "tasks/decode_state.h"

#include <random>
#include <utility>

#include "base/fail.h"
#include "dunnock/logits.h"
#include "dunnock/option_table.h"

namespace dunnock::tasks {
namespace {

SamplingOptions sampling_options(const Runtime& runtime, const DecodeOptions& options) {
  validate(options);
  SamplingOptions sampling = resolve_sampling(runtime.defaults, options);
  validate(sampling, runtime.vocabulary_size());
  return sampling;
}

/// 32 bits, so that it is short to type and survives any JSON reader.
std::uint64_t random_seed() { return std::random_device()(); }

}  // namespace

DecodeState::DecodeState(const Runtime& runtime, DecodeOptions options, std::span<const Token> prompt,
                         std::span<const MediaSpan> media, Cancelled cancelled)
    : runtime(runtime),
      options(std::move(options)),
      healing(heal(runtime, prompt, media.empty() ? 0 : media.back().end(), this->options)),
      prompt_size(healing.prompt_size),
      sampling(sampling_options(runtime, this->options)),
      seed(this->options.seed ? *this->options.seed : random_seed()),
      stops(runtime, this->options),
      cancelled(std::move(cancelled)) {
  if (prompt_size == 0) fail(ErrorKind::invalid_argument, "the session is empty: prefill a prompt before decoding");
}

}  // namespace dunnock::tasks
