#pragma once

#include "base/stopwatch.h"

namespace dunnock::tasks {

using base::Stopwatch;

/// Adds the seconds of its own life to a total.
class Timed {
 public:
  explicit Timed(double& total) : total_(total) {}
  Timed(const Timed&) = delete;
  Timed& operator=(const Timed&) = delete;
  ~Timed() { total_ += watch_.seconds(); }

 private:
  double& total_;
  Stopwatch watch_;
};

}  // namespace dunnock::tasks
