#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

struct XXH64_state_s;  // NOLINT(readability-identifier-naming): libxxhash names it

namespace dunnock::base {

/// XXH64 of bytes that come in pieces. It runs near memory speed and finds damage, but not forgery.
class Hash64 {
 public:
  Hash64();
  Hash64(const Hash64&) = delete;
  Hash64& operator=(const Hash64&) = delete;
  ~Hash64();

  void update(std::string_view bytes);
  void update(std::span<const std::byte> bytes) { update({reinterpret_cast<const char*>(bytes.data()), bytes.size()}); }
  std::uint64_t digest() const;

 private:
  XXH64_state_s* state_;
};

std::uint64_t hash64(std::string_view bytes, std::uint64_t seed = 0);

/// For hash tables. Its seed is random, so that no file or text can make its keys collide.
struct KeyHash {
  std::size_t operator()(std::string_view key) const;
};

}  // namespace dunnock::base
