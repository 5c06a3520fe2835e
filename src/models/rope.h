#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "models/description.h"
#include "models/reader.h"

namespace dunnock::models {

struct RopeOptions {
  std::size_t head_width = 0;
  std::size_t trained_context = 0;
  bool partial = false;        ///< Whether the architecture can rotate only a part of each head.
  bool by_layer_type = false;  ///< Whether `rope_parameters` may be split into full and sliding attention.
  float unstated_factor = 1;   ///< The linear scaling of a GGUF that states none.
};

struct ScaledRope {
  Rope rope = {};
  std::size_t context = 0;  ///< The longest context that it serves: less than trained for LongRoPE's short form.
};

/// The model's rotation with its scaling: linear, llama3, YaRN or LongRoPE.
ScaledRope read_rope(Reader& reader, const RopeOptions& options);

/// Qwen's `Rope::axes`: time, height and width take the pairs in turn, and time those that the others have no use for.
/// `sections` is how many each takes where the model does not say.
std::vector<std::uint8_t> read_rope_axes(Reader& reader, std::size_t pairs, std::array<std::size_t, 3> sections);

/// The unscaled rotation of sliding-window layers, where they have their own.
Rope read_window_rope(Reader& reader, std::size_t head_width);

}  // namespace dunnock::models
