#include "backends/cpu/kernels.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>
#include <optional>
#include <string>

#include "backends/cpu/pack.h"
#include "backends/cpu/projection.h"
#include "support/random_model.h"

namespace dunnock::cpu {
namespace {

using base::Isa;
using formats::TensorType;
using test::random_values;

bool same_bits(const std::vector<float>& a, const std::vector<float>& b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size() * sizeof(float)) == 0;
}

class Products : public testing::TestWithParam<TensorType> {
 protected:
  void make(std::size_t rows, std::size_t columns) {
    const formats::Matrix source = test::random_matrix(random, GetParam(), rows, columns);
    weights.resize(rows * columns);
    source.read_rows(0, rows, weights.data());
    const models::Linear linear = {source};
    const backends::Weight weight = {linear, GetParam(), 0};
    base::ThreadPool pool(1);
    packed = owner.emplace(std::span(&weight, 1), pool).matrices[0];
  }

  /// At least `columns`, in whole blocks.
  static std::size_t whole(std::size_t columns) {
    return base::round_up(columns, formats::type_info(GetParam()).block_values);
  }

  std::vector<float> multiply(Machine& machine, const std::vector<float>& x, std::size_t tokens) {
    const Matrices matrices(&packed, 1);
    input.reset(tokens, matrices);
    for (std::size_t token = 0; token < tokens; ++token)
      input.set(machine.rows, token, 0, packed.columns, &x[token * packed.columns]);
    Rows<float> output;
    project(machine, matrices, input, output);
    std::vector<float> result;
    for (std::size_t token = 0; token < tokens; ++token)
      result.insert(result.end(), output[token], output[token] + packed.rows);
    return result;
  }

  /// Random, but for the first tokens, which push the 16-bit sums to their bounds.
  std::vector<float> activations(std::size_t tokens) {
    std::vector<float> x = random_values(random, tokens * packed.columns, 0, 3);
    for (std::size_t i = 0; i < packed.columns; ++i) {
      x[i] = 1;
      x[packed.columns + i] = -1;
      x[2 * packed.columns + i] = static_cast<float>(i % 2);
      x[3 * packed.columns + i] = 0;
    }
    return x;
  }

