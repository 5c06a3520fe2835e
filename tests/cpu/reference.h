#pragma once

#include <span>
#include <vector>

#include "dunnock/token.h"
#include "models/description.h"

namespace dunnock::test {

/// The logits after each token, computed plainly and in double precision.
std::vector<std::vector<double>> reference_logits(const models::Description& model, std::span<const Token> tokens);

}  // namespace dunnock::test
