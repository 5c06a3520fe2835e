#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "fuzz/fuzz.h"

// libFuzzer's own changes seldom leave a recipe readable. These do. One file of a program may include them.
#if defined(__has_feature)
#if __has_feature(coverage_sanitizer)

namespace dunnock::fuzz {

inline std::size_t hand_back(const std::string& text, std::uint8_t* data, std::size_t room) {
  return text.copy(reinterpret_cast<char*>(data), room);
}

/// Replaces a number, as often one of the first line as any other.
inline void change_number(std::string& text, std::minstd_rand& random) {
  constexpr std::array edges = {"0",     "1",        "2",          "16", "17",    "32",   "64",  "256", "4096",
                                "16384", "67108864", "4294967295", "-1", "1e-38", "1e38", "0.5", "NaN", "null"};
  const std::size_t reach = random() % 2 == 0 ? std::min(text.find('\n'), text.size()) : text.size();
  const std::size_t digit = text.find_first_of("0123456789", random() % (reach + 1));
  if (digit == std::string::npos) return;
  const std::size_t begin = text.find_last_not_of("0123456789.", digit) + 1;
  text.replace(begin, text.find_first_not_of("0123456789.", digit) - begin,
               random() % 2 == 0 ? std::to_string(random() % 12) : edges[random() % edges.size()]);
}

}  // namespace dunnock::fuzz

// NOLINTBEGIN(misc-definitions-in-headers, readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t room, unsigned seed) {
  std::minstd_rand random(seed);
  static const std::vector<std::string> seeds = dunnock::fuzz::seeds();
  // The corpus fills with damaged copies of the quickest seeds, which would crowd out the other architectures.
  const bool afresh = random() % 8 == 0;
  std::string text = afresh ? seeds[random() % seeds.size()] : std::string(data, data + size);
  if (!afresh && (text.starts_with("GGUF") || random() % 2 == 0)) return LLVMFuzzerMutate(data, size, room);
  dunnock::fuzz::change_number(text, random);
  return dunnock::fuzz::hand_back(text, data, room);
}

/// The sizes of one recipe with the other settings of another.
extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* first, std::size_t first_size,
                                                 const std::uint8_t* second, std::size_t second_size,
                                                 std::uint8_t* data, std::size_t room, unsigned /*seed*/) {
  std::string text(first, std::find(first, first + first_size, '\n'));
  text.append(std::find(second, second + second_size, '\n'), second + second_size);
  return dunnock::fuzz::hand_back(text, data, room);
}
// NOLINTEND(misc-definitions-in-headers, readability-identifier-naming)

#endif
#endif
