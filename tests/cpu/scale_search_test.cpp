#include "formats/scale_search.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <memory>
#include <vector>

#include "base/isa.h"
#include "formats/blocks.h"
#include "support/random_model.h"

namespace dunnock::formats {
namespace {

using Floats = std::vector<float>;

Floats bell_shaped(std::size_t count) {
  std::mt19937 random(11);
  Floats sums(count);
  for (int term = 0; term < 12; ++term) {
    const Floats next = test::random_values(random, count, 0, 0.01F);
    for (std::size_t i = 0; i < count; ++i) sums[i] += next[i];
  }
  return sums;
}

class ScaleSearch : public testing::TestWithParam<TensorType> {
 protected:
  static std::vector<std::byte> stored(const Floats& values, const Floats& importance = {}) {
    std::vector<std::byte> bytes(stored_bytes(GetParam(), values.size()));
    quantize_by_search(GetParam(), values, importance, bytes.data());
    return bytes;
  }

  static Floats rounded(const Floats& values, const Floats& importance = {}) {
    Floats result(values.size());
    dequantize(GetParam(), stored(values, importance).data(), values.size(), result.data());
    return result;
  }

  /// Over every `step`-th value, as a share of their size.
  static double error(const Floats& values, const Floats& result, std::size_t step = 1) {
    double errors = 0;
    double squares = 0;
    for (std::size_t i = 0; i < values.size(); i += step) {
      errors += std::pow(values[i] - result[i], 2);
      squares += std::pow(values[i], 2);
    }
    return std::sqrt(errors / squares);
  }
};

INSTANTIATE_TEST_SUITE_P(, ScaleSearch,
                         testing::Values(TensorType::q4_0, TensorType::q5_0, TensorType::q5_1, TensorType::q4_k,
                                         TensorType::q5_k, TensorType::q6_k, TensorType::iq4_nl, TensorType::iq4_xs),
                         [](const auto& test) { return std::string(type_info(test.param).name); });

TEST_P(ScaleSearch, LeavesTheErrorThatItsBitsAllow) {
  using enum TensorType;
  const std::map<TensorType, double> most = {{q4_0, 0.085}, {q5_0, 0.042}, {q5_1, 0.036},   {q4_k, 0.073},
                                             {q5_k, 0.037}, {q6_k, 0.018}, {iq4_nl, 0.078}, {iq4_xs, 0.079}};
  const Floats values = bell_shaped(std::size_t{19} * 256);
  EXPECT_LT(error(values, rounded(values)), most.at(GetParam()));
}

TEST_P(ScaleSearch, RoundsImportantColumnsWithMoreCare) {
  const Floats values = bell_shaped(4096);
  Floats importance(512, 1);
  for (std::size_t i = 0; i < importance.size(); i += 16) importance[i] = 1000;
  EXPECT_LT(error(values, rounded(values, importance), 16), 0.6 * error(values, rounded(values), 16));
}

TEST_P(ScaleSearch, ABlockDoesNotDependOnItsNeighbours) {
  const Floats values = bell_shaped(std::size_t{17} * 256);
  const std::vector<std::byte> last = stored({values.end() - 256, values.end()});
  EXPECT_TRUE(std::ranges::equal(last, std::span<const std::byte>(stored(values)).last(last.size())));
}

TEST_P(ScaleSearch, KeepsZerosAndConstantsAndFlagsWhatDoesNotFit) {
  for (const float constant : {0.0F, 1e-40F, 0.25F, -3.0F}) {
    for (const float value : rounded(Floats(256, constant)))
      ASSERT_NEAR(value, constant, 1e-30 + 2e-3 * std::abs(constant));
  }
  for (const float bad :
       {std::numeric_limits<float>::quiet_NaN(), std::numeric_limits<float>::infinity(), -1e12F, 3e38F}) {
    Floats values = bell_shaped(256);
    values[77] = bad;
    EXPECT_FALSE(all_finite(GetParam(), stored(values).data(), values.size())) << bad;
  }
}

TEST(ScaleSearchKernels, EverySetEqualsScalar) {
  const Floats values = bell_shaped(BlockSearch::blocks * BlockSearch::most_values);
  for (const Grid& grid :
       {Grid{1, 32, -16, 15}, Grid{1, 32, 0, 31}, Grid{2, 32, 0, 15, nullptr, 0, 63},
        Grid{3, 16, -32, 31, nullptr, -128, 127}, Grid{2, 32, -127, 113, iq4_levels.data(), -32, 31}}) {
    std::unique_ptr<BlockSearch> expected;
    for (const base::Isa isa : base::supported_isas()) {
      auto search = std::make_unique<BlockSearch>();
      for (std::size_t i = 0; i < values.size(); ++i) {
        const std::size_t lane = i % BlockSearch::blocks;
        search->values[i / BlockSearch::blocks][lane] =
            values[i] * static_cast<float>(lane * lane) + (lane == 3 ? 1.0F : 0.0F);
        search->weights[i / BlockSearch::blocks][lane] = static_cast<float>(1 + i % 7 * lane);
      }
      base::kernels<SearchKernels>(isa).search(grid, *search);
      if (!expected) expected = std::make_unique<BlockSearch>(*search);
      EXPECT_TRUE(
          std::ranges::equal(std::as_bytes(std::span(search.get(), 1)), std::as_bytes(std::span(expected.get(), 1))))
          << base::isa_name(isa) << ", levels up to " << grid.highest_level;
    }
  }
}

}  // namespace
}  // namespace dunnock::formats
