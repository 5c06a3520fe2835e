#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "backends/cpu/cpu.h"
#include "backends/devices.h"
#include "support/random_model.h"

// What the tests of executors share.
namespace dunnock::backends {

using Bits = std::vector<std::uint32_t>;

inline const test::RandomModel small = {.vocabulary = 50, .width = 32, .hidden = 64, .heads = 2, .kv_heads = 1};

inline std::vector<Token> random_tokens(std::size_t count, unsigned seed = 5) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % 50);
  return tokens;
}

inline Bits bits_of(const Query& query) {
  const auto& logits = std::get<std::vector<float>>(query.answer.logits);
  Bits bits(logits.size());
  std::memcpy(bits.data(), logits.data(), bits.size() * sizeof(float));
  return bits;
}

/// The logits after each token, run `chunk` tokens at a time.
inline std::vector<Bits> feed(Executor& executor, Sequence& sequence, std::span<const Token> tokens,
                              std::size_t chunk = 1000) {
  std::vector<Bits> logits;
  for (std::size_t first = 0; first < tokens.size(); first += chunk) {
    std::vector<Query> queries(std::min(chunk, tokens.size() - first), {.logits = true});
    for (std::size_t i = 0; i < queries.size(); ++i) queries[i].index = i;
    Run run = {&sequence, tokens.subspan(first, queries.size()), queries};
    executor.forward({&run, 1});
    for (const Query& query : queries) logits.push_back(bits_of(query));
  }
  return logits;
}

inline std::vector<Bits> fresh(Executor& executor, std::span<const Token> tokens, std::size_t chunk = 1000) {
  return feed(executor, *executor.new_sequence(), tokens, chunk);
}

enum class Device { cpu, cuda };

/// What every executor must do.
class Executors : public testing::TestWithParam<Device> {
 protected:
  void SetUp() override {
    if (on_cpu()) return;
    SKIP_WITHOUT_GPU();
  }

  static bool on_cpu() { return GetParam() == Device::cpu; }

  static std::unique_ptr<Executor> make_executor(const models::Description& model, const Options& options) {
    return on_cpu() ? cpu::make_executor(model, options) : cuda::make_executor(model, options);
  }
};

inline std::string name_of(const testing::TestParamInfo<Device>& device) {
  return device.param == Device::cpu ? "Cpu" : "Cuda";
}

}  // namespace dunnock::backends
