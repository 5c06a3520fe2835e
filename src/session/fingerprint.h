#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace dunnock::session {

/// What tells a model from others, also in another weight format. Its text is the `ModelParts::fingerprint` of a
/// model that was loaded from files.
struct Fingerprint {
  static constexpr std::size_t sign_groups = 4;
  static constexpr std::size_t signs_per_group = 256;
  static constexpr std::size_t sign_count = sign_groups * signs_per_group;

  std::uint64_t stored = 0;  ///< A hash of the settings, and of samples of the weights as they are stored.
  std::uint64_t format = 0;  ///< A hash of the types of the weights.
  std::uint64_t norms = 0;   ///< A hash of the shape and of the norms' weights, which no format rounds.
  /// A group of samples for each of some kinds of matrix: "+" or "-" for a weight that is too large for rounding to
  /// change its sign, and "0" for any other.
  std::string signs = {};

  std::string text() const;
  static std::optional<Fingerprint> parse(std::string_view text);

  /// Whether the two are of one model in different weight formats.
  bool is_other_format_of(const Fingerprint& other) const;
};

enum class Kinship : std::uint8_t { same_weights, same_model, none };

/// How the model of a saved session stands to the loaded one, by their fingerprints, which may be any text.
/// `same_files` says that both were read from the same files.
Kinship kinship(std::string_view saved, std::string_view loaded, bool same_files);

}  // namespace dunnock::session
