#pragma once

#include <span>

#include "dunnock/sampling.h"
#include "dunnock/token.h"

namespace dunnock {

/// Picks tokens in place of the built-in filters and draw.
///
/// It is called on the thread that called `decode`, once for each generated token and, within a candidate, in order.
/// Candidates take turns in no fixed order, so keep any state per `draw.candidate`.
class Sampler {
 public:
  virtual ~Sampler() = default;

  /// `logits` are the model's own, with -infinity where a constraint forbids a token, and may be overwritten. Nothing
  /// in `draw.options` has been applied. Returning a token that the constraint forbids is an error.
  virtual Token sample(std::span<float> logits, const Draw& draw) = 0;
};

}  // namespace dunnock