  std::mt19937 random{7};
  std::vector<float> weights;
  PackedMatrix packed;
  std::optional<Weights> owner;
  Activations input;
};

TEST_P(Products, PackingKeepsEveryValueAndAddsFewBytes) {
  make(35, whole(301));
  using enum TensorType;
  const std::map<TensorType, std::size_t> added_to_a_block = {{q3_k, 4},   {iq1_s, 8},   {iq1_m, 2}, {iq2_xxs, 4},
                                                              {iq2_xs, 4}, {iq3_xxs, 4}, {tq1_0, 12}};
  const std::size_t added = added_to_a_block.contains(GetParam()) ? added_to_a_block.at(GetParam()) : 0;
  EXPECT_EQ(packed.bytes(), 48 * (formats::stored_bytes(GetParam(), packed.columns) + packed.columns / 256 * added));
  for (const Isa isa : base::supported_isas()) {
    std::vector<float> values(weights.size());
    for (std::size_t row = 0; row < packed.rows; ++row) {
      base::kernels<ProductKernels>(isa).read_row(packed.type, packed.data + row / group_rows * packed.group_bytes,
                                                  row % group_rows, packed.columns, &values[row * packed.columns]);
    }
    EXPECT_TRUE(values == weights) << base::isa_name(isa);
  }
}

TEST_P(Products, ScalarAgreesWithDoublePrecision) {
  make(21, whole(501));
  Machine machine(1, Isa::scalar);
  const std::vector<float> x = activations(6);
  const std::vector<float> result = multiply(machine, x, 6);
  for (std::size_t i = 0; i < result.size(); ++i) {
    const std::size_t token = i / packed.rows;
    double sum = 0;
    double magnitude = 0;
    for (std::size_t column = 0; column < packed.columns; ++column) {
      double activation = x[token * packed.columns + column];
      if (packed.quantized()) {
        const InputBlock& block = input.blocks()[token][column / block_columns];
        activation = double{block.scale} * block.codes[column % block_columns];
      }
      const double term = activation * weights[i % packed.rows * packed.columns + column];
      sum += term;
      magnitude += std::abs(term);
    }
    ASSERT_NEAR(result[i], sum, 1e-5 * magnitude) << "token " << token << ", row " << i % packed.rows;
  }
}

TEST_P(Products, EverySetAndTokenCountEqualsScalar) {
  constexpr std::size_t most_tokens = 41;
  for (const auto& [rows, columns] : {std::pair{1, 1}, {151, 67}, {37, 1250}}) {
    make(rows, whole(columns));
    const std::vector<float> x = activations(most_tokens);
    Machine definition(1, Isa::scalar);
    const std::vector<float> expected = multiply(definition, x, most_tokens);
    for (const Isa isa : base::supported_isas()) {
      Machine machine(1, isa);
      for (const std::size_t tokens : {1, 2, 3, 4, 5, 6, 7, 8, 11, 13, 19, 41}) {
        if (isa == Isa::scalar && tokens > 3) break;
        const std::vector<float> wanted(expected.begin(), expected.begin() + static_cast<long>(tokens * packed.rows));
        for (const Streaming streaming : {usual_streaming, Streaming{2, 1024, 1}, Streaming{1, 4096, 1}}) {
          machine.streaming = streaming;
          EXPECT_TRUE(same_bits(multiply(machine, x, tokens), wanted))
              << base::isa_name(isa) << ", " << rows << " x " << packed.columns << ", " << tokens << " tokens, "
              << streaming.runs << " runs";
        }
      }
    }
  }
}

TEST_P(Products, TasksCutByTokensTooGiveTheSameBits) {
  make(70, whole(64));
  const std::vector<float> x = activations(149);
  Machine one(1, base::supported_isas().back());
  Machine many(5, base::supported_isas().back());
  EXPECT_TRUE(same_bits(multiply(many, x, 149), multiply(one, x, 149)));
}

INSTANTIATE_TEST_SUITE_P(Types, Products, testing::ValuesIn(formats::tensor_types),
                         [](const auto& test) { return std::string(formats::type_info(test.param).name); });

TEST(StreamingTuner, SettlesOnTheFastestChoiceDespiteInterruptions) {
  StreamingTuner tuner;
  for (int trial = 0; trial < 1000 && !tuner.settled(); ++trial) {
    const auto [runs, look_ahead, task_bytes] = tuner.current();
    const double interruption = trial % 7 == 0 ? 50 : 0;
    tuner.record(interruption + (runs == 2 ? 1 : 1.1) * (look_ahead == 4096 ? 1 : 1.1));
  }
  ASSERT_TRUE(tuner.settled());
  EXPECT_EQ(tuner.current().runs, 2U);
  EXPECT_EQ(tuner.current().look_ahead, 4096U);
  EXPECT_EQ(tuner.current().task_bytes, usual_streaming.task_bytes);
}

TEST(Packing, Mxfp4KeepsTheSmallestScalesAndBlocksOfZeros) {
  std::vector<formats::BlockMXFP4> blocks(group_rows);
  for (std::size_t row = 0; row < group_rows; ++row) {
    blocks[row].e = static_cast<std::uint8_t>(row % 4);
    blocks[row].qs.back() = std::array<std::uint8_t, 4>{0x00, 0x88, 0x10, 0x0F}[row / 4];
  }
  const auto* stored = reinterpret_cast<const std::byte*>(blocks.data());
  PackedOf<formats::BlockMXFP4> packed = {};
  auto* group = reinterpret_cast<std::byte*>(&packed);
  pack_group(TensorType::mxfp4, stored, sizeof blocks[0], group_rows, block_columns, group);
  std::vector<float> expected(group_rows * block_columns);
  formats::dequantize(TensorType::mxfp4, stored, expected.size(), expected.data());
  for (const Isa isa : base::supported_isas()) {
    std::vector<float> values(expected.size());
    for (std::size_t row = 0; row < group_rows; ++row)
      base::kernels<ProductKernels>(isa).read_row(TensorType::mxfp4, group, row, block_columns,
                                                  &values[row * block_columns]);
    EXPECT_TRUE(same_bits(values, expected)) << base::isa_name(isa);
  }
}

TEST(Rows, QuantizedActivationsAreCloseAndPairsStayInBounds) {
  std::mt19937 random(3);
  std::vector<float> x = random_values(random, 500 * block_columns, 0.5F, 1);
  for (std::size_t i = 0; i < x.size(); i += 97) x[i] *= 1000;
  std::fill_n(x.begin(), block_columns, 1e-42F);
  std::vector<InputBlock> expected(x.size() / block_columns);
  base::kernels<RowKernels>(Isa::scalar).quantize(x.data(), x.size(), expected.data());
  for (std::size_t i = 0; i < x.size(); ++i) {
    const InputBlock& block = expected[i / block_columns];
    const std::size_t column = i % block_columns;
    ASSERT_NEAR(block.scale * block.codes[column], x[i], 0.5001F * block.scale);
    ASSERT_LE(std::abs(block.codes[column] + block.codes[column ^ 1U]), 128);
  }
  for (const Isa isa : base::supported_isas()) {
    std::vector<InputBlock> blocks(expected.size());
    base::kernels<RowKernels>(isa).quantize(x.data(), x.size(), blocks.data());
    EXPECT_TRUE(std::ranges::equal(std::as_bytes(std::span(blocks)), std::as_bytes(std::span(expected))))
        << base::isa_name(isa);
  }
}

TEST(Rows, ActivationFunctionsHoldOverTheirWholeRange) {
  std::vector<float> x = {-1e30F, -1e4F, 1e4F, 1e30F};
  for (int i = -1200; i <= 1200; ++i) x.push_back(static_cast<float>(i) / 10);
  for (const Isa isa : base::supported_isas()) {
    std::vector<float> silu = x;
    std::vector<float> gelu = x;
    base::kernels<RowKernels>(isa).silu(silu.data(), nullptr, x.size());
    base::kernels<RowKernels>(isa).gelu_tanh(gelu.data(), nullptr, x.size());
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double v = x[i];
      const double bound = 1e-6 * std::max(1.0, std::abs(v));
      ASSERT_NEAR(silu[i], v / (1 + std::exp(-v)), bound) << v;
      ASSERT_NEAR(gelu[i], v / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (v + 0.044715 * v * v * v))), bound)
          << v;
    }
  }
}

