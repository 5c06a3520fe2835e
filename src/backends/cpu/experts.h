#pragma once

#include <cstddef>
#include <vector>

#include "backends/cpu/activations.h"
#include "backends/cpu/machine.h"
#include "backends/cpu/routing.h"

namespace dunnock::cpu {

/// Runs a layer's mixture of experts. Each expert multiplies all the tokens that chose it at once, and all experts
/// share one job for their gates and ups, and one for their downs.
class ExpertMixer {
 public:
  ExpertMixer(Machine& machine, Weights& weights);

  /// For the first `tokens` rows. `branch` has them already, from the mixer before.
  void run(const backends::steps::MixExperts& step, std::size_t tokens, const Rows<float>& residual,
           const Rows<float>& branch);

 private:
  /// An expert that some token chose.
  struct Active {
    Matrices matrices;  ///< Gate, up and down.
    Span rows;          ///< In `routes_` and `hidden_`.

    std::size_t tokens() const { return rows.end - rows.begin; }
  };

  /// Some groups of an expert's gate and up.
  struct Task {
    const Active* expert;
    Span groups;
  };

  void route(const backends::steps::MixExperts& step, std::size_t tokens, const Rows<float>& residual);
  void activate(models::Activation activation);
  void measure() const;
  void sum_downs(const Rows<float>& sums);
  void add_to_shared(const models::Experts& settings, const Rows<float>& branch);

  Machine& machine_;
  Weights& weights_;
  Activations router_input_;
  Rows<float> scores_;
  Routes routes_;
  std::vector<Active> active_;
  std::vector<backends::WeightRange> used_;  ///< Their matrices.
  std::vector<Task> tasks_;
  Activations input_;
  std::vector<Activations> gathered_;  ///< For each thread, the input of the expert that it works on.
  Activations hidden_;
  Rows<float> sums_;
};

}  // namespace dunnock::cpu
