// Times sampling over 262,144 logits against the floor: one vector pass for the maximum, and one for the sum of the
// exponentials. All cases run in turns, and each figure is a median. The exit status is 1 if a target is missed.
//
// Uses: dunnock_sampling

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <numbers>
#include <random>
#include <vector>

#include "base/isa.h"
#include "dunnock/logits.h"
#include "kernels/sampling_floor.h"
#include "sampling/answer.h"
#include "timing.h"

namespace {

using namespace dunnock;

constexpr std::size_t vocabulary_size = 262'144;
constexpr int rounds = 101;

/// Normal logits. Five of them, far apart, stand `lead` above the mean if that is given.
std::vector<float> make_row(double deviation, float lead = 0) {
  std::mt19937 random(1);
  const auto uniform = [&] { return (static_cast<double>(random()) + 0.5) * 0x1p-32; };
  std::vector<float> logits(vocabulary_size);
  for (float& logit : logits) {
    const double radius = deviation * std::sqrt(-2 * std::log(uniform()));
    logit = static_cast<float>(radius * std::cos(2 * std::numbers::pi * uniform()));
  }
  for (int rank = 0; rank < 5 && lead > 0; ++rank)
    logits[1000 + rank * 50'021] = lead - 0.2F * static_cast<float>(rank);
  return logits;
}

struct Case {
  const char* name = "";
  const std::vector<float>* logits = nullptr;
  SamplingOptions options = {};
  bool logprobs = false;
  double target = 0;  ///< In floors. 0 where there is none.
  std::vector<double> times = {};
};

double microseconds_of(const std::function<void()>& work) {
  work();  // Logits are in the cache when a model has just written them.
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

std::ptrdiff_t kept_count(const Case& work) {
  std::vector<float> filtered(vocabulary_size);
  filter({*work.logits}, {.options = &work.options}, filtered);
  return std::count_if(filtered.begin(), filtered.end(), [](float logit) { return std::isfinite(logit); });
}

}  // namespace

int main() {
  const std::vector<float> peaked = make_row(2, 16.3F);
  const std::vector<float> broad = make_row(3.28);
  const std::vector<float> flat = make_row(0.1);
  std::vector<Case> cases = {
      {.name = "greedy", .logits = &peaked, .options = {.temperature = 0}},
      {.name = "greedy, log-probability", .logits = &peaked, .options = {.temperature = 0}, .logprobs = true},
      {.name = "no filter", .logits = &broad},
      {.name = "top-k 40", .logits = &broad, .options = {.top_k = 40}, .target = 1},
      {.name = "min-p 0.05", .logits = &broad, .options = {.min_p = 0.05}},
      {.name = "top-p 0.95, peaked", .logits = &peaked, .options = {.top_p = 0.95}, .target = 3},
      {.name = "top-p 0.95, broad", .logits = &broad, .options = {.top_p = 0.95}, .target = 8},
      {.name = "top-p 0.95, flat", .logits = &flat, .options = {.top_p = 0.95}},
  };

  const auto& floor_kernel = base::kernels<SamplingFloor>(base::selected_isa());
  std::vector<double> floor_times(rounds);
  for (std::uint64_t round = 0; round < rounds; ++round) {
    floor_times[round] = microseconds_of([&] { floor_kernel.sum_of_exponentials(broad.data(), broad.size()); });
    for (Case& work : cases) {
      Query query = {.draw = Draw{.options = &work.options, .position = round}, .logprobs = work.logprobs};
      work.times.push_back(microseconds_of([&] { sampling::answer(query, *work.logits); }));
      if (query.answer.error) std::rethrow_exception(query.answer.error);
    }
  }

  const double floor = median(floor_times);
  fmt::print("{} logits, {}: the floor is {:.1f} us\n", vocabulary_size, base::isa_name(base::selected_isa()), floor);
  fmt::print("{:<24} {:>7} {:>8} {:>7} {:>7}\n", "case", "kept", "us", "floors", "target");
  bool met = true;
  for (const Case& work : cases) {
    const double time = median(work.times);
    fmt::print("{:<24} {:>7} {:>8.1f} {:>7.2f}", work.name, kept_count(work), time, time / floor);
    const bool missed = work.target > 0 && time > work.target * floor;
    if (work.target > 0) fmt::print(" {:>7} {}", work.target, missed ? "missed" : "met");
    fmt::print("\n");
    met = met && !missed;
  }
  return met ? 0 : 1;
}
