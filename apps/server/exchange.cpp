#include "exchange.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/json_writer.h"

namespace dunnock::server {
namespace {

constexpr std::chrono::milliseconds time_between_phase_checks{100};

std::string error_json(const HttpError& error) {
  base::JsonWriter out;
  const auto text_or_null = [&](const char* key, const std::string& text) {
    out.key(key).raw(text.empty() ? "null" : base::json_quote(text));
  };
  const char* client_type = error.status == 429 ? "rate_limit_error" : "invalid_request_error";
  out.begin_object().key("error").begin_object().field("message", error.what());
  out.field("type", error.status >= 500 ? "server_error" : client_type);
  text_or_null("param", error.param);
  text_or_null("code", error.code);
  return out.end_object().end_object().text();
}

}  // namespace

/// Waits for more input. Returns false if the connection ends, or idles for too long, before a request begins.
bool Exchange::receive() {
  std::array<char, 1 << 14> buffer;
  while (Clock::now() < deadline_ && connection_.phase != Phase::stopping) {
    const std::optional<std::size_t> count = connection_.channel.receive(buffer, time_between_phase_checks);
    if (count == 0U || (!count && !begun_ && connection_.phase == Phase::draining)) {
      if (begun_) throw HttpError(400, "the request ends too early");
      return false;
    }
    if (!count) continue;
    if (!std::exchange(begun_, true)) deadline_ = Clock::now() + connection_.timeout;
    connection_.input.append(buffer.data(), *count);
    return true;
  }
  if (!begun_) return false;
  if (connection_.phase == Phase::stopping) throw shutting_down();
  throw HttpError(408, "the request took too long to arrive");
}

bool Exchange::read_head() {
  begun_ = !connection_.input.empty();
  for (parser_.take(connection_.input); !parser_.has_head(); parser_.take(connection_.input)) {
    if (!receive()) return false;
  }
  request_ = parser_.head();
  return true;
}

void Exchange::read_body(const std::function<void(std::size_t)>& on_arrival) {
  if (request_.http_1_1 && base::lower_case(request_.header("expect").value_or("")) == "100-continue") {
    write("HTTP/1.1 100 Continue\r\n\r\n");
  }
  for (std::size_t arrived = 0; !parser_.done();) {
    const std::size_t unread = connection_.input.size();
    parser_.take(connection_.input);
    arrived += unread - connection_.input.size();
    on_arrival(std::min(arrived, connection_.most_body_bytes));  // The lines between chunks are not kept.
    if (!parser_.done()) receive();
  }
  request_.body = parser_.take_body();
}

void Exchange::add_header(std::string_view name, std::string_view value) {
  headers_ += fmt::format("{}: {}\r\n", name, value);
}

std::string Exchange::head(int status, std::string_view content_type, std::string_view framing) {
  status_ = status;
  keep_alive_ = request_.keep_alive && parser_.done() && connection_.phase == Phase::serving;
  return fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n{}{}{}\r\n",
      status, reason_phrase(status), content_type, keep_alive_ ? "" : "Connection: close\r\n", framing, headers_);
}

void Exchange::write(std::string_view bytes) {
  const Clock::time_point deadline = Clock::now() + connection_.timeout;
  while (!broken_ && !bytes.empty()) {
    const std::optional<std::size_t> count = connection_.channel.send(bytes, time_between_phase_checks);
    bytes.remove_prefix(count.value_or(0));
    broken_ = !count || (*count == 0 && (Clock::now() > deadline || connection_.phase == Phase::stopping));
  }
}

void Exchange::send(int status, std::string_view content_type, std::string_view body) {
  write(head(status, content_type, fmt::format("Content-Length: {}\r\n", body.size()))
            .append(request_.method == "HEAD" ? "" : body));
}

void Exchange::send_event(std::string_view data) {
  const bool chunked = request_.http_1_1;
  if (!std::exchange(sends_events_, true)) {
    write(head(200, "text/event-stream", chunked ? "Transfer-Encoding: chunked\r\n" : ""));
  }
  const std::string event = fmt::format("data: {}\n\n", data);
  write(chunked ? fmt::format("{:x}\r\n{}\r\n", event.size(), event) : event);
}

void Exchange::end_events() {
  send_event("[DONE]");
  if (request_.http_1_1) write("0\r\n\r\n");
}

void Exchange::send_error(const HttpError& error) {
  if (sends_events_) {
    send_event(error_json(error));
    end_events();
    status_ = error.status;
    return;
  }
  if (error.status == 401) add_header("WWW-Authenticate", "Bearer");
  if (error.status == 429 || error.status == 503) add_header("Retry-After", "1");
  send(error.status, "application/json", error_json(error));
}

}  // namespace dunnock::server
