#pragma once

#include <string>

#include "exchange.h"
#include "server.h"

namespace dunnock::server {

/// Throws unless the Host and Origin are allowed. Tells the browser if another site's page may read the answer.
///
/// A web page on any site can make its visitor's browser send requests to loopback, directly or through a name of its
/// own that it points there. Origin gives away the first, and Host the second.
void check_site(const Options& options, bool on_loopback, Exchange& exchange);

/// Returns the key that the request carries, or nothing if the server has none.
std::string check_key(const Options& options, const HttpRequest& request);

}  // namespace dunnock::server
