#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "dunnock/hub.h"

namespace dunnock::hub {

/// Tells the caller how a pull stands, ten times a second at most, and throws when the caller cancels.
class Progress {
 public:
  explicit Progress(const PullOptions& options) : callback_(options.on_progress) {}

  void start(const std::string& file, std::uint64_t total);
  void set(std::uint64_t bytes);
  void finish();

  /// For use while waiting.
  void tick();
  void sleep(std::chrono::milliseconds duration);

 private:
  using Clock = std::chrono::steady_clock;

  void report(std::uint64_t bytes);

  std::function<bool(const PullProgress&)> callback_;
  std::string file_;
  std::uint64_t bytes_ = 0;
  std::uint64_t total_ = 0;
  Clock::time_point next_report_;
};

}  // namespace dunnock::hub
