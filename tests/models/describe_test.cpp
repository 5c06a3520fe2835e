#include "models/describe.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "formats/gguf_writer.h"
#include "support/errors.h"
#include "support/files.h"

namespace dunnock::models {
namespace {

constexpr std::size_t width = 16;

void add_zeros(formats::GgufWriter& writer, const std::string& name, std::size_t rows) {
  static const std::array<float, width * width> zeros = {};
  const formats::Matrix matrix = {.rows = rows,
                                  .columns = width,
                                  .data = reinterpret_cast<const std::byte*>(zeros.data()),
                                  .stride = width * sizeof(float)};
  writer.add_matrix(name + ".weight", matrix, formats::TensorType::f32);
}

/// Two layers with two heads of width 8.
formats::GgufWriter tiny_gguf(const std::string& architecture) {
  formats::GgufWriter writer;
  writer.set_string("general.architecture", architecture);
  writer.set_u32(architecture + ".block_count", 2);
  writer.set_u32(architecture + ".context_length", 1024);
  writer.set_u32(architecture + ".embedding_length", width);
  writer.set_u32(architecture + ".feed_forward_length", width);
  writer.set_u32(architecture + ".attention.head_count", 2);
  if (architecture == "gemma4") {
    for (const char* key : {"key_length", "key_length_swa"}) writer.set_u32(std::string("gemma4.attention.") + key, 8);
    for (const char* key : {"head_count_kv", "sliding_window"})
      writer.set_u32(std::string("gemma4.attention.") + key, 2);
  }
  const auto add_norm = [&](const std::string& name, std::size_t size) {
    writer.add_vector(name + ".weight", std::vector<float>(size, 1));
  };
  add_zeros(writer, "token_embd", 5);
  add_norm("output_norm", width);
  for (const std::string at : {"blk.0.", "blk.1."}) {
    for (const char* name : {"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"}) {
      add_zeros(writer, at + name, width);
    }
    for (const char* name : {"attn_norm", "ffn_norm"}) add_norm(at + name, width);
    if (!architecture.starts_with("gemma")) continue;
    for (const char* name : {"post_attention_norm", "post_ffw_norm"}) add_norm(at + name, width);
    for (const char* name : {"attn_q_norm", "attn_k_norm"}) add_norm(at + name, width / 2);
  }
  return writer;
}

class Describe : public ::testing::Test {
 protected:
  Description read(const formats::GgufWriter& writer, std::size_t context = 0) const {
    writer.write(folder_ / "model.gguf");
    return describe(Checkpoint(folder_ / "model.gguf"), context).description;
  }

