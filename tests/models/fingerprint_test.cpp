#include "session/fingerprint.h"

#include <gtest/gtest.h>

#include <string>

namespace dunnock::session {
namespace {

Fingerprint loaded() {
  return {.stored = 0xABC, .format = 1, .norms = 2, .signs = std::string(Fingerprint::sign_count, '+')};
}

Kinship kinship_of(const Fingerprint& saved) { return kinship(saved.text(), loaded().text(), false); }

TEST(Kinship, OtherBytesInTheSameFormatAreAnotherModel) {
  Fingerprint saved = loaded();
  EXPECT_EQ(kinship_of(saved), Kinship::same_weights);
  saved.stored = 1;
  EXPECT_EQ(kinship_of(saved), Kinship::none);
  saved.format = 9;
  EXPECT_EQ(kinship_of(saved), Kinship::same_model);
  saved.signs.replace(0, 16, 16, '-');
  EXPECT_EQ(kinship_of(saved), Kinship::same_model);
  saved.signs[16] = '-';
  EXPECT_EQ(kinship_of(saved), Kinship::none);
}

TEST(Kinship, TheFirstHashAloneNeedsTheSameWeightsOrTheSameFiles) {
  EXPECT_EQ(kinship("0000000000000abc", loaded().text(), false), Kinship::same_weights);
  EXPECT_EQ(kinship("0000000000000abd", loaded().text(), true), Kinship::same_model);
  EXPECT_EQ(kinship("0000000000000abd", loaded().text(), false), Kinship::none);
}

TEST(Kinship, ACallersOwnFingerprintMustBeEqual) {
  EXPECT_EQ(kinship("wren", "wren", false), Kinship::same_weights);
  EXPECT_EQ(kinship("wren", "wren 2", true), Kinship::none);
  const std::string as_long(loaded().text().size(), 'x');
  EXPECT_FALSE(Fingerprint::parse(as_long));
}

}  // namespace
}  // namespace dunnock::session
