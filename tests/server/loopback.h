#pragma once

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "server.h"
#include "sockets.h"

namespace dunnock::test {

/// The real server, on a free port of loopback and a thread of its own.
class LoopbackServer {
 public:
  LoopbackServer(std::vector<server::ModelOffer> models, server::Options options)
      : options_(std::move(options)),
        thread_([this, offers = std::move(models)] { server::serve(http_, offers, options_, &stop_, [] {}); }) {}

  LoopbackServer(const Model& model, server::Options options)
      : LoopbackServer(
            std::vector<server::ModelOffer>{{.name = "scripted", .load = [model](std::size_t) { return model; }}},
            std::move(options)) {}

  ~LoopbackServer() { stop(); }

  std::uint16_t port() const {
    const std::string address = http_.address();
    return static_cast<std::uint16_t>(std::stoi(address.substr(address.rfind(':') + 1)));
  }

  /// Returns once the server has.
  void stop() {
    stop_ = true;
    if (thread_.joinable()) thread_.join();
  }

 private:
  server::Options options_;
  server::HttpServer http_{"127.0.0.1", 0};
  std::atomic<bool> stop_ = false;
  std::thread thread_;
};

/// One connection to it, on blocking calls that share nothing with the server's code.
class Client {
 public:
  Client(const LoopbackServer& server, std::string_view bytes) : socket_(::socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address = {};
    address.sin_family = AF_INET;
    address.sin_port = htons(server.port());
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    while (::connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
      const int error = errno;
      if (error == EINTR) continue;  // libFuzzer's timer is a signal.
      close_socket(socket_);
      throw std::system_error(error, std::generic_category(), "cannot connect");
    }
    send_bytes(socket_, bytes);
  }

  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() { close_socket(socket_); }

  void stop_sending() const { end_sending(socket_); }

  /// Whether anything has come, or comes within that time. It takes nothing.
  bool has_input(int milliseconds = -1) const {
    pollfd entry = {socket_, POLLIN, 0};
    return poll_socket(entry, milliseconds) > 0;
  }

  /// All that comes until the server closes. `meanwhile` is called every few milliseconds.
  std::string read_all(const std::function<void()>& meanwhile = [] {}) const {
    std::string received;
    std::array<char, 1 << 14> buffer = {};
    for (;; meanwhile()) {
      if (!has_input(5)) continue;
      const auto count = ::recv(socket_, buffer.data(), buffer.size(), 0);
      if (count <= 0) return received;
      received.append(buffer.data(), static_cast<std::size_t>(count));
    }
  }

 private:
  Socket socket_;
};

/// A GET, or with a body a POST, after which the server closes.
inline std::string http_request(const std::string& path, const std::string& body, const std::string& version = "1.0") {
  return (body.empty() ? "GET " : "POST ") + path + " HTTP/" + version +
         "\r\nHost: localhost\r\nConnection: close\r\nContent-Length: " + std::to_string(body.size()) + "\r\n\r\n" +
         body;
}

}  // namespace dunnock::test
