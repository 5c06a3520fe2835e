#include "hub/progress.h"

#include <thread>

#include "base/fail.h"

namespace dunnock::hub {
namespace {

constexpr std::chrono::milliseconds interval(100);

}  // namespace

void Progress::start(const std::string& file, std::uint64_t total) {
  file_ = file;
  bytes_ = 0;
  total_ = total;
}

void Progress::set(std::uint64_t bytes) {
  bytes_ = bytes;
  tick();
}

void Progress::finish() {
  report(total_);
  start({}, 0);
}

void Progress::tick() {
  // A file is reported as whole once, when it has passed its checks.
  if (Clock::now() >= next_report_) report(total_ > 0 && bytes_ >= total_ ? total_ - 1 : bytes_);
}

void Progress::sleep(std::chrono::milliseconds duration) {
  for (const auto end = Clock::now() + duration; Clock::now() < end;) {
    tick();
    std::this_thread::sleep_until(std::min(end, Clock::now() + interval));
  }
}

void Progress::report(std::uint64_t bytes) {
  next_report_ = Clock::now() + interval;
  if (callback_ && !callback_({file_, bytes, total_})) fail(ErrorKind::cancelled, "the download was cancelled");
}

}  // namespace dunnock::hub
