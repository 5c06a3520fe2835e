#include <cstddef>
#include <string>
#include <utility>

#include "base/fail.h"
#include "formats/assembled.h"
#include "models/experts.h"
#include "models/layer_reader.h"

namespace dunnock::models {
namespace {

/// A folder has a matrix of all experts in MXFP4, or else transposed.
ExpertReader::Stack folder_stack(Reader& reader, const ExpertReader& experts, const std::string& name, std::size_t rows,
                                 std::size_t columns) {
  const std::size_t count = experts.count();
  ExpertReader::Stack stack;
  if (reader.has_tensor({name + "_blocks"})) {
    const formats::Tensor& codes = reader.tensor({name + "_blocks"}, {count, rows, columns / 32, 16});
    const formats::Tensor& scales = reader.tensor({name + "_scales"}, {count, rows, columns / 32});
    stack = experts.split(formats::mxfp4_matrix(codes, scales, count * rows, columns));
  } else {
    stack = experts.split(reader.tensor({name}, {count, columns, rows}).matrix());
    for (Linear& linear : stack) {
      std::swap(linear.weight.rows, linear.weight.columns);
      linear.weight.transposed = true;
    }
  }
  experts.read_biases({name + "_bias"}, stack);
  return stack;
}

/// The rows of gate and up take turns.
ExpertReader::Stacks folder_stacks(Reader& reader, const ExpertReader& experts, std::size_t layer) {
  const std::string at = layer_name(layer).hf + ".mlp.experts.";
  ExpertReader::Stacks stacks;
  for (const Linear& both : folder_stack(reader, experts, at + "gate_up_proj", 2 * experts.hidden(), experts.width())) {
    for (std::size_t part = 0; part < 2; ++part) {
      Linear& linear = stacks[part].emplace_back(Linear{formats::every_other_row(both.weight, part)});
      for (std::size_t row = part; row < both.bias.size(); row += 2) linear.bias.push_back(both.bias[row]);
    }
  }
  stacks[2] = folder_stack(reader, experts, at + "down_proj", experts.width(), experts.hidden());
  return stacks;
}

}  // namespace

/// Experts with biases and a clamped activation, sinks in attention, and a short window in every other layer.
Description gpt_oss(Reader& reader) {
  reader.assume(R"({"num_key_value_heads": 8, "head_dim": 64, "sliding_window": 128, "rms_norm_eps": 1e-5,
                    "max_position_embeddings": 131072, "rope_theta": 150000, "num_experts": 128,
                    "num_experts_per_tok": 4})");
  if (!reader.config("rope_scaling")) {
    reader.assume(R"({"rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
                      "original_max_position_embeddings": 4096}})");
  }
  reader.assume_in_gguf("rope.scaling.yarn_truncate", 0);  // llama.cpp's converter drops it.
  for (const auto& [key, value] : {std::pair{"swiglu_alpha", 1.702F}, {"swiglu_limit", 7.0F}}) {
    if (reader.number({key}, value) != value) {
      reader.unsupported({key}, fmt::format("is not {}", value));
    }
  }
  const bool bias = reader.flag({"attention_bias"}, true);
  Description model = read_decoder(
      reader, {.qkv_bias = bias, .output_bias = bias, .gguf_second_norm = "post_attention_norm", .routed = true});
  read_windows(reader, model, all_but_every(2, model.layers.size()));
  const ExpertReader experts(reader, {.hidden = {hidden_name.hf, "expert_feed_forward_length"},
                                      .router = "mlp.router",
                                      .activation = Activation::clamped_silu,
                                      .bias = true});
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    Attention& mixer = attention(model.layers[i]);
    mixer.sinks = reader.vector(layer_name(i) / Name{"self_attn.sinks", "attn_sinks.weight"}, mixer.heads);
    model.layers[i].experts = reader.is_gguf() ? experts.read(i) : experts.read(i, folder_stacks(reader, experts, i));
  }
  return model;
}

}  // namespace dunnock::models
