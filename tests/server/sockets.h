#pragma once

#ifdef _WIN32
#include <winsock2.h>
#else
#include <arpa/inet.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>
#endif

#include <string_view>

// The calls on sockets that Windows spells differently.
namespace dunnock::test {

#ifdef _WIN32
using Socket = SOCKET;
inline void close_socket(Socket socket) { closesocket(socket); }
inline void end_sending(Socket socket) { shutdown(socket, SD_SEND); }
inline void send_bytes(Socket socket, std::string_view bytes) {
  send(socket, bytes.data(), static_cast<int>(bytes.size()), 0);
}
inline int poll_socket(pollfd& entry, int milliseconds) { return WSAPoll(&entry, 1, milliseconds); }
#else
using Socket = int;
inline void close_socket(Socket socket) { close(socket); }
inline void end_sending(Socket socket) { shutdown(socket, SHUT_WR); }
inline void send_bytes(Socket socket, std::string_view bytes) {
  send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
}
inline int poll_socket(pollfd& entry, int milliseconds) { return poll(&entry, 1, milliseconds); }
#endif

}  // namespace dunnock::test
