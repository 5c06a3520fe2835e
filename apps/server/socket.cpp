#include "socket.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <system_error>
#include <thread>

#include "base/fail.h"
#include "base/utf8.h"

namespace dunnock::server {
namespace {

bool worth_another_try() { return errno == EAGAIN || errno == EINTR; }

void turn_on(int descriptor, int level, int option) {
  const int on = 1;
  ::setsockopt(descriptor, level, option, &on, sizeof on);
}

}  // namespace

Socket::Socket(int descriptor) : descriptor_(descriptor) {
  if (descriptor < 0) return;
  ::fcntl(descriptor, F_SETFL, O_NONBLOCK);
  ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
}

Socket Socket::listen(const std::string& host, std::uint16_t port) {
  const auto give_up = [&](const std::string& cause) {
    return Error(ErrorKind::io, fmt::format("cannot listen on {}, port {}: {}", base::printable(host), port, cause));
  };
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_NUMERICSERV;
  addrinfo* first = nullptr;
  if (const int code = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first)) {
    throw give_up(::gai_strerror(code));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);

  int cause = 0;
  for (const addrinfo* choice = first; choice != nullptr && cause != EADDRINUSE; choice = choice->ai_next) {
    Socket socket(::socket(choice->ai_family, choice->ai_socktype, choice->ai_protocol));
    const int descriptor = socket.descriptor_;
    if (descriptor >= 0) {
      turn_on(descriptor, SOL_SOCKET, SO_REUSEADDR);
      if (::bind(descriptor, choice->ai_addr, choice->ai_addrlen) == 0 && ::listen(descriptor, SOMAXCONN) == 0) {
        return socket;
      }
    }
    cause = errno;
  }
  throw give_up(std::generic_category().message(cause));
}

void Socket::close() {
  if (descriptor_ >= 0) ::close(std::exchange(descriptor_, -1));
}

std::string Socket::address() const {
  sockaddr_storage storage = {};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host = {};
  std::array<char, NI_MAXSERV> port = {};
  if (::getsockname(descriptor_, address, &size) != 0 ||
      ::getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    fail(ErrorKind::io, "cannot tell the address that the server listens on");
  }
  const std::string name = host.data();
  return (storage.ss_family == AF_INET6 ? "[" + name + "]" : name) + ":" + port.data();
}

int Socket::wait_for(short events, Clock::duration patience) const {
  const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(std::max(patience, Clock::duration::zero()));
  pollfd entry = {descriptor_, events, 0};
  return ::poll(&entry, 1, static_cast<int>(milliseconds.count())) > 0 ? entry.revents : 0;
}

std::optional<Socket> Socket::accept(Clock::duration patience) const {
  if (wait_for(POLLIN, patience) == 0) return std::nullopt;
  const int descriptor = ::accept(descriptor_, nullptr, nullptr);
  if (descriptor < 0) {
    // Out of descriptors, the client stays in the backlog, and trying again at once would spin.
    if (errno == EMFILE || errno == ENFILE) std::this_thread::sleep_for(patience);
    return std::nullopt;
  }
  turn_on(descriptor, IPPROTO_TCP, TCP_NODELAY);
  return Socket(descriptor);
}

std::optional<std::size_t> Socket::receive(std::span<char> buffer, Clock::duration patience) {
  if (wait_for(POLLIN, patience) == 0) return std::nullopt;
  const ssize_t count = ::recv(descriptor_, buffer.data(), buffer.size(), 0);
  if (count < 0 && worth_another_try()) return std::nullopt;
  return static_cast<std::size_t>(std::max<ssize_t>(count, 0));
}

std::optional<std::size_t> Socket::send(std::string_view bytes, Clock::duration patience) {
  const ssize_t count = ::send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (count >= 0) return static_cast<std::size_t>(count);
  if (!worth_another_try()) return std::nullopt;
  wait_for(POLLOUT, patience);
  return 0;
}

bool Socket::abandoned() const {
#ifdef POLLRDHUP
  // This sees the end even behind bytes that are still unread.
  return wait_for(POLLRDHUP, {}) != 0;
#else
  char byte = 0;
  const ssize_t count = ::recv(descriptor_, &byte, 1, MSG_PEEK);
  return count == 0 || (count < 0 && !worth_another_try());
#endif
}

void Socket::linger(Clock::duration most) {
  ::shutdown(descriptor_, SHUT_WR);
  const Clock::time_point end = Clock::now() + most;
  std::array<char, 1 << 14> discarded;
  while (Clock::now() < end && receive(discarded, end - Clock::now()).value_or(0) != 0) {
  }
}

}  // namespace dunnock::server
