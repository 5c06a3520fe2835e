#include "base/checksum.h"

#include <fmt/core.h>

#include <bit>
#include <cstring>

namespace dunnock::base {
namespace {

static_assert(std::endian::native == std::endian::little, "model files are read in place, and are little-endian");

/// The fractions of the cube roots of the first 64 primes (FIPS 180-4).
constexpr std::array<std::uint32_t, 64> round_constants = {
    0x428A2F98, 0x71374491, 0xB5C0FBCF, 0xE9B5DBA5, 0x3956C25B, 0x59F111F1, 0x923F82A4, 0xAB1C5ED5,
    0xD807AA98, 0x12835B01, 0x243185BE, 0x550C7DC3, 0x72BE5D74, 0x80DEB1FE, 0x9BDC06A7, 0xC19BF174,
    0xE49B69C1, 0xEFBE4786, 0x0FC19DC6, 0x240CA1CC, 0x2DE92C6F, 0x4A7484AA, 0x5CB0A9DC, 0x76F988DA,
    0x983E5152, 0xA831C66D, 0xB00327C8, 0xBF597FC7, 0xC6E00BF3, 0xD5A79147, 0x06CA6351, 0x14292967,
    0x27B70A85, 0x2E1B2138, 0x4D2C6DFC, 0x53380D13, 0x650A7354, 0x766A0ABB, 0x81C2C92E, 0x92722C85,
    0xA2BFE8A1, 0xA81A664B, 0xC24B8B70, 0xC76C51A3, 0xD192E819, 0xD6990624, 0xF40E3585, 0x106AA070,
    0x19A4C116, 0x1E376C08, 0x2748774C, 0x34B0BCB5, 0x391C0CB3, 0x4ED8AA4A, 0x5B9CCA4F, 0x682E6FF3,
    0x748F82EE, 0x78A5636F, 0x84C87814, 0x8CC70208, 0x90BEFFFA, 0xA4506CEB, 0xBEF9A3F7, 0xC67178F2};

constexpr std::uint64_t prime1 = 0x9E3779B185EBCA87;
constexpr std::uint64_t prime2 = 0xC2B2AE3D27D4EB4F;
constexpr std::uint64_t prime3 = 0x165667B19E3779F9;
constexpr std::uint64_t prime4 = 0x85EBCA77C2B2AE63;
constexpr std::uint64_t prime5 = 0x27D4EB2F165667C5;

template <class Word>
Word load(const char* bytes) {
  Word word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

/// Hands whole blocks to `consume` and keeps the rest in `pending`. `size` counts all bytes so far.
template <std::size_t block, class Consume>
void feed(std::string_view bytes, std::array<char, block>& pending, std::uint64_t& size, const Consume& consume) {
  const std::size_t held = size % block;
  size += bytes.size();
  if (held != 0) {
    const std::size_t taken = bytes.copy(pending.data() + held, block - held);
    if (held + taken < block) return;
    consume(pending.data());
    bytes.remove_prefix(taken);
  }
  for (; bytes.size() >= block; bytes.remove_prefix(block)) consume(bytes.data());
  bytes.copy(pending.data(), block);
}

std::uint64_t mix(std::uint64_t lane, std::uint64_t word) { return std::rotl(lane + word * prime2, 31) * prime1; }

}  // namespace

void Sha256::update(std::string_view bytes) {
  feed(bytes, pending_, size_, [this](const char* block) { compress(block); });
}

void Sha256::compress(const char* block) {
  std::array<std::uint32_t, 16> schedule = {};
  auto [a, b, c, d, e, f, g, h] = state_;
#pragma GCC unroll 64
  for (std::size_t i = 0; i < 64; ++i) {
    std::uint32_t& word = schedule[i % 16];
    if (i < 16) {
      word = __builtin_bswap32(load<std::uint32_t>(block + 4 * i));
    } else {
      const std::uint32_t early = schedule[(i - 15) % 16];
      const std::uint32_t late = schedule[(i - 2) % 16];
      word += schedule[(i - 7) % 16] + (std::rotr(early, 7) ^ std::rotr(early, 18) ^ (early >> 3)) +
              (std::rotr(late, 17) ^ std::rotr(late, 19) ^ (late >> 10));
    }
    const std::uint32_t first =
        h + round_constants[i] + word + (g ^ (e & (f ^ g))) + (std::rotr(e, 6) ^ std::rotr(e, 11) ^ std::rotr(e, 25));
    const std::uint32_t second = (std::rotr(a, 2) ^ std::rotr(a, 13) ^ std::rotr(a, 22)) + (b ^ ((a ^ b) & (b ^ c)));
    h = g;
    g = f;
    f = e;
    e = d + first;
    d = c;
    c = b;
    b = a;
    a = first + second;
  }
  const std::array result = {a, b, c, d, e, f, g, h};
  for (std::size_t i = 0; i < result.size(); ++i) state_[i] += result[i];
}

std::string Sha256::hex() const {
  std::string padding = "\x80";
  padding.append((119 - size_ % 64) % 64, '\0');
  for (int shift = 56; shift >= 0; shift -= 8) padding += static_cast<char>((size_ * 8) >> shift);
  Sha256 finished = *this;
  finished.update(padding);
  std::string digits;
  for (const std::uint32_t word : finished.state_) digits += fmt::format("{:08x}", word);
  return digits;
}

Hash64::Hash64(std::uint64_t seed) : lanes_{seed + prime1 + prime2, seed + prime2, seed, seed - prime1} {}

void Hash64::update(std::string_view bytes) {
  auto lanes = lanes_;  // A copy can stay in registers.
  feed(bytes, pending_, size_, [&lanes](const char* block) {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < 4; ++i) lanes[i] = mix(lanes[i], load<std::uint64_t>(block + 8 * i));
  });
  lanes_ = lanes;
}

std::uint64_t Hash64::digest() const {
  std::uint64_t hash = lanes_[2] + prime5;  // Until the first block, this lane holds the seed.
  if (size_ >= pending_.size()) {
    hash = std::rotl(lanes_[0], 1) + std::rotl(lanes_[1], 7) + std::rotl(lanes_[2], 12) + std::rotl(lanes_[3], 18);
    for (const std::uint64_t lane : lanes_) hash = (hash ^ mix(0, lane)) * prime1 + prime4;
  }
  hash += size_;

  std::string_view rest(pending_.data(), size_ % pending_.size());
  for (; rest.size() >= 8; rest.remove_prefix(8)) {
    hash = std::rotl(hash ^ mix(0, load<std::uint64_t>(rest.data())), 27) * prime1 + prime4;
  }
  if (rest.size() >= 4) {
    hash = std::rotl(hash ^ (load<std::uint32_t>(rest.data()) * prime1), 23) * prime2 + prime3;
    rest.remove_prefix(4);
  }
  for (const char byte : rest) hash = std::rotl(hash ^ (static_cast<unsigned char>(byte) * prime5), 11) * prime1;

  hash = (hash ^ (hash >> 33)) * prime2;
  hash = (hash ^ (hash >> 29)) * prime3;
  return hash ^ (hash >> 32);
}

std::uint64_t hash64(std::string_view bytes, std::uint64_t seed) {
  Hash64 hash(seed);
  hash.update(bytes);
  return hash.digest();
}

}  // namespace dunnock::base
