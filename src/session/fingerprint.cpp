#include "session/fingerprint.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/fail.h"

namespace dunnock::session {
namespace {

constexpr std::size_t hash_digits = 16;

}  // namespace

std::string Fingerprint::text() const {
  return fmt::format("{:016x} {:016x} {:016x} {}", stored, format, norms, signs);
}

std::optional<Fingerprint> Fingerprint::parse(std::string_view text) {
  if (text.size() != 3 * (hash_digits + 1) + sign_count) return {};
  Fingerprint result = {.signs = std::string(text.substr(text.size() - sign_count))};
  const char* at = text.data();
  for (std::uint64_t* hash : {&result.stored, &result.format, &result.norms}) {
    std::from_chars(at, at + hash_digits, *hash, 16);
    at += hash_digits + 1;
  }
  if (result.text() != text) return {};
  return result;
}

bool Fingerprint::is_other_format_of(const Fingerprint& other) const {
  if (format == other.format || norms != other.norms) return false;
  std::array<std::size_t, sign_groups> opposite = {};
  for (std::size_t i = 0; i < sign_count; ++i) {
    if (signs[i] != '0' && other.signs[i] != '0' && signs[i] != other.signs[i]) ++opposite[i / signs_per_group];
  }
  // Unrelated weights are opposite in about one place of five.
  return std::ranges::max(opposite) <= signs_per_group / 16;
}

Kinship kinship(std::string_view saved, std::string_view loaded, bool same_files) {
  if (saved == loaded) return Kinship::same_weights;
  const auto own = Fingerprint::parse(loaded);
  if (!own) return Kinship::none;
  if (const auto other = Fingerprint::parse(saved)) {
    return own->is_other_format_of(*other) ? Kinship::same_model : Kinship::none;
  }
  // A session may hold the first hash alone. That covers the settings, which its writer may have read differently.
  if (saved == loaded.substr(0, hash_digits)) return Kinship::same_weights;
  return same_files ? Kinship::same_model : Kinship::none;
}

}  // namespace dunnock::session
