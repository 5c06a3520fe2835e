#include "request_log.h"

#include <fmt/chrono.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <ctime>
#include <deque>
#include <functional>
#include <mutex>
#include <new>
#include <string>
#include <utility>

#include "base/json_writer.h"
#include "base/utf8.h"

namespace dunnock::server {
namespace {

constexpr std::size_t longest_line = 2000;
constexpr std::size_t most_unwritten_lines = 1024;
constexpr std::chrono::seconds time_to_flush{1};

std::string_view cause_of(int status, std::string_view code) {
  if (!code.empty()) return code;
  switch (status) {
    case 403:
      return "host_or_origin_not_allowed";
    case 404:
      return "not_found";
    case 405:
      return "wrong_method";
    case 408:
      return "timeout";
    case 413:
      return "body_too_large";
    case 431:
      return "headers_too_large";
    case 499:
      return "client_left";
    default:
      return status < 500 ? "invalid_request" : "server_error";
  }
}

long long milliseconds(Clock::duration time) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(time).count();
}

}  // namespace

struct RequestLog::Queue {
  void pass_on(const std::function<void(const std::string&)>& log) {
    for (std::unique_lock lock(mutex);;) {
      changed.wait(lock, [&] { return closed || !lines.empty(); });
      if (lines.empty()) break;
      const std::string line = std::move(lines.front());
      lines.pop_front();
      lock.unlock();
      try {
        log(line);
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the line is lost, and the server goes on.
      }
      lock.lock();
    }
    const std::lock_guard lock(mutex);
    flushed = true;
    changed.notify_all();
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::string> lines;
  std::size_t dropped = 0;
  bool closed = false;
  bool flushed = false;
};

RequestLog::RequestLog(const Options& options) : options_(options) {
  if (!options.log) return;
  queue_ = std::make_shared<Queue>();
  thread_ = std::thread([queue = queue_, log = options.log] { queue->pass_on(log); });
}

RequestLog::~RequestLog() {
  if (!queue_) return;
  std::unique_lock lock(queue_->mutex);
  queue_->closed = true;
  queue_->changed.notify_all();
  const bool flushed = queue_->changed.wait_for(lock, time_to_flush, [&] { return queue_->flushed; });
  lock.unlock();
  flushed ? thread_.join() : thread_.detach();
}

void RequestLog::write(std::string_view line) {
  if (!queue_) return;
  const std::string time = fmt::format("{:%FT%TZ} ", fmt::gmtime(std::time(nullptr)));
  const std::lock_guard lock(queue_->mutex);
  if (queue_->lines.size() >= most_unwritten_lines) {
    ++queue_->dropped;
    return;
  }
  if (const std::size_t dropped = std::exchange(queue_->dropped, 0)) {
    queue_->lines.push_back(fmt::format("{}dropped {} lines, since the log was read too slowly", time, dropped));
  }
  queue_->lines.push_back(time + base::printable(line, longest_line));
  queue_->changed.notify_all();
}

void RequestLog::write_request(std::string_view route, const Exchange& exchange) {
  if (!queue_) return;
  const Record record = exchange.record();
  std::string line = fmt::format("{} {}", route, exchange.status());
  if (exchange.status() >= 400) line += fmt::format(" cause={}", cause_of(exchange.status(), record.error_code));
  if (!record.error_field.empty()) line += " field=" + record.error_field;
  if (!record.model.empty()) line += " model=" + base::json_quote(record.model);
  if (const auto key = std::ranges::find(options_.api_keys, exchange.request.api_key); key != options_.api_keys.end()) {
    line += fmt::format(" key={}", key - options_.api_keys.begin() + 1);
  }
  if (const Usage& usage = record.usage; usage.prompt_tokens > 0) {
    line += fmt::format(" prompt_tokens={} cached_tokens={} completion_tokens={}", usage.prompt_tokens,
                        usage.cached_tokens, usage.completion_tokens);
  }
  if (record.first_piece) line += fmt::format(" first_piece_ms={}", milliseconds(*record.first_piece - record.start));
  line += fmt::format(" total_ms={}", milliseconds(Clock::now() - record.start));
  if (!record.not_enforced.empty()) line += " not_enforced=" + base::json_quote(record.not_enforced);
  write(line);
}

}  // namespace dunnock::server
