#include "guard.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/sha256.h"
#include "base/utf8.h"

namespace dunnock::server {
namespace {

std::string without_port(std::string_view host) {
  const std::size_t colon = host.find_last_not_of("0123456789");
  return base::lower_case(colon != std::string_view::npos && host[colon] == ':' ? host.substr(0, colon) : host);
}

/// Digests are compared, so the time that it takes does not tell where the two differ.
bool same_secret(std::string_view given, std::string_view secret) {
  return base::sha256(given) == base::sha256(secret);
}

}  // namespace

void check_site(const Options& options, bool on_loopback, Exchange& exchange) {
  const HttpRequest& request = exchange.request;
  const std::string host = base::lower_case(request.header("host").value_or(""));
  const auto is_host = [&](const std::string& name) { return without_port(name) == without_port(host); };
  const bool checks_host = on_loopback || !options.allowed_hosts.empty();
  if (checks_host && !is_loopback(without_port(host)) && std::ranges::none_of(options.allowed_hosts, is_host)) {
    throw HttpError(403, "the host '" + base::printable(host) + "' is not allowed (see --allow-host)");
  }

  if (!request.header("origin")) return;
  const std::string origin = base::lower_case(*request.header("origin"));
  if (origin == "http://" + host || origin == "https://" + host) return;
  const auto is_origin = [&](const std::string& allowed) {
    return allowed == "*" || base::lower_case(allowed) == origin || base::lower_case(allowed) == origin + "/";
  };
  if (std::ranges::none_of(options.allowed_origins, is_origin)) {
    throw HttpError(403, "pages from '" + base::printable(origin) + "' are not allowed (see --allow-origin)");
  }
  exchange.add_header("Access-Control-Allow-Origin", origin);
  if (const auto headers = request.header("access-control-request-headers")) {
    exchange.add_header("Access-Control-Allow-Headers", *headers);
  }
}

std::string check_key(const Options& options, const HttpRequest& request) {
  if (options.api_keys.empty()) return {};
  constexpr std::string_view scheme = "bearer ";
  const std::string_view given = request.header("authorization").value_or("");
  for (const std::string& key : options.api_keys) {
    if (same_secret(request.header("x-api-key").value_or(""), key)) return key;
    if (base::lower_case(given).starts_with(scheme) && same_secret(given.substr(scheme.size()), key)) return key;
  }
  throw HttpError(401, "the API key is missing or wrong: send 'Authorization: Bearer KEY' or 'x-api-key: KEY'",
                  "invalid_api_key");
}

}  // namespace dunnock::server
