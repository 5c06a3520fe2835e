#include "backends/cpu/routing.h"

#include <algorithm>
#include <atomic>
#include <numeric>

namespace dunnock::cpu {
namespace {

using Choices = std::span<Routes::Choice>;

/// The experts with the highest ranks, the highest first. Of equal ones, the lower index wins.
void pick(std::span<const float> ranks, Choices choices) {
  std::size_t count = 0;
  for (std::size_t expert = 0; expert < ranks.size(); ++expert) {
    const float rank = ranks[expert];
    if (count == choices.size() && rank <= choices.back().weight) continue;
    count = std::min(count + 1, choices.size());
    std::size_t place = count - 1;
    for (; place > 0 && rank > choices[place - 1].weight; --place) choices[place] = choices[place - 1];
    choices[place] = {expert, rank};
  }
}

/// `scores` is working space of the same size as `logits`.
bool choose_for_token(const RowKernels& kernels, const models::Router& router, float* logits, float* scores,
                      Choices choices) {
  const std::size_t count = router.scales.size();
  const bool sigmoid = router.scoring == models::Router::Scoring::sigmoid;
  if (sigmoid) {
    std::fill_n(scores, count, 1.0F);
    kernels.gate(scores, logits, count);
    std::copy_n(scores, count, logits);
    if (!router.choice_bias.empty()) kernels.add(logits, router.choice_bias.data(), 1, count);
  }
  if (!kernels.all_finite(logits, count)) return false;
  pick({logits, count}, choices);

  float total = 1;
  if (!sigmoid) {
    std::copy_n(logits, count, scores);
    total = kernels.exponentiate(scores, 1, count);
  }
  if (router.normalize) {
    total = sigmoid ? 1e-6F : 0;  // Sigmoids may all be 0, while the best exponential is 1.
    for (const Routes::Choice& choice : choices) total += scores[choice.expert];
  }
  for (auto& [expert, weight] : choices) weight = scores[expert] / total * router.scales[expert];
  return true;
}

}  // namespace

bool Routes::choose(Machine& machine, const models::Router& router, std::size_t tokens, const Rows<float>& logits) {
  const std::size_t count = router.scales.size();
  choices_.resize(tokens * router.chosen);
  std::atomic<bool> finite = true;
  machine.each_token(tokens, [&](std::size_t token, std::size_t thread) {
    const Choices own = Choices(choices_).subspan(token * router.chosen, router.chosen);
    float* scores = machine.scratch(thread, base::round_up(count, group_rows));
    if (!choose_for_token(machine.rows, router, logits[token], scores, own)) finite = false;
  });
  if (!finite) return false;

  // A counting sort. Each expert's rows are filled from their end, which leaves its counter at their start.
  starts_.assign(count + 1, 0);
  for (const Choice& choice : choices_) ++starts_[choice.expert];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  tokens_.resize(choices_.size());
  weights_.resize(choices_.size());
  for (std::size_t i = choices_.size(); i-- > 0;) {
    const std::size_t row = --starts_[choices_[i].expert];
    tokens_[row] = i / router.chosen;
    weights_[row] = choices_[i].weight;
  }
  return true;
}

}  // namespace dunnock::cpu
