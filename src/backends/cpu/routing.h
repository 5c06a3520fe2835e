#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backends/cpu/activations.h"
#include "backends/cpu/machine.h"

namespace dunnock::cpu {

/// Which tokens go to which expert: a row for each choice, in order of expert and then of token.
class Routes {
 public:
  /// From the router's logits for each token, which it overwrites. Returns false if one is not finite.
  bool choose(Machine& machine, const models::Router& router, std::size_t tokens, const Rows<float>& logits);

  std::size_t size() const { return tokens_.size(); }
  Span rows_of(std::size_t expert) const { return {starts_[expert], starts_[expert + 1]}; }
  std::size_t token(std::size_t row) const { return tokens_[row]; }
  std::span<const std::size_t> tokens(Span rows) const { return {&tokens_[rows.begin], rows.end - rows.begin}; }
  float weight(std::size_t row) const { return weights_[row]; }

  struct Choice {
    std::size_t expert;
    float weight;
  };

 private:
  std::vector<Choice> choices_;  ///< In order of token.
  std::vector<std::size_t> starts_;
  std::vector<std::size_t> tokens_;
  std::vector<float> weights_;
};

}  // namespace dunnock::cpu
