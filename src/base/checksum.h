#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace dunnock::base {

/// SHA-256 of bytes that come in pieces.
class Sha256 {
 public:
  void update(std::string_view bytes);
  /// The digest of the bytes so far, in lower-case hexadecimal.
  std::string hex() const;

 private:
  void compress(const char* block);

  std::array<std::uint32_t, 8> state_ = {0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A,
                                         0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19};
  std::array<char, 64> pending_ = {};
  std::uint64_t size_ = 0;
};

/// XXH64 of bytes that come in pieces. It runs near memory speed and finds damage, but not forgery.
class Hash64 {
 public:
  explicit Hash64(std::uint64_t seed = 0);

  void update(std::string_view bytes);
  void update(std::span<const std::byte> bytes) { update({reinterpret_cast<const char*>(bytes.data()), bytes.size()}); }
  std::uint64_t digest() const;

 private:
  std::array<std::uint64_t, 4> lanes_;
  std::array<char, 32> pending_ = {};
  std::uint64_t size_ = 0;
};

std::uint64_t hash64(std::string_view bytes, std::uint64_t seed = 0);

}  // namespace dunnock::base
