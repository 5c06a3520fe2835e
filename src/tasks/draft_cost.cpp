#include "tasks/draft_cost.h"

#include <algorithm>

namespace dunnock::tasks {
namespace {

double toward(double value, double goal, double share) { return value + (goal - value) * share; }

}  // namespace

double settle_seconds(double estimate, double sample) {
  if (estimate == 0) return sample;
  return sample < estimate ? toward(estimate, sample, 0.5) : toward(estimate, std::min(sample, 2 * estimate), 0.25);
}

void DraftCost::record(std::size_t candidates, std::size_t drafted, double seconds) {
  if (candidates != candidates_) unit_seconds_ = 0;
  candidates_ = candidates;
  const auto shares = static_cast<double>(candidates);
  if (drafted == 0) {
    unit_seconds_ = settle_seconds(unit_seconds_, seconds / shares);
    steps_since_plain_ = 0;
    // A cost that was measured too high would otherwise never be measured again.
    check_cost_ = toward(check_cost_, prior_check_cost, 0.01);
  } else if (unit_seconds_ > 0) {
    const double sample = (cost_of(seconds) - shares) / static_cast<double>(drafted);
    check_cost_ = toward(check_cost_, std::clamp(sample, 0.03, 1.2), 0.2);
    ++steps_since_plain_;
  }
}

}  // namespace dunnock::tasks
