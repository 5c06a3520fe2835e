#include "base/checksum.h"

#include <xxhash.h>

#include <new>
#include <random>

namespace dunnock::base {

Hash64::Hash64() : state_(XXH64_createState()) {
  if (state_ == nullptr) throw std::bad_alloc();
  XXH64_reset(state_, 0);
}

Hash64::~Hash64() { XXH64_freeState(state_); }

void Hash64::update(std::string_view bytes) { XXH64_update(state_, bytes.data(), bytes.size()); }
std::uint64_t Hash64::digest() const { return XXH64_digest(state_); }

std::uint64_t hash64(std::string_view bytes, std::uint64_t seed) { return XXH64(bytes.data(), bytes.size(), seed); }

std::size_t KeyHash::operator()(std::string_view key) const {
  static const std::uint64_t seed = std::random_device()();
  return hash64(key, seed);
}

}  // namespace dunnock::base