 private:
  test::TempDir folder_;
};

const Attention& mixer(const Description& model, std::size_t layer) {
  return std::get<Attention>(model.layers.at(layer).mixer);
}

TEST_F(Describe, AGgufMayLeaveOutWhatHasADefault) {
  const Description model = read(tiny_gguf("llama"));
  const Attention& attention = mixer(model, 1);
  EXPECT_EQ(attention.kv_heads, 2);
  EXPECT_EQ(attention.head_width, 8);
  EXPECT_EQ(attention.window, 0);
  EXPECT_EQ(attention.rope, (Rope{Rope::Pairing::adjacent, {1, 0.1F, 0.01F, 0.001F}, 1}));
  EXPECT_FALSE(model.head);
}

TEST_F(Describe, TheOldKeyForLinearScalingCounts) {
  auto writer = tiny_gguf("llama");
  writer.set_f32("llama.rope.scale_linear", 4);
  EXPECT_EQ(mixer(read(writer), 0).rope->frequencies[0], 0.25F);
  writer.set_string("llama.rope.scaling.type", "none");
  EXPECT_EQ(mixer(read(writer), 0).rope->frequencies[0], 1);
}

TEST_F(Describe, LongRopeChangesFormJustPastItsOriginalContext) {
  auto writer = tiny_gguf("llama");
  writer.set_u32("llama.rope.scaling.original_context_length", 64);
  writer.add_vector("rope_factors_short.weight", {2, 2, 2, 2});
  writer.add_vector("rope_factors_long.weight", {8, 8, 8, 8});
  for (const std::size_t limit : {0, 1, 64, 65, 5000}) {
    const Description model = read(writer, limit);
    EXPECT_EQ(model.trained_context, limit > 64 ? 1024 : 64) << limit;
    EXPECT_EQ(mixer(model, 0).rope->frequencies[0], limit > 64 ? 0.125F : 0.5F) << limit;
  }
}

TEST_F(Describe, DivisorsThatGiveNoFrequencyAreRefused) {
  for (const float divisor : {0.0F, -1.0F, std::numeric_limits<float>::quiet_NaN()}) {
    auto writer = tiny_gguf("llama");
    writer.add_vector("rope_freqs.weight", {1, divisor, 1, 1});
    EXPECT_ERROR(read(writer), bad_file, "absurd rotation");
  }
}

TEST_F(Describe, AWindowOverTheWholeContextIsDroppedButKeepsItsRotation) {
  auto writer = tiny_gguf("gemma3");
  writer.set_f32("gemma3.rope.freq_base", 1e8F);
  writer.set_u32("gemma3.attention.sliding_window_pattern", 2);
  for (const std::uint32_t window : {1023, 1024}) {
    writer.set_u32("gemma3.attention.sliding_window", window);
    const Description model = read(writer);
    EXPECT_EQ(mixer(model, 0).window, window % 1024);
    EXPECT_EQ(mixer(model, 0).rope->frequencies[1], 0.1F);
    EXPECT_EQ(mixer(model, 1).window, 0);
    EXPECT_EQ(mixer(model, 1).rope->frequencies[1], 0.01F);
  }
}

TEST_F(Describe, GraniteCanSwitchItsRotationOff) {
  auto writer = tiny_gguf("granite");
  EXPECT_TRUE(mixer(read(writer), 0).rope);
  writer.set_bool("granite.rope.scaling.finetuned", false);
  EXPECT_FALSE(mixer(read(writer), 0).rope);
}

TEST_F(Describe, ALayerOfNoWidthIsRefused) {
  auto writer = tiny_gguf("gemma4");
  writer.set_i32s("gemma4.feed_forward_length", std::vector<std::int32_t>{16, 0});
  EXPECT_ERROR(read(writer), bad_file, "leave the tensor blk.1.ffn_gate.weight empty");
}

TEST_F(Describe, Gemma4TakesItsKvHeadsFromALayerOfEachKind) {
  auto writer = tiny_gguf("gemma4");
  writer.set_i32s("gemma4.attention.sliding_window_pattern", std::vector<std::int32_t>{0, 1});
  writer.set_i32s("gemma4.attention.head_count_kv", std::vector<std::int32_t>{2, 1});
  // The file has two for both layers, so the error shows which layer was given one.
  EXPECT_ERROR(read(writer), bad_file, "blk.1.attn_k.weight should have the shape [8, 16]");
}

void set_strange_value(formats::GgufWriter& writer, const std::string& key, std::mt19937& random) {
  constexpr auto sizes = std::to_array<std::uint32_t>({0, 1, 2, 3, 4, 8, 16, 1U << 26, 0xFFFFFFFF});
  using Float = std::numeric_limits<float>;
  constexpr std::array numbers = {0.5F, -1.0F, 1e-40F, 1e38F, Float::infinity(), Float::quiet_NaN()};
  const auto kind = random() % 8;
  if (kind < 5) {
    writer.set_u32(key, sizes[random() % sizes.size()]);
  } else if (kind < 7) {
    writer.set_f32(key, numbers[random() % numbers.size()]);
  } else {
    writer.set_i32s(key, std::vector<std::int32_t>(random() % 3, 1));
  }
}

/// What a backend relies on without checking.
void expect_consistent(const Description& model) {
  ASSERT_FALSE(model.layers.empty());
  EXPECT_TRUE(std::isfinite(model.logit_scale));
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    const Attention& attention = mixer(model, i);
    EXPECT_EQ(attention.heads % attention.kv_heads, 0);
    EXPECT_EQ(attention.query.weight.rows, attention.heads * attention.head_width);
    EXPECT_EQ(attention.value.weight.rows, attention.kv_heads * attention.head_width);
    EXPECT_TRUE(std::isfinite(attention.scale));
    if (!attention.rope) continue;
    EXPECT_LE(2 * attention.rope->frequencies.size(), attention.head_width);
    for (const float frequency : attention.rope->frequencies) EXPECT_TRUE(std::isfinite(frequency));
  }
}

TEST_F(Describe, StrangeSettingsGiveAnErrorOrAConsistentModel) {
  constexpr std::array architectures = {"llama", "gemma3", "granite", "qwen2", "smollm3"};
  constexpr std::array keys = {"block_count",
                               "context_length",
                               "embedding_length",
                               "logit_scale",
                               "attention.head_count",
                               "attention.head_count_kv",
                               "attention.key_length",
                               "attention.scale",
                               "attention.sliding_window",
                               "attention.sliding_window_pattern",
                               "attention.rope_pattern",
                               "rope.dimension_count",
                               "rope.freq_base",
                               "rope.freq_base_swa",
                               "rope.scaling.factor",
                               "rope.scaling.original_context_length",
                               "rope.scaling.yarn_beta_fast"};
  std::mt19937 random(1);
  int accepted = 0;
  constexpr int rounds = 400;
  for (int round = 0; round < rounds; ++round) {
    SCOPED_TRACE(round);
    const std::string architecture = architectures[round % architectures.size()];
    auto writer = tiny_gguf(architecture);
    if (round % 2 == 0) writer.set_string(architecture + ".rope.scaling.type", "yarn");
    for (int i = 0; i < 2; ++i) set_strange_value(writer, architecture + "." + keys[random() % keys.size()], random);
    try {
      expect_consistent(read(writer));
      ++accepted;
    } catch (const Error& error) {
      EXPECT_TRUE(error.kind() == ErrorKind::bad_file || error.kind() == ErrorKind::unsupported) << error.what();
    }
  }
  EXPECT_GT(accepted, rounds / 10);
  EXPECT_LT(accepted, rounds * 9 / 10);
}

}  // namespace
}  // namespace dunnock::models
