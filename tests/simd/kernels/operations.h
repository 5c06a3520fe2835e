#pragma once

#include <cstddef>

namespace dunnock::test {

/// One vector operation on up to three inputs of 16 floats, which it may also read as other types.
struct Operation {
  const char* name;
  void (*run)(const float* a, const float* b, const float* c, float* result);
  bool gives_floats;  ///< Then any NaN is as good as another.
};

struct Operations {
  const Operation* all;
  std::size_t count;
};

}  // namespace dunnock::test
