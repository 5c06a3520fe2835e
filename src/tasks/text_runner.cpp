#include "tasks/text_runner.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <variant>

#include "base/fail.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "tasks/answers.h"
#include "tasks/context.h"

namespace dunnock::tasks {
namespace {

// Each of a decoder's texts takes a page of the KV cache, however short it is.
constexpr std::size_t most_causal_texts = 16;

std::size_t size_of(const TokenizedText& text) { return text.input.tokens.size(); }

/// How many of a text's tokens a causal model can run ahead of its query.
std::size_t lead_of(const TokenizedText& text) { return text.pooled == 0 ? size_of(text) - 1 : text.first_pooled; }

std::size_t shared_prefix(std::span<const TokenizedText> texts) {
  std::span<const Token> prefix = texts[0].input.tokens;
  for (const TokenizedText& text : texts) {
    const auto lead = std::span(text.input.tokens).first(lead_of(text));
    prefix = prefix.first(common_prefix(prefix, lead));
  }
  return prefix.size();
}

class TextRunner {
 public:
  TextRunner(const Runtime& runtime, std::span<const TokenizedText> texts, const TextRunOptions& options)
      : runtime_(runtime),
        info_(runtime.executor->info()),
        texts_(texts),
        options_(options),
        prefix_(runtime.new_sequence()),
        shared_(info_.bidirectional || texts.size() == 1 ? 0 : shared_prefix(texts)) {
    for (const TokenizedText& text : texts) total_ += size_of(text);
  }

  void run() {
    extend(*prefix_, texts_[0], shared_);
    // Longest first, so that a batch has texts of about one length, which threads can share out evenly.
    std::vector<std::size_t> order(texts_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t index) { return size_of(texts_[index]); });
    for (std::span<const std::size_t> left = order; !left.empty();) {
      const auto batch = left.first(std::min(left.size(), batch_size(size_of(texts_[left[0]]) - shared_)));
      if (!try_batch(batch)) continue;
      left = left.subspan(batch.size());
      for (const std::size_t index : batch) done_ += size_of(texts_[index]);
      if (options_.progress) options_.progress(done_, total_);
    }
  }

 private:
  /// How many texts of at most this length run at once. An encoder gets a chunk for each of its threads.
  std::size_t batch_size(std::size_t length) const {
    const std::size_t count = std::max<std::size_t>(1, runtime_.chunk / length);
    if (!info_.bidirectional) return std::min(count, most_texts_);
    const std::size_t threads = std::max<std::size_t>(1, info_.threads);
    return length <= runtime_.chunk ? count * threads : base::divide_up(runtime_.chunk * threads, length);
  }

  /// Runs a text's tokens up to `end`, a chunk at a time.
  void extend(Sequence& sequence, const TokenizedText& text, std::size_t end) const {
    for (std::size_t first = sequence.size(); first < end; first += runtime_.chunk) {
      Run run = run_of(sequence, text, first, std::min(runtime_.chunk, end - first));
      forward({&run, 1});
    }
  }

  static Run run_of(Sequence& sequence, const TokenizedText& text, std::size_t first, std::size_t count) {
    const std::span<const std::uint8_t> types = text.input.types;
    return {.sequence = &sequence,
            .tokens = std::span(text.input.tokens).subspan(first, count),
            .types = types.empty() ? types : types.subspan(first, count)};
  }

  void forward(std::span<Run> batch) const {
    check_cancel(options_.cancel, "the call");
    runtime_.executor->forward(batch);
  }

  /// Returns false if the KV cache had no room, and later batches are smaller.
  bool try_batch(std::span<const std::size_t> batch) {
    try {
      run_batch(batch);
      return true;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::out_of_memory || batch.size() == 1 || info_.bidirectional) throw;
      most_texts_ = batch.size() / 2;
      return false;
    }
  }

