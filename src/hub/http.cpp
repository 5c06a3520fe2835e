#include "hub/http.h"

#include <curl/curl.h>

#include <charconv>
#include <exception>
#include <utility>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/utf8.h"

namespace dunnock::hub {
namespace {

constexpr int max_redirects = 10;
constexpr std::size_t max_headers = 500;
constexpr int poll_milliseconds = 100;

class Url {
 public:
  /// Goes to `reference`, which may be relative to the present address.
  bool set(const std::string& reference) {
    return curl_url_set(handle_.get(), CURLUPART_URL, reference.c_str(), 0) == CURLUE_OK;
  }

  std::string part(CURLUPart which, unsigned flags = 0) const {
    char* text = nullptr;
    if (curl_url_get(handle_.get(), which, &text, flags) != CURLUE_OK) return {};
    return std::unique_ptr<char, void (*)(void*)>(text, curl_free).get();
  }

 private:
  std::unique_ptr<CURLU, void (*)(CURLU*)> handle_ = {curl_url(), curl_url_cleanup};
};

bool is_encrypted(const std::string& url) { return origin_of(url).starts_with("https:"); }

/// Whether a redirect itself says what the file is. Its storage may name it otherwise, or refuse a HEAD.
bool describes_file(const Response& response, const std::string& redirect) {
  if (response.headers.contains("x-linked-etag")) return true;
  return response.headers.contains("etag") && response.headers.contains("x-repo-commit") &&
         origin_of(redirect) != origin_of(response.url);
}

/// What libcurl's callbacks fill in.
struct Receiver {
  CURL* transfer;
  const Request* request;
  Response response = {};
  std::exception_ptr error = {};

  void header(std::string_view line) {
    curl_easy_getinfo(transfer, CURLINFO_RESPONSE_CODE, &response.status);
    if (line.starts_with("HTTP/")) response.headers.clear();  // A proxy's answer may have come first.
    const std::size_t colon = line.find(':');
    if (colon == std::string_view::npos || response.headers.size() >= max_headers) return;
    std::string value(line.substr(colon + 1));
    value.erase(value.find_last_not_of(" \t\r\n") + 1);
    value.erase(0, value.find_first_not_of(" \t"));
    response.headers[base::lower_case(line.substr(0, colon))] = std::move(value);
  }

  void body(std::string_view bytes) const {
    if (response.is_success() && request->on_body) request->on_body(response, bytes);
  }
};

/// Exceptions must not pass through libcurl, so one is kept and the transfer ended.
template <auto method>
std::size_t receive(char* data, std::size_t size, std::size_t count, void* context) {
  auto& receiver = *static_cast<Receiver*>(context);
  try {
    (receiver.*method)({data, size * count});
    return size * count;
  } catch (...) {
    receiver.error = std::current_exception();
    return 0;
  }
}

void configure(CURL* transfer, const Connection& connection) {
  curl_easy_setopt(transfer, CURLOPT_USERAGENT, DUNNOCK_USER_AGENT);
  curl_easy_setopt(transfer, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(transfer, CURLOPT_BUFFERSIZE, 1L << 18);
  curl_easy_setopt(transfer, CURLOPT_CONNECTTIMEOUT, connection.connect_seconds);
  curl_easy_setopt(transfer, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(transfer, CURLOPT_LOW_SPEED_TIME, connection.stall_seconds);
  if (!connection.ca_file.empty()) curl_easy_setopt(transfer, CURLOPT_CAINFO, connection.ca_file.c_str());
  if (!connection.ca_folder.empty()) curl_easy_setopt(transfer, CURLOPT_CAPATH, connection.ca_folder.c_str());
}

void* new_pool() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  void* pool = started == CURLE_OK ? curl_multi_init() : nullptr;
  if (pool == nullptr) fail(ErrorKind::io, "cannot start libcurl");
  return pool;
}

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto entry = headers.find(name);
  return entry == headers.end() ? "" : entry->second;
}

std::optional<std::uint64_t> Response::number(const std::string& name, std::string_view prefix) const {
  const std::string text = header(name);
  const std::size_t at = text.find(prefix);
  if (at == std::string::npos) return std::nullopt;
  std::uint64_t value = 0;
  const auto result = std::from_chars(text.data() + at + prefix.size(), text.data() + text.size(), value);
  return result.ec == std::errc() ? std::optional(value) : std::nullopt;
}

std::string url_encode(std::string_view text, std::string_view keep) {
  const std::string plain = fmt::format("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~{}", keep);
  std::string encoded;
  for (const char byte : text) {
    if (plain.find(byte) != std::string::npos) {
      encoded += byte;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(byte));
    }
  }
  return encoded;
}

std::string origin_of(const std::string& url) {
  Url parsed;
  const std::string scheme = parsed.set(url) ? base::lower_case(parsed.part(CURLUPART_SCHEME)) : "";
  if (scheme != "http" && scheme != "https") {
    fail(ErrorKind::io, "cannot download from \"{}\": not an http or https address", base::printable(url));
  }
  return fmt::format("{}://{}:{}", scheme, base::lower_case(parsed.part(CURLUPART_HOST)),
                     parsed.part(CURLUPART_PORT, CURLU_DEFAULT_PORT));
}

std::string resolve_url(const std::string& base, const std::string& reference) {
  Url url;
  return url.set(base) && url.set(reference) ? url.part(CURLUPART_URL) : reference;
}

Http::Http(Connection connection, std::function<void()> on_wait)
    : connection_(std::move(connection)),
      on_wait_(std::move(on_wait)),
      pool_(new_pool(), [](void* pool) { curl_multi_cleanup(pool); }) {}

Response Http::send(const Request& request) {
  std::string url = request.url;
  std::string referrer = connection_.endpoint;
  for (int hop = 0; hop <= max_redirects; ++hop) {
    if (is_encrypted(referrer) && !is_encrypted(url)) {
      fail(ErrorKind::io, "{} leads to {}, which is not encrypted", origin_of(referrer), origin_of(url));
    }
    std::string redirect;
    Response response = exchange(request, url, redirect);
    if (redirect.empty()) return response;
    if (!request.on_body && describes_file(response, redirect)) {
      response.status = 200;
      response.headers.erase("content-length");  // That of the redirect's own text.
      response.headers.erase("content-type");
      return response;
    }
    referrer = std::exchange(url, std::move(redirect));
  }
  fail(ErrorKind::io, "{} redirects more than {} times", base::printable(request.url, 200), max_redirects);
}

Response Http::exchange(const Request& request, const std::string& url, std::string& redirect) {
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, curl_slist_free_all);
  const auto add = [&](const std::string& line) { headers.reset(curl_slist_append(headers.release(), line.c_str())); };
  add("Accept-Encoding: identity");  // Sizes and ranges then count the file's own bytes.
  if (request.from > 0) add(fmt::format("Range: bytes={}-", request.from));
  if (origin_of(url) == origin_of(connection_.endpoint) && !connection_.token.empty()) {
    add("Authorization: Bearer " + connection_.token);
  }

