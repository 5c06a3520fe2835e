// That the emulation shows a buffer which is reused too soon, and that staging does not reuse one.

#include "backends/cuda/device.h"

#include <gtest/gtest.h>

#include <cstddef>
#include <stdexcept>
#include <vector>

#include "backends/cuda/staging.h"

namespace dunnock::cuda {
namespace {

template <class T>
T read(const T* address) {
  T value = {};
  transfer(&value, address, sizeof value);
  return value;
}

TEST(EmulatedCuda, ACopyReadsItsSourceOnlyWhenItIsWaitedFor) {
  const auto source = allocate_pinned(1);
  const Array<std::byte> target(2);
  Stream stream;
  Event first;
  *source = std::byte{1};
  stream.copy(target.data(), source.get(), 1);
  first.record(stream);
  stream.copy(target.data() + 1, source.get(), 1);
  *source = std::byte{2};
  first.wait();
  *source = std::byte{3};
  stream.wait();
  EXPECT_EQ(read(target.data()), std::byte{2});
  EXPECT_EQ(read(target.data() + 1), std::byte{3});

  const int pageable = 0;
  EXPECT_THROW(stream.copy(target.data(), &pageable, 1), std::logic_error);
}

TEST(EmulatedCuda, StagingKeepsItsBufferUntilTheCopyIsDone) {
  constexpr std::size_t many = 5000;
  const Array<int> target(2 + many);
  Stream stream;
  {
    // The second upload reuses the buffer, the third replaces it, and then it is released.
    Staging staging;
    for (int i = 0; i < 3; ++i) {
      const std::vector<int> values(i < 2 ? 1 : many, 10 + i);
      staging.upload(stream, target.data() + i, values.data(), values.size() * sizeof(int));
    }
  }
  stream.wait();
  for (int i = 0; i < 3; ++i) EXPECT_EQ(read(target.data() + i), 10 + i);
}

}  // namespace
}  // namespace dunnock::cuda
