#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "backends/cpu/attention.h"
#include "backends/cpu/experts.h"
#include "backends/cpu/low_rank.h"
#include "backends/cpu/second_rounding.h"
#include "backends/shared/program.h"

namespace dunnock::cpu {

namespace steps = backends::steps;

/// The forward pass, with its working memory.
class Pass {
 public:
  /// Enough to hide the cost of reading the weights, and few enough for activations to stay in the cache.
  static constexpr std::size_t max_slots = 256;

  Pass(Machine& machine, const backends::Program& program, Weights& weights, KvFormat kv_format = KvFormat::f16);

  using Projectors = std::function<void(std::size_t projector, const Rows<float>& residual)>;

  /// Writes the slots' keys and values, and answers their queries. A bidirectional model's slots are whole texts. A
  /// tower's are the cells of one view or sound, and its results go to `projectors`.
  void run(std::span<const Slot> slots, Projectors projectors = {});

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
  void run(const steps::MixExperts& step);
  void run(const steps::GateLayerInput& step);
  void run(const steps::Head& step);
  void run(const steps::AttendBothWays& step);
  void run(const steps::AttendLocally& step);
  void run(const steps::ConvolveGated& step);
  void run(const steps::HandOver& step) { projectors_(step.projector, residual_); }
  void run(const steps::Pool& step);

  AttentionLayer layer_of(const steps::AttentionStep& step) const;
  /// Runs a step that reads so many bytes of weights, and lets the tuner time it.
  template <class Work>
  void streaming(std::size_t bytes, const Work& work);
  /// For `count` rows of the residual stream from `first` on.
  void add_and_norm(const steps::AddAndNorm& step, std::size_t first, std::size_t count);
  /// Multiplies by the matrices, with each sequence's adapter.
  void project(backends::WeightRange matrices, const Activations& input, Rows<float>& output);

  Machine& machine_;
  const backends::Program& program_;
  Weights& weights_;
  std::size_t width_;
  KvFormat kv_format_;
  StreamingTuner tuner_;
  std::vector<RopeTable> ropes_;

  Projectors projectors_;
  std::span<const Slot> slots_;
  std::vector<std::size_t> live_;  // The slot of each row.
  bool plain_decode_ = false;      // Attention's job then writes the keys and values too.
  Rows<float> residual_;
  Activations input_;
  Rows<float> projected_;
  Activations hidden_;
  Rows<float> branch_;
  Rows<float> logits_;
  // These two have a row for every slot, also once some are dropped.
  Rows<float> mixed_;
  Rows<float> layer_inputs_;
  SecondRounding second_rounding_;
  LowRankTerms terms_;
  PagedAttention attention_;
  ExpertMixer experts_;
  std::vector<std::pair<Query*, const float*>> questions_;
};

}  // namespace dunnock::cpu
