#pragma once

#include <cstdint>

#include "formats/matrix.h"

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

/// Rows of a part's weights, in memory, as `type` and not transposed. Throws if quantizing meets one that does not fit.
formats::Matrix convert_checked(const formats::Matrix& rows, formats::TensorType type, Part part);

}  // namespace dunnock::backends
