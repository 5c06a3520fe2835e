#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <tuple>
#include <variant>
#include <vector>

#include "backends/cuda/answers.h"
#include "backends/cuda/kernels.h"
#include "backends/cuda/staging.h"
#include "backends/cuda/weights.h"
#include "backends/shared/program.h"

namespace dunnock::cuda {

namespace steps = backends::steps;

/// The forward pass, with its weights and working memory. Each step of the program is compiled once into launches.
class Pass {
 public:
  static constexpr std::size_t max_slots = 512;

  Pass(const backends::Program& program, const backends::KvStore& store, std::size_t threads);

  std::size_t weight_bytes() const { return weights_.matrix_bytes(); }

  /// Queues the slots' work, and answers their queries.
  void run(std::span<const backends::Slot> slots);

  /// Waits for the device. Returns the first fault since the last call.
  backends::Fault finish();

 private:
  template <class Step>
  void compile(const Step& step);
  void compile(const steps::Embed& step) { embed_ = &step; }
  void compile(const steps::AddAndNorm& step) { launches_.emplace_back(add_and_norm(step)); }
  void compile(const steps::Project& step);
  void compile(const steps::WriteKv& step);
  void compile(const steps::Attend& step);
  void compile(const steps::DropUnqueried& /*step*/) {}  // A graph's shape is fixed.
  void compile(const steps::ProjectOutput& step);
  void compile(const steps::FeedForward& step);
  void compile(const steps::Head& step);
  AddAndNorm add_and_norm(const steps::AddAndNorm& step);
  Heads heads_of(std::size_t layer, const models::Attention& settings) const;

  void clear_fault();
  void upload_slots(std::span<const backends::Slot> slots);
  void queue_layers();
  void queue_layers_as_graph();
  void answer_queries();

  const backends::KvStore& store_;
  int width_;
  int branch_stride_;
  int projected_stride_ = 0;  ///< Of the last projection that was compiled.
  int gqa_ratio_ = 0;         ///< Query heads for each head of keys and values.
  Weights weights_;
  Stream stream_;
  Answerer answerer_;

  const steps::Embed* embed_ = nullptr;  ///< It runs on the host, so that its tables take no room on the device.
  std::vector<std::variant<AddAndNorm, Product, WriteKv, Attention>> launches_;
  AddAndNorm head_input_;
  Product head_;

  // Launches hold the addresses of these, so they have their full size from the start.
  Mirror<Slot> slots_;
  Mirror<QueryTile> tiles_;
  Mirror<float> residual_;
  Array<backends::Fault> fault_{1};
  Staging fault_staging_;
  Array<float> branch_;
  Array<float> projected_;
  Array<Half> head_queries_;
  Array<float> partials_;
  Array<Bfloat> input_;
  Array<Bfloat> hidden_;
  std::map<std::tuple<int, int, bool>, std::function<void()>> graphs_;  ///< By slots, tiles and `split_`.

  bool split_ = false;  ///< Whether this pass has few slots, and some see more than one part of their sequence.
  Mirror<Half*> pages_;
  std::vector<Query*> queries_;
  Mirror<int> queried_slots_;
  Array<float> logits_;
};

}  // namespace dunnock::cuda
