#pragma once

// The newer calls bring all of OpenSSL into a library that links it statically. They also keep state for each thread,
// which is lost if the thread outlives OpenSSL's handler at exit.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace dunnock::base {

/// The caller links libcrypto.
inline std::array<std::uint8_t, SHA256_DIGEST_LENGTH> sha256(std::string_view bytes) {
  std::array<std::uint8_t, SHA256_DIGEST_LENGTH> digest = {};
  SHA256_CTX state;
  SHA256_Init(&state);
  SHA256_Update(&state, bytes.data(), bytes.size());
  SHA256_Final(digest.data(), &state);
  return digest;
}

}  // namespace dunnock::base