TEST(Attention, KeysInFixedPointAreCloseOverTheWholeRangeOfF16) {
  std::mt19937 random(4);
  for (const std::size_t width : {2, 16, 40}) {
    const std::size_t stride = padded(width) + softmax_floats;
    const std::vector<float> value(width);
    // Each row's query reads one channel, which is then its only score.
    std::vector<float> queries(width * padded(width));
    for (std::size_t i = 0; i < width; ++i) queries[i * padded(width) + i] = 1;
    for (const float largest : {0.0F, 1e-9F, 0x1p-15F, 3e-3F, -0x1.fffffep0F, 0x1.fffffep0F, 2.0F, 200.0F, -65504.0F}) {
      std::vector<float> key = random_values(random, width, 0, largest);
      key[random() % 2] = largest;
      const std::size_t position = random() % page_tokens;
      const std::vector<Span> visible(width, {position, position + 1});
      std::vector<float> expected;
      for (const Isa isa : base::supported_isas()) {
        const auto& kernels = base::kernels<AttentionKernels>(isa);
        std::vector<Half> page(backends::head_page_values(padded(width)));
        ASSERT_TRUE(kernels.write_kv(key.data(), value.data(), width, position, KvFormat::fixed_point, page.data()));
        std::vector<float> parts(width * stride);
        kernels.attend({{page.data()},
                        {},
                        0,
                        padded(width),
                        width,
                        queries.data(),
                        visible.data(),
                        parts.data(),
                        KvFormat::fixed_point});
        for (std::size_t i = 0; i < width; ++i) {
          // The first five channels give up a bit, and the largest may have to be clamped.
          const float steps = key[i] == largest ? 3 : i < 5 ? 1 : 0.5F;
          EXPECT_NEAR(parts[i * stride + padded(width)], key[i],
                      steps * 0x1p-14F * std::max(std::abs(largest), 0x1p-15F))
              << largest << " at " << i;
        }
        if (expected.empty()) expected = parts;
        EXPECT_TRUE(same_bits(parts, expected)) << base::isa_name(isa);
      }
    }
  }
}

}  // namespace
}  // namespace dunnock::cpu
