#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/cuda/kernels.h"
#include "backends/cuda/staging.h"
#include "dunnock/executor.h"

namespace dunnock::cuda {

/// Answers queries from logits that stay on the device. A row comes back only if it is asked for, or to word an error.
class Answerer {
 public:
  static constexpr std::size_t max_queries = 64;

  Answerer(Stream& stream, std::size_t vocabulary)
      : stream_(stream), vocabulary_(vocabulary), scratch_(2 * max_queries * vocabulary) {}

  /// Query i is about the row at `logits + i * stride`.
  void answer(std::span<Query* const> queries, const float* logits, int stride);

 private:
  /// Asks nothing where the host has to answer.
  Question ask(const Query& query);
  bool fits_the_device(const Query& query) const;
  bool has_logit(Token token) const { return static_cast<std::size_t>(token) < vocabulary_; }
  void ask_for_draw(const Draw& draw, Question& question);
  void add_penalties(const SamplingOptions& options, const Draw& draw);
  void fill(Query& query, const Question& question, const Reply& reply);

  Stream& stream_;
  std::size_t vocabulary_;
  Mirror<Question> questions_;
  Mirror<Edit> edits_;
  Mirror<std::uint32_t> masks_;
  Mirror<Entry> entries_;
  Mirror<Reply> replies_;
  Array<Entry> scratch_;
  std::vector<float> row_;
  Staging row_staging_;
};

}  // namespace dunnock::cuda
