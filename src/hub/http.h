#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "hub/settings.h"

namespace dunnock::hub {

struct Response {
  long status = 0;
  std::map<std::string, std::string> headers = {};  ///< By name in lower case.
  std::string failure = {};                         ///< Why the exchange broke off. Empty if it did not.
  bool unreachable = false;                         ///< It broke off before any connection stood.
  std::string url = {};                             ///< Where it came from, after any redirects.

  bool is_success() const { return status / 100 == 2; }
  /// Empty if it is absent.
  std::string header(const std::string& name) const;
  /// The number in a header that stands first, or just after `prefix`.
  std::optional<std::uint64_t> number(const std::string& name, std::string_view prefix = {}) const;
};

struct Request {
  std::string url = {};
  std::uint64_t from = 0;  ///< Asks for the bytes from here on.
  /// Takes the body of a successful response, piece by piece. Without it the request is a HEAD.
  std::function<void(const Response&, std::string_view)> on_body = {};
};

/// Percent-encodes all but letters, digits, "-._~" and the characters of `keep`.
std::string url_encode(std::string_view text, std::string_view keep = {});

/// "scheme://host:port". Throws unless `url` is an http or https address.
std::string origin_of(const std::string& url);

/// The address that `reference`, which may be relative, stands for on the page at `base`.
std::string resolve_url(const std::string& base, const std::string& reference);

/// Makes requests, one at a time, over connections that it keeps open.
class Http {
 public:
  /// `on_wait` is called several times a second during a request, and may throw to end it.
  Http(Connection connection, std::function<void()> on_wait);

  const Connection& connection() const { return connection_; }

  /// Follows redirects, except that a HEAD takes one which describes a stored file for a success. The token goes to the
  /// endpoint's own scheme, host and port, and nowhere else. What began encrypted stays encrypted.
  Response send(const Request& request);

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  Response exchange(const Request& request, const std::string& url, std::string& redirect);
  int run(void* transfer);

  Connection connection_;
  std::function<void()> on_wait_;
  Handle pool_;
};

}  // namespace dunnock::hub
