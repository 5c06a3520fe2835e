#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "channel.h"

namespace dunnock::server {

/// A TCP socket, on which no call blocks for longer than it is told.
class Socket final : public Channel {
 public:
  /// Binds a name or an address, and listens. Port 0 is any free one.
  static Socket listen(const std::string& host, std::uint16_t port);

  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&&) = delete;
  ~Socket() override { close(); }

  void close();

  /// Of this end, as a URL has it: "127.0.0.1:8080" or "[::1]:8080".
  std::string address() const;

  std::optional<Socket> accept(Clock::duration patience) const;

  std::optional<std::size_t> receive(std::span<char> buffer, Clock::duration patience) override;
  std::optional<std::size_t> send(std::string_view bytes, Clock::duration patience) override;
  bool abandoned() const override;

  /// Ends the output and discards input for a while. Closing with unread input would reset the connection, and the
  /// other side might never see the last answer.
  void linger(Clock::duration most);

 private:
  explicit Socket(int descriptor);

  /// Returns the events that came.
  int wait_for(short events, Clock::duration patience) const;

  int descriptor_;
};

}  // namespace dunnock::server
