#pragma once

#include <cstddef>
#include <deque>
#include <vector>

#include "backends/cpu/packed_layout.h"
#include "backends/shared/options.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "models/description.h"

namespace dunnock::cpu {

/// Weights in the layout of packed_layout.h, with rows of zeros up to a whole group.
struct PackedMatrix {
  formats::TensorType type = formats::TensorType::f32;
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::size_t group_bytes = 0;
  std::byte* data = nullptr;
  const float* bias = nullptr;  ///< [rows], or null

  std::size_t groups() const { return base::divide_up(rows, group_rows); }
  std::size_t bytes() const { return groups() * group_bytes; }
  bool quantized() const { return formats::type_info(type).block_values > 1; }
};

struct PackedLayer {
  std::vector<const PackedMatrix*> mixer_inputs;  ///< In the order in which the mixer declares them.
  const PackedMatrix* mixer_output = nullptr;
  const PackedMatrix* gate = nullptr;  ///< Or null.
  const PackedMatrix* up = nullptr;
  const PackedMatrix* down = nullptr;
  const PackedMatrix* own_gate = nullptr;  ///< These two are null without a LayerInput.
  const PackedMatrix* own_output = nullptr;
};

/// A model with its matrices packed. Embeddings that are not also the head stay in the file, since few of their rows
/// are read.
class Weights {
 public:
  Weights(models::Description description, const backends::Options& options, base::ThreadPool& pool);
  Weights(const Weights&) = delete;
  Weights& operator=(const Weights&) = delete;

  const models::Description model;
  std::vector<PackedLayer> layers;
  PackedMatrix head;
  const PackedMatrix* layer_projection = nullptr;
  std::size_t bytes = 0;

 private:
  std::deque<PackedMatrix> matrices_;
  base::Memory memory_;
};

/// Packs `source` as `target.type` into `target.data`, which is zeroed. Covers `groups` groups from `first` on.
/// Returns false if a weight that it has to quantize does not fit.
bool pack(const formats::Matrix& source, const PackedMatrix& target, std::size_t first, std::size_t groups);

/// The shape of `source` once packed as `type`, with no data yet.
PackedMatrix packed_shape(const formats::Matrix& source, formats::TensorType type);

}  // namespace dunnock::cpu
