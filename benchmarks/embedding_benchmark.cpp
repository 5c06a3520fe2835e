// Embeds the lines of a file, and prints the tokens and the seconds of the fastest round. embedding_speed.py runs it.
//
//   embedding_benchmark MODEL stored|q8_0 THREADS ROUNDS LINES.txt
//
// Uses: dunnock_loading

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <fstream>
#include <limits>
#include <numeric>
#include <string>
#include <vector>

#include "dunnock/model.h"

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() != 5) {
    std::fputs("usage: embedding_benchmark MODEL stored|q8_0 THREADS ROUNDS LINES.txt\n", stderr);
    return 2;
  }
  const auto quantize = arguments[1] == "q8_0" ? dunnock::Quantize::q8_0 : dunnock::Quantize::none;
  const auto model = dunnock::Model::load(arguments[0], {.threads = std::stoul(arguments[2]), .quantize = quantize});
  std::vector<std::string> texts;
  std::ifstream file(arguments[4]);
  for (std::string line; std::getline(file, line);) texts.push_back(line);

  std::size_t tokens = 0;
  double best = std::numeric_limits<double>::infinity();
  for (int round = std::stoi(arguments[3]); round > 0; --round) {
    const auto start = std::chrono::steady_clock::now();
    const std::vector<std::size_t> counts = model.embed(texts).token_counts;
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    tokens = std::accumulate(counts.begin(), counts.end(), std::size_t{0});
  }
  fmt::print("{} {}\n", tokens, best);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
