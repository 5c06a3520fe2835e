#include "http.h"

#include <fmt/ostream.h>

#include <array>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <chrono>
#include <limits>
#include <new>
#include <set>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/utf8.h"

namespace dunnock::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::awaitable;
using asio::use_awaitable;
using asio::ip::tcp;
using boost::system::error_code;
using Parser = http::request_parser<http::string_body>;
using Response = http::response<http::buffer_body>;

constexpr std::size_t pool_threads = 4;
constexpr std::uint32_t most_head_bytes = 32 << 10;
constexpr std::size_t most_unparsed_bytes = 256 << 10;
// Left to itself the system buffers megabytes, and a slow reader seems to take nothing until it has read a third.
constexpr int send_buffer_bytes = 128 << 10;
constexpr std::chrono::milliseconds time_between_checks{50};
constexpr std::chrono::seconds time_to_linger{2};

class Connection;

/// What all connections have in common.
struct Site {
  HttpHandler* handler = nullptr;
  Exchange::ErrorFormat error_format = nullptr;
  HttpLimits limits = {};
  std::set<Connection*> connections = {};  ///< Without those that are being turned away.
  bool draining = false;
};

HttpRequest head_of(const Parser::value_type& message) {
  const std::string_view target = message.target();
  HttpRequest request = {.method = message.method_string(), .path = std::string(target.substr(0, target.find('?')))};
  if (request.path.size() < target.size()) request.query = target.substr(request.path.size() + 1);
  for (const auto& field : message) {
    const auto [entry, added] = request.headers.try_emplace(base::lower_case(field.name_string()));
    entry->second.append(added ? "" : ", ").append(std::string_view(field.value()));
  }
  return request;
}

