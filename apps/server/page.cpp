// The page's files.

#include <optional>
#include <string>

#include "base/utf8.h"
#include "page_files.h"
#include "routes.h"

namespace dunnock::server {
namespace {

std::string_view page_content_type(std::string_view name) {
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

}  // namespace

void answer_page(Service& /*service*/, Exchange& exchange) {
  const std::string_view path = exchange.request.path;
  const std::string_view name = path == "/" ? "page.html" : path.substr(page_prefix.size());
  const std::optional<std::string_view> file = page_file(name);
  if (!file) throw HttpError(404, "there is no route " + base::printable(path));
  exchange.add_header("Content-Security-Policy",
                      "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
                      "img-src 'self' data:; media-src data:; base-uri 'none'; form-action 'none'; "
                      "frame-ancestors 'none'");
  // A browser would otherwise look up the host of a link that a model has written.
  exchange.add_header("X-DNS-Prefetch-Control", "off");
  exchange.add_header("Referrer-Policy", "no-referrer");
  exchange.send(page_content_type(name), std::string(*file));
}

}  // namespace dunnock::server
