#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "backends/cpu/attention.h"
#include "backends/cpu/experts.h"
#include "backends/cpu/low_rank.h"
#include "backends/shared/program.h"

namespace dunnock::cpu {

namespace steps = backends::steps;

/// The forward pass, with its working memory.
class Pass {
 public:
  /// Enough to hide the cost of reading the weights, and few enough for activations to stay in the cache.
  static constexpr std::size_t max_slots = 256;

  Pass(Machine& machine, const backends::Program& program, Weights& weights);

  /// Writes the slots' keys and values, and answers their queries. A bidirectional model's are whole texts.
  void run(std::span<const Slot> slots);

  /// The same for a tower, whose slots are the cells of one view or sound.
  using Projectors = std::function<void(std::size_t projector, const Rows<float>& residual)>;
  void run(std::span<const Slot> slots, const Projectors& projectors);

 private:
  void run(const steps::Embed& step);
  void run(const steps::EmbedPerLayer& step);
  void run(const steps::AddAndNorm& step) { add_and_norm(step, 0, live_.size()); }
  void run(const steps::Project& step);
  void run(const steps::WriteKv& step);
  void run(const steps::Attend& step);
  template <class Mixer>
  void run(const steps::Recur<Mixer>& step);
  void run(const steps::DropUnqueried& step);
  void run(const steps::ProjectOutput& step);
  void run(const steps::FeedForward& step);
  void run(const steps::MixExperts& step) { experts_.run(step, live_.size(), residual_, branch_); }
  void run(const steps::GateLayerInput& step);
  void run(const steps::Head& step);
  void run(const steps::AttendBothWays& step);
  void run(const steps::AttendLocally& step);
  void run(const steps::ConvolveGated& step);
  void run(const steps::HandOver& step) { (*projectors_)(step.projector, residual_); }
  void run(const steps::Pool& step);

  /// For `count` rows of the residual stream from `first` on.
  void add_and_norm(const steps::AddAndNorm& step, std::size_t first, std::size_t count);
  /// Multiplies by the matrices, with each sequence's adapter. `input` has the rows from `first` on.
  void project(backends::WeightRange matrices, const Activations& input, Rows<float>& output, std::size_t first = 0);

  Machine& machine_;
  const backends::Program& program_;
  Weights& weights_;
  std::size_t width_;
  KeyFormat key_format_;
  std::vector<RopeTable> ropes_;

  const Projectors* projectors_ = nullptr;
  std::span<const Slot> slots_;
  std::vector<std::size_t> live_;  // The slot of each row.
  Rows<float> residual_;
  Activations input_;
  Rows<float> projected_;
  Activations hidden_;
  Rows<float> branch_;
  Rows<float> logits_;
  // These two have a row for every slot, also once some are dropped.
  Rows<float> mixed_;
  Rows<float> layer_inputs_;
  LowRankTerms terms_;
  PagedAttention attention_;
  ExpertMixer experts_;
  std::vector<std::pair<Query*, const float*>> questions_;
};

}  // namespace dunnock::cpu
