#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "formats/matrix.h"

namespace dunnock::models {

/// What a LoRA adapter adds to the result of one matrix: scale * b * a * input.
struct LowRank {
  /// The embedding and the head may be one matrix, and still have a term each.
  enum class Place { layers, embedding, head };

  std::string name = {};  ///< The adapter's file and its name for the matrix, for errors.
  Place place = Place::layers;
  formats::Matrix target = {};  ///< The model's own. A fused one is used in slices.
  std::size_t rank = 0;
  std::vector<float> a = {};  ///< [rank, inputs]. The embedding has an input for each token.
  std::vector<float> b = {};  ///< [outputs, rank]
  float scale = 1;
};

}  // namespace dunnock::models
