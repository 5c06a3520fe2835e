#include "hub/settings.h"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/os/environment.h"
#include "base/os/file_calls.h"
#include "base/text_file.h"

namespace dunnock::hub {
namespace {

namespace fs = std::filesystem;

/// The first of the variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string value = base::environment_variable(name); !value.empty()) return value;
  }
  return {};
}

bool is_on(std::initializer_list<const char*> names) {
  const std::string value = base::lower_case(variable(names));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

long seconds(const char* name) {
  constexpr long usual = 10;
  constexpr long longest = 3600;
  const long value = std::strtol(variable({name}).c_str(), nullptr, 10);
  return value > 0 ? std::min(value, longest) : usual;
}

fs::path user_home() {
  fs::path home = base::home_folder();
  if (home.empty()) fail(ErrorKind::io, "there is no home folder for the model cache: set HF_HOME");
  return home;
}

/// Replaces ~, $NAME and ${NAME}, which no shell has touched if the value comes from a .env file or a service's unit.
fs::path expanded(std::string path) {
  constexpr std::string_view letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  if (path == "~" || path.starts_with("~/")) path.replace(0, 1, user_home().string());
  for (std::size_t at = path.find('$'); at != std::string::npos; at = path.find('$', at + 1)) {
    const std::size_t braces = path[at + 1] == '{' ? 1 : 0;
    const std::size_t first = at + 1 + braces;
    const std::size_t end = std::min(path.find_first_not_of(letters, first), path.size());
    const std::string value = variable({path.substr(first, end - first).c_str()});
    if (value.empty() || (braces == 1 && path[end] != '}')) continue;
    path.replace(at, end + braces - at, value);
    at += value.size() - 1;
  }
  return path;
}

fs::path hugging_face_home() {
  if (const std::string home = variable({"HF_HOME"}); !home.empty()) return expanded(home);
  const std::string caches = variable({"XDG_CACHE_HOME"});
  return expanded(caches.empty() ? "~/.cache" : caches) / "huggingface";
}

std::string token() {
  if (is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return {};
  std::string text = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (text.empty()) {
    const std::string named = variable({"HF_TOKEN_PATH"});
    const fs::path file = named.empty() ? hugging_face_home() / "token" : expanded(named);
    if (base::may_read(file)) text = base::read_text_file(file, 1 << 16);
  }
  std::erase_if(text, [](unsigned char byte) { return byte <= ' '; });
  return text;
}

}  // namespace

fs::path cache_folder() {
  const std::string named = variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  return named.empty() ? hugging_face_home() / "hub" : expanded(named);
}

bool is_offline() { return is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}); }

Connection connection_settings() {
  std::string endpoint = variable({"HF_ENDPOINT"});
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  return {.endpoint = endpoint.empty() ? "https://huggingface.co" : endpoint,
          .token = token(),
          .ca_file = variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}),
          .ca_folder = variable({"SSL_CERT_DIR"}),
          .connect_seconds = seconds("HF_HUB_ETAG_TIMEOUT"),
          .stall_seconds = seconds("HF_HUB_DOWNLOAD_TIMEOUT")};
}

}  // namespace dunnock::hub
