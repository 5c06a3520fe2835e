#include "backends/shared/program.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <string>

#include "support/errors.h"
#include "support/random_model.h"

namespace dunnock::backends {
namespace {

std::string outline(const Program& program) {
  constexpr std::array<const char*, std::variant_size_v<Step>> names = {
      "embed", "per-layer", "norm", "project",    "write", "attend",    "convolve", "delta",
      "drop",  "out",       "ffn",  "gate-input", "head",  "both-ways", "pool",     "experts"};
  std::string text;
  for (const Step& step : program.steps) {
    const auto* norm = std::get_if<steps::AddAndNorm>(&step);
    text.append(text.empty() ? "" : " ").append(norm != nullptr && norm->add ? "add+" : "").append(names[step.index()]);
  }
  return text;
}

// Each step costs the CPU a barrier, so an addition and the norm after it have to stay one step.
TEST(Program, ALlamaIsNormAttentionResidualNormFeedForwardResidual) {
  const Program program(test::random_model(), {});
  EXPECT_EQ(outline(program),
            "embed norm project write attend add+norm ffn "
            "add+norm project write drop attend add+norm ffn head");
  EXPECT_EQ(program.weights.size(), 2U * 7 + 1);
  EXPECT_EQ(program.ropes.size(), 1U);
}

TEST(Program, TokensAreDroppedOnceTheLastStateIsStored) {
  EXPECT_EQ(outline(Program(test::random_hybrid(), {})),
            "embed norm per-layer "
            "norm project delta out add+norm ffn add+norm project gate-input "
            "add+norm project write attend add+norm ffn add+norm project gate-input "
            "add+norm project convolve drop out add+norm ffn add+norm project gate-input "
            "add+norm project attend add+norm ffn add+norm project gate-input head");
}

TEST(Program, AnEncoderStoresNothingAndCutsItsLastLayerToThePooledTokens) {
  EXPECT_EQ(outline(Program(test::random_encoder(), {})),
            "embed norm project both-ways out add+norm ffn "
            "add+norm project both-ways drop out add+norm ffn pool");
}

TEST(Program, ASharedExpertIsAFeedForwardNetworkAndRoutersAreNeverQuantized) {
  const Program program(test::random_mixture(), {.quantize = formats::TensorType::q4_0});
  EXPECT_EQ(outline(program),
            "embed norm project write attend add+norm experts "
            "add+norm project write attend add+norm ffn experts "
            "add+norm project write drop attend add+norm ffn experts head");
  // Three routers, and one shared expert's gate.
  EXPECT_EQ(std::ranges::count(program.weights, formats::TensorType::f32, &Weight::type), 4);
}

TEST(Program, QuantizingSparesRaggedRowsAndKeepsTheHeadAtEightBits) {
  using enum formats::TensorType;
  const Program program(test::random_model({.hidden = 40, .layers = 1}), {.quantize = q4_0});
  std::vector<formats::TensorType> types(program.weights.size());
  std::ranges::transform(program.weights, types.begin(), &Weight::type);
  EXPECT_EQ(types, (std::vector{q4_0, q4_0, q4_0, q4_0, q4_0, q4_0, f32, q8_0}));
  EXPECT_ERROR(Program(test::random_model({.layers = 0}), {}), invalid_argument, "at least one layer");
}

}  // namespace
}  // namespace dunnock::backends
