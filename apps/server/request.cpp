#include "request.h"

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "base/ascii.h"

namespace dunnock::server {
namespace {

namespace http = boost::beast::http;

constexpr std::uint32_t most_head_bytes = 32 << 10;

std::string_view view(boost::beast::string_view text) { return {text.data(), text.size()}; }

}  // namespace

struct RequestParser::Beast {
  http::request_parser<http::string_body> parser;
  std::size_t most_body_bytes = 0;
};

RequestParser::RequestParser(std::size_t most_body_bytes) : beast_(std::make_unique<Beast>()) {
  beast_->most_body_bytes = most_body_bytes;
  beast_->parser.header_limit(most_head_bytes);
  beast_->parser.body_limit(most_body_bytes);
}

RequestParser::~RequestParser() = default;

void RequestParser::take(std::string& input) {
  const bool had_head = has_head();
  boost::beast::error_code error;
  std::size_t used = 0;
  while (used < input.size() && !error && !done() && has_head() == had_head) {
    used += beast_->parser.put(boost::asio::const_buffer(input.data() + used, input.size() - used), error);
  }
  input.erase(0, used);
  if (error == http::error::body_limit) {
    throw HttpError(413, "the body is over the limit of " + std::to_string(beast_->most_body_bytes) + " bytes");
  }
  // Beast sets no limit on the line that starts a chunk, nor on trailers.
  if (error == http::error::header_limit || (error == http::error::need_more && input.size() > most_head_bytes)) {
    throw HttpError(431, "the headers are over the limit of " + std::to_string(most_head_bytes) + " bytes");
  }
  if (error && error != http::error::need_more) throw HttpError(400, "the request is not HTTP: " + error.message());
}

bool RequestParser::has_head() const { return beast_->parser.is_header_done(); }

bool RequestParser::done() const { return beast_->parser.is_done(); }

Request RequestParser::head() const {
  const auto& message = beast_->parser.get();
  const std::string_view target = view(message.target());
  const bool http_1_1 = message.version() >= 11;
  Request request = {.method = std::string(view(message.method_string())),
                     .path = std::string(target.substr(0, target.find('?'))),
                     .http_1_1 = http_1_1,
                     .keep_alive = http_1_1 && message.keep_alive()};
  for (const auto& field : message) {
    const auto [entry, added] = request.headers.try_emplace(base::lower_case(view(field.name_string())));
    entry->second.append(added ? "" : ", ").append(view(field.value()));
  }
  return request;
}

std::string RequestParser::take_body() { return std::move(beast_->parser.get().body()); }

std::string_view reason_phrase(int status) { return view(http::obsolete_reason(static_cast<http::status>(status))); }

}  // namespace dunnock::server