/// One client. It is two coroutines: one always reads, and so notices at once when the client leaves, while the other
/// parses requests and writes answers.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Site& site, tcp::socket socket)
      : site_(site), stream_(std::move(socket)), alarm_(stream_.get_executor()), timeout_(site.limits.timeout_seconds) {
    stream_.socket().set_option(tcp::no_delay(true));
    stream_.socket().set_option(tcp::socket::send_buffer_size(send_buffer_bytes));
    if (site.connections.size() < site.limits.connections) site.connections.insert(this);
  }

  ~Connection() { site_.connections.erase(this); }

  void start() {
    asio::co_spawn(stream_.get_executor(), talk(), [self = shared_from_this()](const std::exception_ptr&) {
      self->close();
      self->fail(client_left());
      self->end_exchange();
    });
    asio::co_spawn(stream_.get_executor(), receive(), [self = shared_from_this()](const std::exception_ptr&) {
      self->input_ended_ = true;
      if (self->exchange_) self->exchange_->note_client_gone();
      self->wake();
    });
  }

  void wake() { alarm_.cancel(); }
  void close() { stream_.close(); }

  void fail(const HttpError& error) {
    if (exchange_) exchange_->fail(std::make_exception_ptr(error));
  }

 private:
  /// Until `wake`, or the deadline.
  awaitable<void> sleep(Clock::time_point deadline) {
    error_code woken;
    alarm_.expires_at(deadline);
    co_await alarm_.async_wait(asio::redirect_error(use_awaitable, woken));
  }

  /// Ends by throwing. A client that sends far ahead of the answers loses the rest, and then its connection.
  awaitable<void> receive() {
    std::array<char, 16 << 10> buffer;
    for (;;) {
      const std::size_t count = co_await stream_.socket().async_read_some(asio::buffer(buffer), use_awaitable);
      input_lost_ = input_lost_ || input_.size() > most_unparsed_bytes;
      if (!input_lost_) input_.append(buffer.data(), count);
      wake();
    }
  }

  awaitable<void> talk() {
    const bool welcome = site_.connections.contains(this);
    do {
      const Clock::time_point idle_end = Clock::now() + timeout_;
      while (welcome && input_.empty()) {
        if (input_ended_ || site_.draining || Clock::now() >= idle_end) co_return;
        co_await sleep(idle_end);
      }
      begin_exchange();
      try {
        if (!welcome) throw HttpError(503, "the server has too many connections", "too_many_connections");
        co_await read_request();
      } catch (...) {
        exchange_->fail(std::current_exception());
      }
      co_await write_answer();
      end_exchange();
    } while (keep_alive_ && !input_lost_);

    // Closing with unread input would reset the connection, and the client might never see the last answer.
    stream_.socket().shutdown(tcp::socket::shutdown_send);
    const Clock::time_point linger_end = Clock::now() + time_to_linger;
    while (!input_ended_ && Clock::now() < linger_end) co_await sleep(linger_end);
  }

  void begin_exchange() {
    const auto on_output = [executor = stream_.get_executor(), weak = weak_from_this()] {
      asio::post(executor, [weak] {
        if (const auto self = weak.lock()) self->wake();
      });
    };
    exchange_ = std::make_shared<Exchange>(site_.error_format, on_output);
    if (input_ended_) exchange_->note_client_gone();
    keep_alive_ = false;
  }

  void end_exchange() {
    if (const auto ended = std::exchange(exchange_, nullptr)) site_.handler->on_end(*ended);
  }

  awaitable<void> read_request() {
    const Clock::time_point deadline = Clock::now() + timeout_;
    Parser parser;
    parser.header_limit(most_head_bytes);
    // The body is checked once the route is known, so that a refusal has that route's shape.
    parser.body_limit(std::numeric_limits<std::uint64_t>::max());
    for (parse(parser); !parser.is_header_done(); parse(parser)) co_await more_input(deadline);

    HttpRequest& request = exchange_->request;
    request = head_of(parser.get());
    http_1_1_ = parser.get().version() >= 11;
    keep_alive_ = parser.is_done() && http_1_1_ && parser.keep_alive();
    site_.handler->on_head(*exchange_);
    if (exchange_->ended()) co_return;
    if (parser.content_length().value_or(0) > site_.limits.body_bytes) throw body_too_large();
    parser.body_limit(site_.limits.body_bytes);
    if (http_1_1_ && base::lower_case(request.header("expect").value_or("")) == "100-continue") {
      static constexpr std::string_view go_on = "HTTP/1.1 100 Continue\r\n\r\n";
      stream_.expires_after(timeout_);
      co_await asio::async_write(stream_, asio::buffer(go_on), use_awaitable);
    }

    while (!parser.is_done()) {
      parse(parser);
      site_.handler->on_body_part(*exchange_, parser.get().body().size());
      if (!parser.is_done()) co_await more_input(deadline);
    }
    request.body = std::move(parser.get().body());
    keep_alive_ = http_1_1_ && parser.keep_alive();
    site_.handler->on_request(*exchange_);
  }

  HttpError body_too_large() const {
    return {413, fmt::format("the body is over the limit of {} bytes", site_.limits.body_bytes)};
  }

  awaitable<void> more_input(Clock::time_point deadline) {
    if (input_ended_ || exchange_->ended()) throw HttpError(400, "the request ends too early");
    if (Clock::now() >= deadline) throw HttpError(408, "the request took too long to arrive");
    co_await sleep(deadline);
  }

  /// Takes what it can from the input, and pauses where the head ends.
  void parse(Parser& parser) {
    const bool had_head = parser.is_header_done();
    error_code error;
    std::size_t used = 0;
    while (used < input_.size() && !error && !parser.is_done() && parser.is_header_done() == had_head) {
      used += parser.put(asio::buffer(input_) + used, error);
    }
    input_.erase(0, used);
    if (error == http::error::body_limit) throw body_too_large();
    // Beast sets no limit on the line that starts a chunk, nor on trailers.
    if (error == http::error::header_limit || (error == http::error::need_more && input_.size() > most_head_bytes)) {
      throw HttpError(431, fmt::format("the headers are over the limit of {} bytes", most_head_bytes));
    }
    if (error && error != http::error::need_more) throw HttpError(400, "the request is not HTTP: " + error.message());
  }

  void fill_head(Response& response, const Exchange::Output& first) {
    const int status = first.streamed ? 200 : exchange_->status();
    response.result(static_cast<unsigned>(status));
    for (const auto& [name, value] : first.headers) response.set(name, value);
    response.set(http::field::cache_control, "no-store");
    response.set("X-Content-Type-Options", "nosniff");
    if (status == 401) response.set(http::field::www_authenticate, "Bearer");
    if (status == 429 || status == 503) response.set(http::field::retry_after, "1");
    keep_alive_ = keep_alive_ && !site_.draining && !input_lost_;
    response.keep_alive(keep_alive_);
    if (first.streamed) {
      response.chunked(http_1_1_);
    } else {
      response.content_length(first.bytes.size());
    }
  }

  awaitable<void> write_answer() {
    Response response;
    http::response_serializer<http::buffer_body> serializer(response);
    while (!serializer.is_done()) {
      std::optional<Exchange::Output> output = exchange_->take_output();
      if (!output) {
        co_await sleep(Clock::now() + timeout_);
        continue;
      }
      if (!serializer.is_header_done()) fill_head(response, *output);
      const bool has_body = !output->bytes.empty() && exchange_->request.method != "HEAD";
      response.body().data = has_body ? output->bytes.data() : nullptr;
      response.body().size = output->bytes.size();
      response.body().more = !output->last;
      for (error_code error; error != http::error::need_buffer && !serializer.is_done();) {
        stream_.expires_after(timeout_);
        co_await http::async_write_some(stream_, serializer, asio::redirect_error(use_awaitable, error));
        if (error && error != http::error::need_buffer) throw boost::system::system_error(error);
      }
    }
  }

  Site& site_;
  boost::beast::tcp_stream stream_;
  asio::steady_timer alarm_;
  std::chrono::seconds timeout_;
  std::shared_ptr<Exchange> exchange_;  ///< Null between requests.
  std::string input_;                   ///< Received, and not yet parsed.
  bool input_ended_ = false;
  bool input_lost_ = false;
  bool http_1_1_ = true;
  bool keep_alive_ = false;
};

