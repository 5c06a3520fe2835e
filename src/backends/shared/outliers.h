#pragma once

#include <cstddef>
#include <vector>

#include "models/description.h"

namespace dunnock::backends {

inline constexpr std::size_t outlier_count = 4;

/// The channels of a post-norm model's residual stream that should stay out of quantized products. None for others.
///
/// In a BERT, a few channels are hundreds of times as large as the rest, above all in `[CLS]`, and would leave the
/// other values of their block no precision. They are those in which the norms' weights stand out.
std::vector<std::size_t> outlier_channels(const models::Description& model);

}  // namespace dunnock::backends
