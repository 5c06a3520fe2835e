#include "exchange.h"

#include <algorithm>
#include <new>

#include "dunnock/option_table.h"

namespace dunnock::server {
namespace {

constexpr std::size_t buffer_bytes = 64 << 10;

/// The name of an unknown field is the client's own text, and so may be a path into the body.
std::string loggable_field(const HttpError& error) {
  if (error.code == "unknown_parameter") return {};
  return error.param.substr(0, error.param.find_first_not_of("abcdefghijklmnopqrstuvwxyz_."));
}

}  // namespace

HttpError http_error(const std::exception_ptr& cause) {
  try {
    std::rethrow_exception(cause);
  } catch (const HttpError& error) {
    return error;
  } catch (const Error& error) {
    return http_error(error);
  } catch (const std::bad_alloc&) {
    return {503, "the server is out of memory", "out_of_memory"};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

HttpError http_error(const Error& error, std::string_view field) {
  if (const auto* option = dynamic_cast<const OptionError*>(&error)) field = option->label();
  switch (error.kind()) {
    case ErrorKind::invalid_argument:
      return {400, error.what(), {}, std::string(field)};
    case ErrorKind::unsupported:
      return {400, error.what(), "unsupported_value", std::string(field)};
    case ErrorKind::context_overflow:
      // Clients such as LiteLLM know an overflow by these words.
      return {400, std::string("the prompt is too long: ") + error.what(), "context_length_exceeded",
              std::string(field)};
    case ErrorKind::out_of_memory:
      return {503, error.what(), "out_of_memory"};
    default:
      return {500, error.what()};
  }
}

void Exchange::add_header(std::string_view name, std::string_view value) {
  const std::lock_guard lock(mutex_);
  output_.headers[std::string(name)] = value;
}

void Exchange::put(std::string_view content_type, std::string bytes, bool streamed, bool last) {
  const std::lock_guard lock(mutex_);
  if (ended_) return;
  const bool was_empty = output_.bytes.empty();
  if (!output_.streamed) output_.headers["Content-Type"] = content_type;
  if (was_empty) {
    output_.bytes = std::move(bytes);
  } else {
    output_.bytes += bytes;
  }
  output_.streamed = streamed;
  ended_ = last;
  if (was_empty) on_output_();
}

void Exchange::fail(const std::exception_ptr& cause) noexcept {
  const std::lock_guard lock(mutex_);
  if (ended_.exchange(true)) return;
  if (on_change_) on_change_();
  try {
    const HttpError error = http_error(cause);
    status_ = error.status;
    record_.error_code = error.code;
    record_.error_field = loggable_field(error);
    if (!output_.streamed) output_.headers["Content-Type"] = "application/json";
    output_.bytes += error_format(error, output_.streamed);
    on_output_();
  } catch (const std::bad_alloc&) {
    status_ = 503;  // The connection finds the answer when it next looks, and sends it without a body.
  }
}

bool Exchange::has_room() const {
  const std::lock_guard lock(mutex_);
  return output_.bytes.size() < buffer_bytes;
}

void Exchange::watch(std::function<void()> on_change) {
  const std::lock_guard lock(mutex_);
  on_change_ = std::move(on_change);
}

void Exchange::hold(std::shared_ptr<const void> lease) {
  const std::lock_guard lock(mutex_);
  leases_.push_back(std::move(lease));
}

bool Exchange::holds(const std::shared_ptr<const void>& lease) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::count(leases_, lease) > 0;
}

void Exchange::record(const std::function<void(Record&)>& edit) {
  const std::lock_guard lock(mutex_);
  edit(record_);
}

Record Exchange::record() const {
  const std::lock_guard lock(mutex_);
  return record_;
}

std::optional<Exchange::Output> Exchange::take_output() {
  const std::lock_guard lock(mutex_);
  if (output_.bytes.empty() && !ended_) return std::nullopt;
  if (output_.bytes.size() >= buffer_bytes && on_change_) on_change_();
  output_.last = ended_;
  return std::exchange(output_, {.streamed = output_.streamed});
}

void Exchange::note_client_gone() {
  const std::lock_guard lock(mutex_);
  client_gone_ = true;
  if (on_change_) on_change_();
}

}  // namespace dunnock::server
