#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

namespace dunnock::server {

using Clock = std::chrono::steady_clock;

/// The bytes from and to one client. No call blocks for longer than it is told.
class Channel {
 public:
  virtual ~Channel() = default;

  /// How many bytes came: 0 if the other side has closed, and nothing if it stayed silent.
  virtual std::optional<std::size_t> receive(std::span<char> buffer, Clock::duration patience) = 0;

  /// Returns how many bytes went, which is 0 if the other side took none in time, and nothing if it has closed.
  virtual std::optional<std::size_t> send(std::string_view bytes, Clock::duration patience) = 0;

  /// Whether the other side has closed. It never waits, takes no bytes, and is safe from any thread.
  virtual bool abandoned() const = 0;
};

}  // namespace dunnock::server
