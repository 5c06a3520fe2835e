#pragma once

#include <cstdint>

#include "formats/tensor_type.h"

// Numbers that have gone wrong. They are never clamped, since the answer would then look plausible.
namespace dunnock::backends {

/// A layer's index, or one of the two values below.
using Part = int;
constexpr Part embedding_part = -1;
constexpr Part head_part = -2;

struct Fault {
  enum class Kind : std::uint8_t { none, not_finite, outside_f16 };

  Kind kind = Kind::none;
  Part part = 0;
};

/// Throws an error that names the part.
[[noreturn]] void report(Fault fault);

/// Throws for a weight that could not be converted to `type`.
[[noreturn]] void report_unfit_weight(Part part, formats::TensorType type);

}  // namespace dunnock::backends
