#include "metrics.h"

#include <fmt/core.h>

#include <algorithm>

namespace dunnock::server {
namespace {

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP dunnock_{0} {2}\n# TYPE dunnock_{0} {1}\n", name, type, help);
}

/// Rounded up to sixteenths of the budget, since the exact figure moves with each entry of the cache.
std::size_t coarse_kv_bytes(const ModelTotals& models) {
  const std::size_t step = models.kv_budget / 16;
  return step == 0 ? models.kv_bytes : std::min(models.kv_budget, (models.kv_bytes + step - 1) / step * step);
}

}  // namespace

void Metrics::Histogram::add(Clock::time_point start) {
  const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
  for (std::size_t i = 0; i < bounds.size(); ++i) within[i] += seconds <= bounds[i] ? 1 : 0;
  ++count;
  sum += seconds;
}

std::string Metrics::Histogram::report(std::string_view name, std::string_view help) const {
  std::string text = heading(name, "histogram", help);
  for (std::size_t i = 0; i < bounds.size(); ++i) {
    text += fmt::format("dunnock_{}_bucket{{le=\"{}\"}} {}\n", name, bounds[i], within[i]);
  }
  return text + fmt::format("dunnock_{0}_bucket{{le=\"+Inf\"}} {1}\ndunnock_{0}_sum {2}\ndunnock_{0}_count {1}\n", name,
                            count, sum);
}

void Metrics::count_request(std::string_view route, int status) {
  const std::lock_guard lock(mutex_);
  ++requests_[{route, status}];
}

void Metrics::time_first_piece(Clock::time_point start) {
  const std::lock_guard lock(mutex_);
  first_piece_.add(start);
}

void Metrics::count_prompt(const Usage& usage, Clock::time_point start) {
  const std::lock_guard lock(mutex_);
  usage_.add(usage);
  request_.add(start);
}

std::string Metrics::report(const ModelTotals& models) const {
  const std::lock_guard lock(mutex_);
  std::string text = heading("requests_total", "counter", "Answers. Status 499 is a client that left.");
  for (const auto& [key, count] : requests_) {
    text += fmt::format("dunnock_requests_total{{route=\"{}\",status=\"{}\"}} {}\n", key.first, key.second, count);
  }
  const auto add = [&](std::string_view name, std::size_t value, std::string_view help) {
    text += heading(name, name.ends_with("_total") ? "counter" : "gauge", help);
    text += fmt::format("dunnock_{} {}\n", name, value);
  };
  add("prompt_tokens_total", usage_.prompt_tokens, "Prompt tokens of finished requests.");
  add("completion_tokens_total", usage_.completion_tokens, "Generated tokens of finished requests.");
  add("restarts_total", models.restarts, "Times that a request gave its KV memory to others.");
  add("requests_running", models.running, "Prompts in the batch.");
  add("requests_waiting", models.waiting, "Prompts that wait for their turn, for memory or for their model.");
  add("models_loaded", models.loaded, "Models in memory.");
  add("model_loads_total", models.loads, "Times that a model was loaded.");
  add("kv_bytes", coarse_kv_bytes(models), "KV memory of running requests and the cache, in sixteenths of its limit.");
  add("kv_budget_bytes", models.kv_budget, "The limit on that memory.");
  add("body_bytes", body_bytes, "Bodies of the requests that arrive, wait or run.");
  return text + first_piece_.report("first_piece_seconds", "From joining the queue to the first text.") +
         request_.report("request_seconds", "From joining the queue to the end, of finished prompts.");
}

}  // namespace dunnock::server