  void run_batch(std::span<const std::size_t> batch) const {
    std::vector<std::unique_ptr<Sequence>> sequences;
    std::vector<Query> queries(batch.size());
    std::vector<Run> runs;
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const TokenizedText& text = texts_[batch[i]];
      Sequence& sequence = *sequences.emplace_back(prefix_->fork());
      if (!info_.bidirectional && size_of(text) - shared_ > runtime_.chunk) extend(sequence, text, lead_of(text));
      const std::size_t first = sequence.size();
      const std::size_t end = text.pooled == 0 ? size_of(text) : text.first_pooled + text.pooled;
      queries[i] = {.index = end - 1 - first, .logits = text.pooled == 0, .hidden = text.pooled};
      runs.emplace_back(run_of(sequence, text, first, size_of(text) - first)).queries = {&queries[i], 1};
    }
    forward(runs);
    for (std::size_t i = 0; i < batch.size(); ++i) options_.take(batch[i], result_of(queries[i]));
  }

  std::span<const float> result_of(Query& query) const {
    const Answer& answer = checked_answer(runtime_, query);
    const std::vector<float>& result = query.logits ? std::get<std::vector<float>>(answer.logits) : answer.hidden;
    const std::size_t expected = query.logits ? info_.vocabulary_size : info_.hidden_size;
    if (result.size() != expected) {
      fail(ErrorKind::bad_output, "the executor gave {} values for a text, and not {}", result.size(), expected);
    }
    if (!query.logits && !std::ranges::all_of(result, [](float value) { return std::isfinite(value); })) {
      fail(ErrorKind::bad_output, "the executor gave a hidden state that is not finite");
    }
    return result;
  }

  const Runtime& runtime_;
  const ExecutorInfo& info_;
  std::span<const TokenizedText> texts_;
  const TextRunOptions& options_;
  std::unique_ptr<Sequence> prefix_;
  std::size_t shared_;
  std::size_t most_texts_ = most_causal_texts;
  std::size_t done_ = 0;
  std::size_t total_ = 0;
};

}  // namespace

void run_texts(const Runtime& runtime, std::span<const TokenizedText> texts, const TextRunOptions& options) {
  if (!texts.empty()) TextRunner(runtime, texts, options).run();
}

void require_utf8(std::string_view text, std::string_view what) {
  const std::size_t valid = base::valid_utf8_prefix(text);
  if (valid < text.size()) fail(ErrorKind::invalid_argument, "{} is not valid UTF-8 at byte {}", what, valid);
}

LengthLimit::LengthLimit(Runtime runtime, std::size_t max_tokens, bool truncate)
    : runtime_(std::move(runtime)), truncate_(truncate) {
  runtime_.context_limit = max_tokens;
}

std::string_view LengthLimit::useful_part(std::string_view text, std::string_view what) const {
  require_utf8(text, what);
  if (!truncate_) {
    runtime_.refuse_if_far_too_long(text, what, 0);
    return text;
  }
  // A cut changes only the tokens near it, so those that are kept lie well before it.
  const std::size_t enough = runtime_.context_limit + 1024;
  for (std::size_t size = 16 * enough; size < text.size(); size *= 4) {
    const std::string_view start = text.substr(0, base::valid_utf8_prefix(text.substr(0, size)));
    if (runtime_.require_tokenizer().encode(start, {}).size() >= enough) return start;
  }
  return text;
}

bool LengthLimit::fits(std::size_t tokens, std::string_view what) const {
  if (tokens <= runtime_.context_limit) return true;
  if (truncate_) return false;
  fail(ErrorKind::context_overflow,
       "{} has {} tokens, but the model takes at most {}: shorten it, or ask to truncate it", what, tokens,
       runtime_.context_limit);
}

std::size_t LengthLimit::room_beside(std::size_t own_tokens) const {
  if (own_tokens < runtime_.context_limit) return runtime_.context_limit - own_tokens;
  fail(ErrorKind::context_overflow,
       "the model takes at most {} tokens, and its prompt and special tokens are {} already", runtime_.context_limit,
       own_tokens);
}

}  // namespace dunnock::tasks
