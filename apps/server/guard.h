#pragma once

#include <string>
#include <string_view>

#include "exchange.h"
#include "server.h"

namespace dunnock::server {

/// Decides who may call. A web page on any site can make its visitor's browser send requests to loopback, directly or
/// through a name of its own that it points there. Origin gives away the first, and Host the second.
class Guard {
 public:
  /// `address` is the one that the server listens on.
  Guard(const Options& options, std::string_view address) : options_(options), on_loopback_(is_loopback(address)) {}

  /// Throws unless the Host and Origin are allowed. Tells the browser if another site's page may read the answer.
  void check_site(Exchange& exchange) const;

  void check_key(const Request& request) const;

 private:
  const Options& options_;
  bool on_loopback_;
};

}  // namespace dunnock::server
