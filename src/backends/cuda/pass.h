#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "backends/cuda/answers.h"
#include "backends/cuda/kernels.h"
#include "backends/cuda/weights.h"
#include "backends/shared/kv_cache.h"

namespace dunnock::cuda {

/// Gathers tokens of any sequences, and takes them through the model together.
class Pass {
 public:
  static constexpr std::size_t max_slots = 512;

  Pass(const Weights& weights, const backends::KvStore& store);

  std::size_t room() const { return max_slots - slots_.host.size(); }

  /// Adds `count` tokens of a run, from `first` on.
  void add(const Run& run, const backends::PagedSequence& sequence, std::size_t first, std::size_t count);

  /// Queues what has been added, answers its queries, and starts afresh.
  void run();

  /// Waits for the device, and forgets what has not been run. Returns the first fault since the last call.
  backends::Fault finish();

 private:
  void embed(const Run& run, std::size_t index, std::size_t position);
  void queue_layers();
  void queue_layers_as_graph();
  void attend(std::size_t layer);
  void feed_forward(std::size_t layer);
  void project(const Matrix& matrix, const Bfloat* input, float* output, int stride);
  Normalization normalization(const Norm& norm) const;
  Normalization after_layer(std::size_t layer, const Norm& norm) const;
  void answer_queries();
  void clear();

  const Weights& weights_;
  const backends::KvStore& store_;
  int width_;
  int branch_stride_;
  int sharing_;  ///< Heads for each head of keys and values.
  Stream stream_;
  Answerer answerer_;

  // Graphs hold the addresses of these, so they have their full size from the start.
  Mirror<Slot> slots_;
  Mirror<QueryTile> tiles_;
  Mirror<float> x_;
  Array<backends::Fault> fault_{1};
  Array<float> branch_;
  Array<float> projected_;
  Array<Half> head_queries_;
  Array<Bfloat> input_;
  Array<Bfloat> hidden_;
  std::map<std::pair<int, int>, std::function<void()>> graphs_;  ///< By the numbers of slots and of tiles.

  Mirror<Half*> pages_;
  std::vector<std::size_t> first_pages_;  ///< For each slot, where its sequence's start.
  std::vector<Query*> queries_;
  Mirror<int> queried_slots_;
  Array<float> logits_;
};

}  // namespace dunnock::cuda
