#pragma once

// What the benchmark programs share.

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <string>
#include <vector>

#include "base/stopwatch.h"

namespace dunnock {

template <class Work>
double seconds_of(const Work& work) {
  const base::Stopwatch watch;
  work();
  return watch.seconds();
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// Calls `run` with the arguments after the program's name, and returns the exit status.
inline int run_benchmark(void (*run)(const std::vector<std::string>&), int count, char** arguments) {
  try {
    run({arguments + 1, arguments + count});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}

}  // namespace dunnock
