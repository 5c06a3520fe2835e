#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "dunnock/logits.h"
#include "sampling/cut.h"
#include "sampling/kernels.h"
#include "sampling/row.h"
#include "sampling/scratch.h"

namespace dunnock::sampling {

/// The tokens of a row that are still in the running, in order of id. Each filter shortens the list.
class Shortlist {
 public:
  explicit Shortlist(const Kernels& kernels) : kernels_(kernels) {}

  /// Starts again with all of a row, which is not copied. The temperature is above 0.
  void reset(const Row& row, float temperature);

  void keep_top_k(std::size_t k);
  void keep_top_p(double p);
  void keep_min_p(double p);

  /// Picks the token at `fraction` / 2^64 of the cumulative mass.
  Sample draw(std::uint64_t fraction);

  std::size_t size() const { return logits_.size(); }
  float logit(std::size_t place) const { return logits_[place]; }
  Token id(std::size_t place) const { return whole_row() ? static_cast<Token>(place) : kept_ids_[place]; }

 private:
  enum class Drop { lowest_ids, highest_ids };

  bool whole_row() const { return logits_.data() == row_.logits.data(); }
  Mass mass(std::span<const float> logits) const;
  std::span<const float> weigh(std::span<const float> logits);
  float logit_of_weight(double weight) const;
  void keep_at_least(float floor);
  void keep_above(Cut cut, Drop ties);

  const Kernels& kernels_;
  Row row_;
  Weighting weighting_;
  std::span<const float> logits_;  ///< The row itself until a filter drops something, then the start of `kept_logits_`.
  std::span<float> kept_logits_;
  std::span<Token> kept_ids_;

  CutFinder cuts_;
  Scratch<float> logit_memory_;
  Scratch<Token> id_memory_;
  Scratch<float> weight_memory_;
  Scratch<Mass> stretch_memory_;
};

}  // namespace dunnock::sampling
