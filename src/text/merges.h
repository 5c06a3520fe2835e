#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/vocabulary.h"

namespace dunnock::text {

/// Which neighbours join, and which first. A merge is kept under the token that it makes, with the place of its seam,
/// so loading it takes one look-up, and a list of merges and SentencePiece's scores are the same table.
class Merges {
 public:
  Merges() = default;
  /// A list that is still empty, with room for `count` merges.
  Merges(const Vocabulary& vocabulary, std::size_t count);
  /// Any two neighbours that spell a token join, the highest score first.
  explicit Merges(std::span<const float> scores);

  /// Appends to the list. False if the vocabulary lacks the result.
  bool add(const Vocabulary& vocabulary, std::string_view left, std::string_view right);

  /// How soon `token` is made from its first `seam` bytes and the rest, if at all. Lower is sooner.
  std::optional<std::uint32_t> rank(Token token, std::size_t seam) const;

  /// The list as GGUF spells it: "left right".
  std::vector<std::string> spelled(const Vocabulary& vocabulary) const;
  /// For each token, a score that orders it as its first merge does.
  std::vector<float> scores() const;

 private:
  static constexpr std::uint32_t none = UINT32_MAX;

  struct Merge {
    std::uint32_t earlier;  ///< Another merge with the same result.
    std::uint32_t seam;
  };

  /// For each token: by scores its rank, else its latest entry in `list_`, whose index is its rank.
  std::vector<std::uint32_t> of_token_;
  std::vector<Merge> list_;
  bool by_scores_ = false;
  std::string joined_;
};

}  // namespace dunnock::text
