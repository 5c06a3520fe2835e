#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "models/reader.h"

namespace dunnock::models {

inline const Name experts_name = {"num_local_experts", "expert_count"};

struct ExpertStyle {
  Name hidden = {"moe_intermediate_size", "expert_feed_forward_length"};
  const char* chosen = "num_experts_per_tok";
  // A folder's names within a layer.
  std::string router = "mlp.gate";
  std::string experts = "mlp.experts";
  /// Of gate, up and down, where each expert has tensors of its own.
  std::array<const char*, 3> parts = {"gate_proj", "up_proj", "down_proj"};
  // Where one tensor holds all experts. Each expert's rows of the first are its gate, and then its up.
  std::string gate_up = experts + ".gate_up_proj";
  std::string down = experts + ".down_proj";
  Activation activation = Activation::silu;
  Router::Scoring scoring = Router::Scoring::softmax;
  bool normalize = true;  ///< In a folder. A GGUF does unless it says otherwise.
  float scale = 1;        ///< On every weight, in a folder.
  bool bias = false;      ///< In the router and the experts.
};

/// Reads a layer's experts in any of the ways that files store them.
class ExpertReader {
 public:
  static constexpr std::size_t max_experts = 1024;

  /// One matrix of every expert.
  using Stack = std::vector<Linear>;
  /// Gate, up and down.
  using Stacks = std::array<Stack, 3>;

  ExpertReader(Reader& reader, ExpertStyle style);

  std::size_t count() const { return count_; }
  std::size_t width() const { return width_; }
  std::size_t hidden() const { return hidden_; }

  Experts read(std::size_t layer) const { return read(layer, stacks(layer)); }
  /// With matrices that the caller has found.
  Experts read(std::size_t layer, Stacks stacks) const;
  /// Gives every layer its experts.
  void read_all(Description& model) const;

  /// Cuts a matrix whose rows are those of one expert after the other.
  Stack split(const formats::Matrix& all) const;
  /// From a tensor with a row for each expert.
  void read_biases(const Name& name, Stack& stack) const;

 private:
  Stacks stacks(std::size_t layer) const;
  Stacks separate_stacks(const Name& at) const;
  Stack stack(const Name& name, std::size_t outputs, std::size_t inputs) const;
  void note(const std::string& name, const Stack& stack) const;

  Reader& reader_;
  ExpertStyle style_;
  std::size_t width_;
  std::size_t hidden_;
  std::size_t count_;
  Router router_;  ///< What is the same in all layers.
};

}  // namespace dunnock::models
