#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <random>
#include <string>
#include <string_view>

#include "base/isa.h"
#include "base/math.h"
#include "simd/kernels/operations.h"
#include "support/errors.h"

namespace dunnock::test {
namespace {

using base::Isa;
using Lanes = std::array<float, 16>;

constexpr double infinity = std::numeric_limits<double>::infinity();

double uniform(std::mt19937& random, double low, double high) {
  return low + (high - low) * static_cast<double>(random()) * 0x1p-32;
}

/// In turns: any bits at all, ordinary numbers, ties between two halves, and special values.
Lanes random_lanes(std::mt19937& random, int trial) {
  using Limits = std::numeric_limits<float>;
  constexpr float special[] = {0.0F,
                               -0.0F,
                               1,
                               -1,
                               65520,
                               0x1p-25F,
                               Limits::infinity(),
                               -Limits::infinity(),
                               Limits::quiet_NaN(),
                               Limits::denorm_min(),
                               Limits::max()};
  Lanes lanes;
  for (float& lane : lanes) {
    const float choices[] = {
        std::bit_cast<float>(static_cast<std::uint32_t>(random())), static_cast<float>(uniform(random, -100, 100)),
        1 + static_cast<float>(random() % 2048) * 0x1p-11F, special[random() % std::size(special)]};
    lane = choices[trial % 4];
  }
  return lanes;
}

std::array<std::uint32_t, 16> result_bits(const Operation& operation, const std::array<Lanes, 3>& inputs) {
  Lanes result;
  operation.run(inputs[0].data(), inputs[1].data(), inputs[2].data(), result.data());
  for (float& lane : result) {
    if (operation.gives_floats && std::isnan(lane)) lane = std::numeric_limits<float>::quiet_NaN();
  }
  return std::bit_cast<std::array<std::uint32_t, 16>>(result);
}

TEST(Vectors, EveryOperationEqualsScalarInEverySet) {
  const auto& scalar = base::kernels<Operations>(Isa::scalar);
  std::mt19937 random(1);
  for (int trial = 0; trial < 400; ++trial) {
    const std::array inputs = {random_lanes(random, trial), random_lanes(random, trial), random_lanes(random, trial)};
    for (const Isa isa : base::supported_isas()) {
      for (std::size_t i = 0; i < scalar.count; ++i) {
        ASSERT_EQ(result_bits(base::kernels<Operations>(isa).all[i], inputs), result_bits(scalar.all[i], inputs))
            << base::isa_name(isa) << ": " << scalar.all[i].name << ", trial " << trial;
      }
    }
  }
}

/// The first operation whose name starts with `name`, of one number.
float vector_function(std::string_view name, float x) {
  const Operation* operation = base::kernels<Operations>(Isa::scalar).all;
  while (!std::string_view(operation->name).starts_with(name)) ++operation;
  const Lanes input = {x};
  return std::bit_cast<float>(result_bits(*operation, {input, input, input})[0]);
}

TEST(Vectors, ExponentialsAreAccurate) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 5000; ++trial) {
    const auto x = static_cast<float>(uniform(random, -87, 88));
    ASSERT_NEAR(vector_function("exp(", x) / std::exp(double{x}), 1, 0x1p-22) << x;
    ASSERT_NEAR(vector_function("exp2", x) / std::exp2(x * 0.5), 1, 2e-7) << x;
  }
  EXPECT_EQ(vector_function("exp(", 0), 1);
  EXPECT_EQ(vector_function("exp2", 0), 1);
  EXPECT_EQ(vector_function("exp(", -87.5F), 0);
  EXPECT_EQ(vector_function("exp(", -infinity), 0);
}

TEST(Math, AgreesWithTheCLibrary) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 20'000; ++trial) {
    const double x = uniform(random, -700, 700) / (trial % 2 == 0 ? 1 : 1000);
    ASSERT_NEAR(base::exp(x) / std::exp(x), 1, 5e-16) << x;
    ASSERT_NEAR(base::log(std::exp(x)) / std::log(std::exp(x)), 1, 7e-16) << x;
    const double y = uniform(random, -1, 1);
    ASSERT_NEAR(base::pow(1e6, y) / std::pow(1e6, y), 1, 4e-15) << y;
    const double angle = y * std::pow(10, trial % 9) * 8;
    ASSERT_NEAR(base::sincos(angle).sin, std::sin(angle), 3e-16) << angle;
    ASSERT_NEAR(base::sincos(angle).cos, std::cos(angle), 3e-16) << angle;
  }
}

