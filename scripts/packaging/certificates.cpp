// A system's own libcurl knows where that system keeps its certificates. The one in the ready packages runs on many, so
// the linker sends curl_easy_init here. SSL_CERT_FILE and its like are applied later, and replace this default.

#include <curl/curl.h>

#include <array>
#include <filesystem>

namespace {

/// Null if there are none, so that SSL_CERT_DIR alone can serve.
const char* system_certificates() {
  constexpr std::array files = {
      "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch, Gentoo
      "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Red Hat, Fedora
      "/etc/pki/tls/certs/ca-bundle.crt",                   // Their older name for it
      "/etc/ssl/ca-bundle.pem",                             // SUSE
      "/etc/ssl/cert.pem",                                  // Alpine
  };
  for (const char* file : files) {
    std::error_code ignored;
    if (std::filesystem::is_regular_file(file, ignored)) return file;
  }
  return nullptr;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's --wrap gives these names
extern "C" CURL* __real_curl_easy_init();

extern "C" [[gnu::visibility("hidden")]] CURL* __wrap_curl_easy_init() {
  CURL* transfer = __real_curl_easy_init();
  if (transfer != nullptr) curl_easy_setopt(transfer, CURLOPT_CAINFO, system_certificates());
  return transfer;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
