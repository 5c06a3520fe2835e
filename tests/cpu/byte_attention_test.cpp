#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "backends/cpu/byte_pages.h"
#include "base/isa.h"
#include "support/random_model.h"

namespace dunnock::cpu {
namespace {

using Floats = std::vector<float>;

/// One segment of one head.
struct Problem {
  std::size_t width;
  std::vector<Floats> keys = {};
  std::vector<Floats> values = {};
  std::vector<Floats> queries = {};
  std::vector<Span> visible = {};

  /// Each row's output. What no position has been written to holds `junk`.
  std::vector<Floats> attend(base::Isa isa, std::uint16_t junk = 0) const {
    const auto& kernels = base::kernels<ByteAttentionKernels>(isa);
    std::vector<std::vector<Half>> pages(segment_pages, std::vector(BytePage::bytes(width) / sizeof(Half), Half{junk}));
    for (std::size_t i = 0; i < keys.size(); ++i) {
      Floats key = keys[i];
      Floats value = values[i];
      EXPECT_TRUE(kernels.write_kv(key.data(), value.data(), width, i % page_tokens, pages[i / page_tokens].data()));
    }
    Floats rounded;
    for (Floats query : queries) {
      kernels.round_query(query.data(), width);
      rounded.insert(rounded.end(), query.begin(), query.end());
    }
    const std::size_t stride = width + softmax_floats;
    Floats parts(queries.size() * stride);
    Segment segment = {{}, {}, 0, width, queries.size(), rounded.data(), visible.data(), parts.data(), KvFormat::bytes};
    for (std::size_t page = 0; page < segment_pages; ++page) segment.pages[page] = pages[page].data();
    kernels.attend(segment);
    std::vector<Floats> outputs(queries.size(), Floats(width));
    for (std::size_t row = 0; row < outputs.size(); ++row) {
      kernels.rotate(&parts[row * stride], width);
      base::kernels<AttentionKernels>(isa).finish(&parts[row * stride], width, width, outputs[row].data());
    }
    return outputs;
  }

  /// The length of a row's error, as a share of that of its output in double precision.
  double error(std::size_t row, const Floats& output) const {
    std::vector<double> sums(width);
    double total = 0;
    for (std::size_t position = visible[row].begin; position < visible[row].end; ++position) {
      double score = 0;
      for (std::size_t i = 0; i < width; ++i) score += double{queries[row][i]} * keys[position][i];
      total += std::exp(score);
      for (std::size_t i = 0; i < width; ++i) sums[i] += std::exp(score) * values[position][i];
    }
    double errors = 0;
    double squares = 0;
    for (std::size_t i = 0; i < width; ++i) {
      errors += std::pow(output[i] - sums[i] / total, 2);
      squares += std::pow(sums[i] / total, 2);
    }
    return std::sqrt(errors / squares);
  }

  void expect_close_and_equal_in_every_set(double most_error) const {
    const std::vector<Floats> expected = attend(base::Isa::scalar);
    for (std::size_t row = 0; row < queries.size(); ++row)
      EXPECT_LT(error(row, expected[row]), most_error) << "row " << row;
    for (const base::Isa isa : base::supported_isas())
      EXPECT_TRUE(attend(isa, 0xFFFF) == expected) << base::isa_name(isa);
  }
};

Problem random_problem(std::size_t width, std::size_t positions) {
  std::mt19937 random(8);
  Problem problem = {width};
  for (std::size_t i = 0; i < positions; ++i) {
    problem.keys.push_back(test::random_values(random, width, 0, 1));
    problem.values.push_back(test::random_values(random, width, 0, 1));
  }
  problem.visible = {{0, 1}, {0, 17}, {0, 64}, {3, 65}, {63, 130}, {64, 131}, {140, positions}};
  for (std::size_t row = 0; row < problem.visible.size(); ++row) {
    problem.queries.push_back(test::random_values(random, width, 0, 5 / std::sqrt(static_cast<float>(width))));
  }
  return problem;
}

TEST(ByteAttention, IsCloseAndTheSameInEverySetWhateverElseThePagesHold) {
  for (const std::size_t width : {32, 96, 128}) random_problem(width, 201).expect_close_and_equal_in_every_set(0.05);
}

TEST(ByteAttention, OneLargeChannelCostsTheOthersLittle) {
  Problem problem = random_problem(64, 201);
  for (Floats& key : problem.keys) key[5] = 40;
  for (Floats& query : problem.queries) query[5] = 0;
  problem.expect_close_and_equal_in_every_set(0.15);
}

// Keys along their queries, and even weights on equal values, push the sums of 16 bits to their bounds.
TEST(ByteAttention, SumsAtTheirBoundsDoNotWrapAround) {
  std::mt19937 random(9);
  for (int round = 0; round < 12; ++round) {
    Floats direction(64);
    for (float& x : direction) x = round < 4 ? 0 : random() % 2 == 0 ? 0.3F : -0.3F;
    direction[round] = 2;
    Floats opposite = direction;
    for (float& x : opposite) x = -x;
    Problem problem = {64, std::vector(64, direction), std::vector(64, round % 2 == 0 ? direction : opposite)};
    problem.keys.push_back(opposite);
    problem.values.emplace_back(64, 0.1F);
    problem.queries = {direction, opposite};
    problem.visible = {{0, 65}, {0, 65}};
    problem.expect_close_and_equal_in_every_set(0.06);
  }
}

TEST(ByteAttention, NumbersThatAreNotFiniteDoNotVanish) {
  for (const base::Isa isa : base::supported_isas()) {
    for (const float bad : {std::numeric_limits<float>::quiet_NaN(), std::numeric_limits<float>::infinity()}) {
      Problem problem = random_problem(32, 150);
      problem.queries[2][9] = bad;
      EXPECT_TRUE(std::isnan(problem.attend(isa)[2][0])) << base::isa_name(isa);
    }
    std::vector<Half> page(BytePage::bytes(32) / sizeof(Half));
    for (const float bad : {std::numeric_limits<float>::quiet_NaN(), -70000.0F}) {
      for (const std::size_t place : {3, 40}) {
        Floats both(64);
        both[place] = bad;
        EXPECT_FALSE(base::kernels<ByteAttentionKernels>(isa).write_kv(both.data(), &both[32], 32, 0, page.data()));
      }
    }
  }
}

}  // namespace
}  // namespace dunnock::cpu
