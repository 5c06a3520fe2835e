#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "channel.h"
#include "request.h"

namespace dunnock::server {

enum class Phase { serving, draining, stopping };

/// One client's channel, and what holds for all requests on it.
struct Connection {
  Channel& channel;
  const std::atomic<Phase>& phase;
  std::size_t most_body_bytes;
  Clock::duration timeout;  ///< To send a whole request, to take one part of an answer, and to stay idle.
  std::string input = {};   ///< Received, and not yet parsed.
};

/// The answer to a request that the end of the drain cuts short.
inline HttpError shutting_down() { return {503, "the server is shutting down", "shutting_down"}; }

/// One request and its answer. Writing never throws: if it fails, the client counts as gone.
class Exchange {
 public:
  explicit Exchange(Connection& connection) : connection_(connection), parser_(connection.most_body_bytes) {}

  /// Reads up to the body. Returns false if no request came. Throws an HttpError for a bad or slow one.
  bool read_head();

  /// Apart from the head, so that a request can be refused before its body is taken. `on_arrival` is told how many
  /// bytes have come so far, and may throw.
  void read_body(const std::function<void(std::size_t)>& on_arrival);

  const Request& request() const { return request_; }

  /// For whichever answer follows.
  void add_header(std::string_view name, std::string_view value);

  void send(int status, std::string_view content_type, std::string_view body);
  void send_json(std::string_view json) { send(200, "application/json", json); }

  /// Sends a server-sent event, which must be one line. The first starts the answer.
  void send_event(std::string_view data);
  void end_events();

  /// Answers in the shape of OpenAI's errors: as a last event if events have begun.
  void send_error(const HttpError& error);

  /// Whether nobody will read the answer.
  bool client_gone() const { return broken_ || connection_.channel.abandoned(); }

  /// Whether work on the answer should stop.
  bool cancelled() const { return connection_.phase == Phase::stopping || client_gone(); }

  /// 0 before any answer. After an error among events, that error's.
  int status() const { return status_; }

  /// Whether the connection can take another request.
  bool reusable() const { return keep_alive_ && !broken_; }

 private:
  bool receive();
  std::string head(int status, std::string_view content_type, std::string_view framing);
  void write(std::string_view bytes);

  Connection& connection_;
  RequestParser parser_;
  Request request_;
  std::string headers_;
  Clock::time_point deadline_ = Clock::now() + connection_.timeout;
  int status_ = 0;
  bool begun_ = false;  ///< Whether any byte of the request has come.
  bool keep_alive_ = false;
  bool sends_events_ = false;
  std::atomic<bool> broken_ = false;  ///< Several threads may work on one answer.
};

}  // namespace dunnock::server
