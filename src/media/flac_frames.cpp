// The layout is that of RFC 9639, sections 8.1 and 9.1.

#include "media/flac_frames.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>

namespace dunnock::media {
namespace {

struct FlacFrame {
  std::size_t constants = 0;  ///< The fields that all frames of a stream share.
  bool counts_samples = false;
  std::uint64_t number = 0;  ///< Of the frame, or of its first sample.
  std::size_t samples = 0;

  bool follows(const FlacFrame& last) const {
    return constants == last.constants && number == last.number + (counts_samples ? last.samples : 1);
  }
};

std::size_t big_endian(std::string_view bytes) {
  std::size_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<unsigned char>(byte);
  return value;
}

std::uint8_t crc8(std::string_view bytes) {
  unsigned crc = 0;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc & 0x80) != 0 ? (crc << 1) ^ 0x107 : crc << 1;
  }
  return static_cast<std::uint8_t>(crc);
}

std::string_view after_flac_metadata(std::string_view bytes) {
  std::string_view rest = bytes.substr(4);
  for (bool last = false; !last && rest.size() >= 4;) {
    last = (rest[0] & 0x80) != 0;
    rest.remove_prefix(std::min(rest.size(), 4 + big_endian(rest.substr(1, 3))));
  }
  return rest;
}

/// Nothing unless `bytes` start with a header whose checksum is right.
std::optional<FlacFrame> read_flac_frame(std::string_view bytes) {
  const std::size_t fields = big_endian(bytes.substr(0, 4));
  if (bytes.size() < 5 || fields >> 17 != 0x7FFC) return {};
  const std::size_t size_code = fields >> 12 & 0xF;
  const std::size_t rate_code = fields >> 8 & 0xF;
  const auto lead = static_cast<unsigned char>(bytes[4]);
  const auto ones = static_cast<std::size_t>(std::countl_one(lead));  // The number is written as in UTF-8.
  const std::size_t number_bytes = std::max<std::size_t>(ones, 1);
  const std::size_t size_bytes = size_code == 6 || size_code == 7 ? size_code - 5 : 0;
  const std::size_t rate_bytes = rate_code < 12 ? 0 : std::min<std::size_t>(rate_code - 11, 2);
  const std::size_t length = 4 + number_bytes + size_bytes + rate_bytes + 1;
  if (size_code == 0 || length > bytes.size() || crc8(bytes.substr(0, length)) != 0) return {};

  FlacFrame frame = {fields & 0x1'0F0F, (fields & 0x1'0000) != 0, lead & (0x7FU >> ones)};
  for (const char byte : bytes.substr(5, number_bytes - 1)) {
    frame.number = frame.number << 6 | static_cast<std::uint64_t>(byte & 0x3F);
  }
  if (size_bytes > 0) {
    frame.samples = big_endian(bytes.substr(4 + number_bytes, size_bytes)) + 1;
  } else if (size_code < 6) {
    frame.samples = size_code == 1 ? 192 : std::size_t{144} << size_code;
  } else {
    frame.samples = std::size_t{1} << size_code;
  }
  return frame;
}

}  // namespace

std::size_t count_flac_samples(std::string_view bytes) {
  const std::string_view frames = after_flac_metadata(bytes);
  std::size_t samples = 0;
  std::optional<FlacFrame> last;
  // A frame states no size, and its samples may look like a header, but hardly like the next one.
  for (auto at = frames.find('\xFF'); at != std::string_view::npos; at = frames.find('\xFF', at + 1)) {
    const std::optional<FlacFrame> frame = read_flac_frame(frames.substr(at));
    if (!frame || (last && !frame->follows(*last))) continue;
    samples += frame->samples;
    last = frame;
  }
  return samples;
}

}  // namespace dunnock::media
