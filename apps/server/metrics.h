#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "exchange.h"

namespace dunnock::server {

/// Over all models.
struct ModelTotals {
  std::size_t loaded = 0;
  std::size_t loads = 0;
  std::size_t running = 0;
  std::size_t waiting = 0;
  std::size_t restarts = 0;
  std::size_t kv_bytes = 0;
  std::size_t kv_budget = 0;
};

/// Counts what the server does. Safe from any thread.
class Metrics {
 public:
  /// `route` must outlive this.
  void count_request(std::string_view route, int status);
  void time_first_piece(Clock::time_point start);
  void count_prompt(const Usage& usage, Clock::time_point start);

  /// In Prometheus's text format. Every client can read it, so it has no count of what the prefix cache saved or holds:
  /// that would tell one who has planted guesses in the cache which of them another's prompt starts with.
  std::string report(const ModelTotals& models) const;

  std::atomic<std::size_t> body_bytes = 0;

 private:
  struct Histogram {
    static constexpr std::array bounds = {0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0};

    void add(Clock::time_point start);
    std::string report(std::string_view name, std::string_view help) const;

    std::array<std::size_t, bounds.size()> within = {};
    std::size_t count = 0;
    double sum = 0;
  };

  mutable std::mutex mutex_;
  std::map<std::pair<std::string_view, int>, std::size_t> requests_;
  Usage usage_;
  Histogram first_piece_;
  Histogram request_;
};

}  // namespace dunnock::server
