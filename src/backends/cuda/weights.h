#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "backends/cuda/kernels.h"
#include "backends/shared/options.h"
#include "models/description.h"

namespace dunnock::cuda {

struct DeviceLayer {
  Norm before_mixer;
  /// Query, key and value, each padded to whole groups. Neighbours with one format are one matrix.
  std::vector<Matrix> mixer_inputs;
  int first_key = 0;
  int first_value = 0;
  int projected_rows = 0;
  Norm query_norm;
  Norm key_norm;
  Rope rope;
  Matrix mixer_output;
  Norm after_mixer;
  Norm before_feed_forward;
  Matrix up;  ///< With the gate, if there is one.
  Matrix down;
  Norm after_feed_forward;
};

/// A model's weights on the device. All its layers have attention.
struct Weights {
  Weights(models::Description description, const backends::Options& options);

  models::Description model;
  std::vector<DeviceLayer> layers;
  Norm final_norm;
  Matrix head;
  std::size_t bytes = 0;  ///< Of the matrices.
  std::vector<std::shared_ptr<std::byte>> memory;
};

}  // namespace dunnock::cuda
