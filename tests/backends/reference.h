#pragma once

#include <span>
#include <vector>

#include "dunnock/token.h"
#include "models/description.h"

namespace dunnock::test {

/// What the operands of matrix products, and the queries, keys and values, are rounded to.
enum class Rounding {
  none,
  gpu,  ///< BF16 and F16.
};

/// The logits after each token, computed plainly and in double precision.
std::vector<std::vector<double>> reference_logits(const models::Description& model, std::span<const Token> tokens,
                                                  Rounding rounding = Rounding::none);

}  // namespace dunnock::test
