#pragma once

#include <cstddef>

// The measurements that decide how long a draft is. They affect speed alone.
namespace dunnock::tasks {

/// How often one kind of guess has lately been right.
class AcceptanceRate {
 public:
  explicit AcceptanceRate(double prior) : prior_(prior) {}

  double chance() const { return (hits_ + prior_ * prior_weight) / (tries_ + prior_weight); }

  void record(bool hit) {
    keep(0.97);
    hits_ += hit ? 1 : 0;
    tries_ += 1;
  }

  /// Lets the chance drift back toward the prior. Slowly, since each return to a bad source costs a wasted guess.
  void fade() { keep(0.997); }

 private:
  static constexpr double prior_weight = 4;

  void keep(double share) {
    hits_ *= share;
    tries_ *= share;
  }

  double prior_;
  double hits_ = 0;
  double tries_ = 0;
};

/// What it costs to check a drafted token, learned from the time that steps take. The unit of cost is one candidate's
/// share of a step without drafts.
class DraftCost {
 public:
  /// Takes the time of a step in which `candidates` ran their pending tokens, and `drafted` more between them.
  void record(std::size_t candidates, std::size_t drafted, double seconds);

  /// Whether the next step should go without drafts, so that the unit is measured.
  bool wants_plain_step() const { return unit_seconds_ == 0 || steps_since_plain_ >= most_steps_between_plain; }

  double check_cost() const { return check_cost_; }
  double cost_of(double seconds) const { return seconds / unit_seconds_; }

 private:
  static constexpr double prior_check_cost = 0.3;
  static constexpr std::size_t most_steps_between_plain = 32;

  std::size_t candidates_ = 0;
  double unit_seconds_ = 0;
  double check_cost_ = prior_check_cost;
  std::size_t steps_since_plain_ = 0;
};

/// The tokens that one candidate can expect of a step, and their cost, as its draft grows.
class DraftPlan {
 public:
  /// Whether one more drafted token, right with this chance if those before it are, raises the tokens per cost.
  bool gains_by(double chance, double cost) const { return all_right_ * chance * cost_ > cost * tokens_; }

  void add(double chance, double cost) {
    all_right_ *= chance;
    tokens_ += all_right_;
    cost_ += cost;
  }

 private:
  double all_right_ = 1;
  double tokens_ = 1;
  double cost_ = 1;
};

/// Moves a running estimate of a time toward a new sample. A hitch only ever adds time, so it rises slowly.
double settle_seconds(double estimate, double sample);

}  // namespace dunnock::tasks
