#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "dunnock/error.h"
#include "dunnock/options.h"

namespace dunnock::server {

/// A refusal with an HTTP status. `code` and `param` are those of OpenAI's errors, and may be empty.
struct HttpError : std::runtime_error {
  HttpError(int http_status, const std::string& message, std::string error_code = {}, std::string field = {})
      : std::runtime_error(message), status(http_status), code(std::move(error_code)), param(std::move(field)) {}

  int status;
  std::string code;
  std::string param;
};

/// An error of the library as an answer. `field` is the one at fault, if that is known.
HttpError http_error(const Error& error, std::string_view field = {});
HttpError http_error(const std::exception_ptr& cause);

inline HttpError client_left() { return {499, "the client closed its side of the connection"}; }

using Clock = std::chrono::steady_clock;
using Headers = std::map<std::string, std::string, std::less<>>;

struct HttpRequest {
  std::string method = {};
  std::string path = {};  ///< Without the query.
  std::string query = {};
  Headers headers = {};  ///< Names are in lower case. Repeats are joined.
  std::string body = {};
  std::string api_key = {};                 ///< Which of the server's keys it carries, if the server has any.
  const DecodeOptions* defaults = nullptr;  ///< The server's, for what the body leaves out.

  std::optional<std::string_view> header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::nullopt : std::optional<std::string_view>(found->second);
  }
};

struct Usage {
  std::size_t prompt_tokens = 0;
  std::size_t cached_tokens = 0;
  std::size_t completion_tokens = 0;

  void add(const Usage& more) {
    prompt_tokens += more.prompt_tokens;
    cached_tokens += more.cached_tokens;
    completion_tokens += more.completion_tokens;
  }
};

/// What the log says of a request. None of it may be a user's text.
struct Record {
  Clock::time_point start = Clock::now();
  std::optional<Clock::time_point> first_piece = {};
  std::string model = {};
  Usage usage = {};
  std::string error_code = {};
  std::string error_field = {};
  std::string not_enforced = {};  ///< The parts of tools' schemas that calls may break.
};

/// One request, and the buffer through which its answer reaches the connection. Every method is safe from any thread,
/// and none waits for the client. Whatever is sent after the answer has ended is dropped.
class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  /// An error as JSON, or as the last events of a stream that has begun. Each protocol has its own.
  using ErrorFormat = std::string (*)(const HttpError& error, bool in_stream);

  /// `on_output` is called when there is something for `take_output`.
  Exchange(ErrorFormat format, std::function<void()> on_output)
      : error_format(format), on_output_(std::move(on_output)) {}

  // The connection's thread sets these before another sees the exchange.
  HttpRequest request;
  ErrorFormat error_format;

  /// For whichever answer follows.
  void add_header(std::string_view name, std::string_view value);

  void send(std::string_view content_type, std::string body) { put(content_type, std::move(body), false, true); }
  void send_json(std::string json) { send("application/json", std::move(json)); }

  /// Sends a part of a streamed answer.
  void send_part(std::string_view content_type, std::string part, bool last = false) {
    put(content_type, std::move(part), true, last);
  }

  /// Ends the answer with the error that any exception stands for.
  void fail(const std::exception_ptr& cause) noexcept;

  /// Whether the client has read enough of a stream for more to be worth making.
  bool has_room() const;
  bool client_gone() const { return client_gone_; }
  bool ended() const { return ended_; }
  int status() const { return status_; }  ///< After an error inside a stream, that error's.

  /// `on_change` is called when there is room again, when the client goes, and when the answer fails.
  void watch(std::function<void()> on_change);

  /// Keeps something alive for as long as the exchange exists.
  void hold(std::shared_ptr<const void> lease);
  bool holds(const std::shared_ptr<const void>& lease) const;

  void record(const std::function<void(Record&)>& edit);
  Record record() const;

  // The connection's side.

  struct Output {
    Headers headers = {};  ///< In the first output only.
    std::string bytes = {};
    bool streamed = false;
    bool last = false;
  };

  std::optional<Output> take_output();
  void note_client_gone();

 private:
  void put(std::string_view content_type, std::string bytes, bool streamed, bool last);

  mutable std::mutex mutex_;
  std::function<void()> on_output_;
  std::function<void()> on_change_;
  Output output_;
  Record record_;
  std::vector<std::shared_ptr<const void>> leases_;
  std::atomic<int> status_ = 200;
  std::atomic<bool> ended_ = false;
  std::atomic<bool> client_gone_ = false;
};

}  // namespace dunnock::server