// It lets a server restart at once. Windows allows that anyway, and would take it as leave to share a port in use.
#ifdef _WIN32
constexpr bool reuse_address = false;
#else
constexpr bool reuse_address = true;
#endif

awaitable<void> accept_clients(tcp::acceptor& acceptor, Site& site) {
  asio::steady_timer pause(acceptor.get_executor());
  while (acceptor.is_open()) {
    try {
      tcp::socket socket = co_await acceptor.async_accept(use_awaitable);
      std::make_shared<Connection>(site, std::move(socket))->start();
      continue;
    } catch (const std::exception&) {
      // Out of descriptors, the client stays in the backlog, and trying again at once would spin.
      pause.expires_after(time_between_checks);
    }
    co_await pause.async_wait(use_awaitable);
  }
}

}  // namespace

struct HttpServer::State {
  void run_briefly() {
    try {
      io.run_for(time_between_checks);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): one connection is lost, and the others go on.
    }
  }

  void wait_for_connections(std::chrono::seconds patience) {
    const Clock::time_point deadline = Clock::now() + patience;
    while (!site.connections.empty() && Clock::now() < deadline) run_briefly();
  }

  Site site;
  asio::io_context io{1};
  tcp::acceptor acceptor{io};
  asio::thread_pool pool{pool_threads};
  tcp::endpoint bound;
};

HttpServer::HttpServer(const std::string& host, std::uint16_t port) : state_(std::make_unique<State>()) {
  error_code cause;
  tcp::resolver resolver(state_->io);
  for (const auto& choice : resolver.resolve(host, std::to_string(port), tcp::resolver::numeric_service, cause)) {
    try {
      state_->acceptor = tcp::acceptor(state_->io, choice.endpoint(), reuse_address);
      state_->bound = state_->acceptor.local_endpoint();
      return;
    } catch (const boost::system::system_error& error) {
      cause = error.code();
      if (cause == asio::error::address_in_use) break;
    }
  }
  fail(ErrorKind::io, "cannot listen on {}, port {}: {}", base::printable(host), port, cause.message());
}

HttpServer::~HttpServer() = default;

std::string HttpServer::address() const { return fmt::to_string(fmt::streamed(state_->bound)); }

bool HttpServer::on_loopback() const { return state_->bound.address().is_loopback(); }

void HttpServer::run(HttpHandler& handler, Exchange::ErrorFormat error_format, const HttpLimits& limits,
                     CancelFlag stop) {
  Site& site = state_->site;
  site = {&handler, error_format, limits};
  asio::co_spawn(state_->io, accept_clients(state_->acceptor, site), asio::detached);
  while (!*stop) state_->run_briefly();

  state_->acceptor.close();
  site.draining = true;
  for (Connection* connection : site.connections) connection->wake();
  state_->wait_for_connections(std::chrono::seconds(limits.drain_seconds));
  for (Connection* connection : site.connections)
    connection->fail({503, "the server is shutting down", "shutting_down"});
  state_->wait_for_connections(time_to_linger);
  for (Connection* connection : site.connections) connection->close();
  state_->io.run();
  state_->pool.join();
}

void HttpServer::run_in_pool(std::function<void()> work) { asio::post(state_->pool, std::move(work)); }

bool is_loopback(const std::string& name) {
  error_code error;
  return asio::ip::make_address_v4(name, error).is_loopback() || name == "localhost" || name == "[::1]";
}

}  // namespace dunnock::server
