#pragma once

#include <memory>
#include <string_view>
#include <thread>

#include "exchange.h"
#include "server.h"

namespace dunnock::server {

/// Passes lines to `Options::log` on a thread of its own, and drops those that a slow reader has no room for. So a pipe
/// that nobody reads cannot stop the server. Safe from any thread.
class RequestLog {
 public:
  explicit RequestLog(const Options& options);
  ~RequestLog();

  /// Control characters are escaped.
  void write(std::string_view line);

  /// A client's method, path and error message may hold its user's text, so the line has none of them. `route` is the
  /// server's own name for what was asked.
  void write_request(std::string_view route, const Exchange& exchange);

 private:
  struct Queue;

  const Options& options_;
  std::shared_ptr<Queue> queue_;
  std::thread thread_;
};

}  // namespace dunnock::server
