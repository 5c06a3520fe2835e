#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backends/cpu/attention.h"
#include "backends/shared/fault.h"

namespace dunnock::cpu {

/// The forward pass, with its working memory.
class Pass {
 public:
  /// Enough to hide the cost of reading the weights, and few enough for activations to stay in the cache.
  static constexpr std::size_t max_slots = 256;

  Pass(Machine& machine, const Weights& weights);

  /// Writes the slots' keys and values, and answers their queries.
  void run(std::span<const Slot> slots);

 private:
  void embed();
  void embed_for_layers(const models::LayerEmbedding& embedding);
  void mix(std::size_t layer);
  void mix(std::size_t layer, const models::Attention& settings);
  template <class Recurrent>
  void mix(std::size_t layer, const Recurrent& settings);
  void feed_forward(std::size_t layer);
  void add_own_input(std::size_t layer);
  void keep_queried_slots(std::size_t layer);
  void answer_queries();

  /// Adds the pending branch to `count` rows of the stream from `first` on, and puts them into `input_`, through
  /// `norm` if that is not null.
  void prepare_input(const models::Norm* norm, Matrices readers, std::size_t first, std::size_t count);

  Machine& machine_;
  const Weights& weights_;
  std::size_t width_;
  std::vector<Rotation> rotations_;
  std::vector<const Rotation*> layer_rotations_;
  std::size_t last_remembering_layer_ = 0;

  std::span<const Slot> slots_;
  std::vector<std::size_t> live_;  // The slot of each row of the stream.
  Rows<float> stream_;
  // The last branch's output. It joins the stream when the next norm reads it, which saves a pass and a barrier.
  Rows<float> branch_;
  bool branch_pending_ = false;
  backends::Part last_writer_ = backends::embedding_part;  // To blame if the stream is not finite.
  const models::Norm* branch_norm_ = nullptr;
  float branch_scale_ = 1;
  float stream_scale_ = 1;  // Applies once the branch has joined.

  Activations input_;
  Activations hidden_;
  Rows<float> projected_;
  Rows<float> mixed_;
  Rows<float> layer_inputs_;  // For each slot.
  Rows<float> logits_;
  Attender attender_;
  std::vector<std::pair<Query*, const float*>> questions_;
};

}  // namespace dunnock::cpu