  const Handle handle(curl_easy_init(), [](void* transfer) { curl_easy_cleanup(transfer); });
  CURL* transfer = handle.get();
  Receiver receiver = {transfer, &request, {.url = url}};
  configure(transfer, connection_);
  curl_easy_setopt(transfer, CURLOPT_URL, url.c_str());
  curl_easy_setopt(transfer, CURLOPT_NOBODY, request.on_body ? 0L : 1L);
  curl_easy_setopt(transfer, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(transfer, CURLOPT_HEADERFUNCTION, &receive<&Receiver::header>);
  curl_easy_setopt(transfer, CURLOPT_HEADERDATA, &receiver);
  curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, &receive<&Receiver::body>);
  curl_easy_setopt(transfer, CURLOPT_WRITEDATA, &receiver);

  const auto code = static_cast<CURLcode>(run(transfer));
  if (receiver.error) std::rethrow_exception(receiver.error);
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    fail(ErrorKind::io, "cannot trust {}: {} (SSL_CERT_FILE names the certificates to trust)", origin_of(url),
         curl_easy_strerror(code));
  }
  if (code != CURLE_OK) {
    receiver.response.failure = fmt::format("{}: {}", origin_of(url), curl_easy_strerror(code));
    receiver.response.unreachable =
        code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_COULDNT_RESOLVE_PROXY || code == CURLE_COULDNT_CONNECT;
  }
  char* location = nullptr;
  curl_easy_getinfo(transfer, CURLINFO_REDIRECT_URL, &location);
  if (location != nullptr) redirect = location;
  return std::move(receiver.response);
}

int Http::run(void* transfer) {
  if (curl_multi_add_handle(pool_.get(), transfer) != CURLM_OK) fail(ErrorKind::io, "cannot start a download");
  const auto remove = [this](void* added) { curl_multi_remove_handle(pool_.get(), added); };
  const std::unique_ptr<void, decltype(remove)> added(transfer, remove);
  while (true) {
    int count = 0;
    if (curl_multi_perform(pool_.get(), &count) != CURLM_OK) fail(ErrorKind::io, "libcurl failed");
    if (const CURLMsg* done = curl_multi_info_read(pool_.get(), &count)) return done->data.result;
    on_wait_();
    curl_multi_poll(pool_.get(), nullptr, 0, poll_milliseconds, nullptr);
  }
}

}  // namespace dunnock::hub
