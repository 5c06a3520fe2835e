// A system's own libcurl knows where that system keeps its certificates. The one in the ready packages runs on many, so
// the linker sends curl_easy_init here. SSL_CERT_FILE and its like are applied later, and replace this default.

#include <curl/curl.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <string>

namespace {

/// libcurl insists on a file, even beside a folder. So where SSL_CERT_DIR alone is to serve, this picks one from there.
std::string one_of_the_folder() {
  const char* folder = std::getenv("SSL_CERT_DIR");
  if (folder == nullptr) return {};
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (entry.path().extension() == ".0") return entry.path();
  }
  return {};
}

std::string system_certificates() {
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
  return one_of_the_folder();
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's --wrap gives these names
extern "C" CURL* __real_curl_easy_init();

extern "C" [[gnu::visibility("hidden")]] CURL* __wrap_curl_easy_init() {
  CURL* transfer = __real_curl_easy_init();
  const std::string file = system_certificates();
  if (transfer != nullptr && !file.empty()) curl_easy_setopt(transfer, CURLOPT_CAINFO, file.c_str());
  return transfer;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