TEST(Math, HandlesTheEdges) {
  EXPECT_EQ(base::exp(0), 1);
  EXPECT_EQ(base::exp(-infinity), 0);
  EXPECT_EQ(base::exp(709.9), infinity);
  EXPECT_EQ(base::exp(-745), std::numeric_limits<double>::denorm_min());
  EXPECT_EQ(base::log(1), 0);
  EXPECT_EQ(base::log(0), -infinity);
  EXPECT_EQ(base::log(infinity), infinity);
  EXPECT_DOUBLE_EQ(base::log(5e-324), std::log(5e-324));
  EXPECT_EQ(base::pow(0, 0), 1);
  EXPECT_EQ(base::pow(0, 2), 0);
  EXPECT_EQ(base::pow(7, 1), 7);
  EXPECT_EQ(base::sincos(0).sin, 0);
  EXPECT_EQ(base::sincos(0).cos, 1);
  EXPECT_NEAR(std::hypot(base::sincos(1e300).sin, base::sincos(1e300).cos), 1, 1e-15);
  for (const double result : {base::exp(NAN), base::log(-1), base::pow(-2, 0.5), base::sincos(infinity).sin}) {
    EXPECT_TRUE(std::isnan(result));
  }
}

TEST(Math, GivesTheSameBitsOnEveryPlatform) {
  std::uint64_t digest = 0;
  for (int step = 1; step <= 1000; ++step) {
    const double x = step * 0.37;
    const base::SinCos turn = base::sincos(x * step);
    for (const double y : {base::exp(-x), base::log(x), base::pow(x, 0.3), turn.sin, turn.cos}) {
      digest = digest * 1'000'003 + std::bit_cast<std::uint64_t>(y);
    }
  }
  EXPECT_EQ(digest, 14858023812038889496U);
}

void set_isa_variable(const std::string& value) {
#ifdef _WIN32
  _putenv_s("DUNNOCK_ISA", value.c_str());
#else
  setenv("DUNNOCK_ISA", value.c_str(), 1);
#endif
}

Isa selected_with(const std::string& setting) {
  struct Restore {
    const char* current = std::getenv("DUNNOCK_ISA");
    std::string before = current == nullptr ? "" : current;
    ~Restore() { set_isa_variable(before); }
  } const restore;
  set_isa_variable(setting);
  return base::selected_isa();
}

TEST(Isa, TheFastestSetIsTheDefaultAndAnySupportedOneCanBeForced) {
  const std::vector<Isa> sets = base::supported_isas();
  EXPECT_EQ(selected_with(""), sets.back());
  EXPECT_EQ(selected_with("Scalar"), Isa::scalar);
  for (const Isa isa :
       {Isa::scalar, Isa::avx2, Isa::avx2_vnni, Isa::avx512, Isa::neon_base, Isa::neon, Isa::neon_i8mm}) {
    const std::string name(base::isa_name(isa));
    if (std::find(sets.begin(), sets.end(), isa) != sets.end()) {
      EXPECT_EQ(selected_with(name), isa);
    } else {
      EXPECT_ERROR(selected_with(name), unsupported, "'" + name + "', but this processor runs only scalar");
    }
  }
  EXPECT_ERROR(selected_with("sse"), unsupported, "'sse'");
}

/// The names of the sets that Linux says an x86 processor has. Empty on any other system.
std::string sets_by_cpuinfo() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (!line.starts_with("flags")) continue;
    const auto with = [flags = line + " "](const char* flag, const char* set) {
      return flags.find(flag) == std::string::npos ? "" : set;
    };
    return std::string("scalar") + with(" avx2 ", " avx2") + with(" avx_vnni ", " avx2_vnni") +
           with(" avx512_vnni ", " avx512");
  }
  return "";
}

// Without this, a set that went undetected would go untested too.
TEST(Isa, DetectsEverySetOfTheProcessor) {
  const char* emulated = std::getenv("DUNNOCK_EXPECTED_ISAS");
  const std::string expected = emulated != nullptr ? emulated : sets_by_cpuinfo();
  if (expected.empty() || base::basic_kernels) GTEST_SKIP() << "nothing else says which sets to expect";
  std::string names;
  for (const Isa isa : base::supported_isas()) names += (names.empty() ? "" : " ") + std::string(base::isa_name(isa));
  EXPECT_EQ(names, expected);
}

}  // namespace
}  // namespace dunnock::test
