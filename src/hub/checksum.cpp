#include "hub/checksum.h"

#include <fcntl.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "base/checksum.h"
#include "base/fail.h"
#include "base/file.h"
#include "base/text_file.h"

namespace dunnock::hub {
namespace {

using Sha1State = std::array<std::uint32_t, 5>;

void add_block(Sha1State& state, const char* block) {
  std::array<std::uint32_t, 80> words = {};
  for (std::size_t i = 0; i < 64; ++i) words[i / 4] = words[i / 4] << 8 | static_cast<std::uint8_t>(block[i]);
  for (std::size_t i = 16; i < 80; ++i) {
    words[i] = std::rotl(words[i - 3] ^ words[i - 8] ^ words[i - 14] ^ words[i - 16], 1);
  }
  Sha1State next = state;
  for (std::size_t i = 0; i < 80; ++i) {
    const auto [a, b, c, d, e] = next;
    const std::array<std::uint32_t, 4> mixed = {((b & c) | (~b & d)) + 0x5A827999U, (b ^ c ^ d) + 0x6ED9EBA1U,
                                                ((b & c) | (b & d) | (c & d)) + 0x8F1BBCDCU, (b ^ c ^ d) + 0xCA62C1D6U};
    next = {std::rotl(a, 5) + mixed[i / 20] + e + words[i], a, std::rotl(b, 30), c, d};
  }
  for (std::size_t i = 0; i < state.size(); ++i) state[i] += next[i];
}

std::string sha1(std::string message) {
  const std::uint64_t bits = message.size() * 8;
  message += '\x80';
  while (message.size() % 64 != 56) message += '\0';
  for (int shift = 56; shift >= 0; shift -= 8) message += static_cast<char>(bits >> shift);
  Sha1State state = {0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0};
  for (std::size_t at = 0; at < message.size(); at += 64) add_block(state, message.data() + at);
  std::string hex;
  for (const std::uint32_t word : state) hex += fmt::format("{:08x}", word);
  return hex;
}

}  // namespace

std::string sha256_of(const std::filesystem::path& file, Progress& progress) {
  const base::File in(file, O_RDONLY);
  base::Sha256 hash;
  std::string buffer(1 << 20, '\0');
  while (const std::size_t length = in.read(buffer)) {
    hash.update({buffer.data(), length});
    progress.tick();
  }
  return hash.hex();
}

std::string git_id_of(const std::filesystem::path& file) {
  const std::string content = base::read_file(file);
  return sha1(fmt::format("blob {}", content.size()) + '\0' + content);
}

}  // namespace dunnock::hub
