#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace dunnock::server {

/// A refusal with an HTTP status. `code` and `param` are those of OpenAI's errors, and may be empty.
struct HttpError : std::runtime_error {
  HttpError(int http_status, const std::string& message, std::string error_code = {}, std::string field = {})
      : std::runtime_error(message), status(http_status), code(std::move(error_code)), param(std::move(field)) {}

  int status;
  std::string code;
  std::string param;
};

struct Request {
  std::string method = {};
  std::string path = {};                                         ///< Without the query.
  std::map<std::string, std::string, std::less<>> headers = {};  ///< Names are in lower case. Repeats are joined.
  std::string body = {};
  bool http_1_1 = true;
  bool keep_alive = false;

  std::optional<std::string_view> header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::nullopt : std::optional<std::string_view>(found->second);
  }
};

/// Parses one request as its bytes arrive. This is all that the server knows of Boost.Beast.
class RequestParser {
 public:
  explicit RequestParser(std::size_t most_body_bytes);
  ~RequestParser();

  /// Takes what it can from the front of `input`, and pauses where the head ends. Throws an HttpError.
  void take(std::string& input);

  bool has_head() const;
  bool done() const;

  Request head() const;     ///< Once `has_head`.
  std::string take_body();  ///< Once `done`.

 private:
  struct Beast;
  std::unique_ptr<Beast> beast_;
};

/// "Not Found"
std::string_view reason_phrase(int status);

}  // namespace dunnock::server
