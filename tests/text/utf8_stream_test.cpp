#include <gtest/gtest.h>

#include <random>

#include "base/utf8.h"
#include "text/utf8_stream.h"

namespace dunnock::text {
namespace {

TEST(Utf8Stream, AnUnfinishedCharacterWaits) {
  Utf8Stream stream;
  std::string text;
  stream.push("a\xE8\xAA", text);
  EXPECT_EQ(text, "a");
  EXPECT_TRUE(stream.waiting());
  stream.push("\x9E", text);
  EXPECT_EQ(text, "a語");
  EXPECT_FALSE(stream.waiting());
}

TEST(Utf8Stream, ACutCharacterIsOneReplacement) {
  Utf8Stream stream;
  std::string text;
  stream.push("\xF0\x9F", text);
  stream.finish(text);
  stream.finish(text);
  EXPECT_EQ(text, "�");
}

TEST(Utf8Stream, ImpossibleBytesAreReplacedAtOnceByMaximalSubparts) {
  // As Python's bytes.decode(errors="replace") has them.
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"\x80", "�"},           {"\xC0\xAF", "��"},
      {"\xE0\x80", "��"},      {"\xED\xA0\x80", "���"},
      {"\xF4\x90", "��"},      {"\xF0\x9F\x98x", "�x"},
      {"\xF5\xFF", "��"},      {"\xE1\x80\xE2\xF0\x91\x92\xF1\xBFx", "����x"},
      {"\xF0\x8F\xBF", "���"}, {"\xC3\xC3\xA9", "�é"},
  };
  for (const auto& [bytes, expected] : cases) {
    Utf8Stream stream;
    std::string text;
    stream.push(bytes, text);
    EXPECT_EQ(text, expected);
  }
}

TEST(Utf8Stream, TheTextIsTheSameHoweverTheBytesAreCut) {
  constexpr std::string_view alphabet = "a\x7F\x80\x8F\x90\x9F\xA0\xBF\xC1\xC2\xDF\xE0\xE1\xED\xEF\xF0\xF1\xF4\xF5";
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    Utf8Stream stream;
    std::string bytes;
    std::string text;
    for (int piece = 0; piece < 5; ++piece) {
      const std::size_t start = bytes.size();
      for (auto count = random() % 4; count > 0; --count) bytes += alphabet[random() % alphabet.size()];
      stream.push(std::string_view(bytes).substr(start), text);
      ASSERT_TRUE(base::is_valid_utf8(text));
    }
    stream.finish(text);
    ASSERT_EQ(text, base::repair_utf8(bytes));
  }
}

}  // namespace
}  // namespace dunnock::text
