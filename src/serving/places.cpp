#include "serving/places.h"

#include <algorithm>
#include <chrono>

#include "base/fail.h"

namespace dunnock::serving {
namespace {

constexpr std::chrono::milliseconds time_between_cancel_checks{20};

}  // namespace

template <class Ready>
void Places::wait_in(std::set<Ticket>& line, Ticket ticket, std::unique_lock<std::mutex>& lock,
                     const tasks::Cancelled& cancelled, const Ready& ready) {
  const auto step_out = [&] {
    line.erase(ticket);
    changed_.notify_all();
  };
  line.insert(ticket);
  changed_.notify_all();
  try {
    while (!changed_.wait_for(lock, time_between_cancel_checks, ready)) {
      lock.unlock();  // The check is the caller's own code.
      if (cancelled()) fail(ErrorKind::cancelled, "the request was cancelled while it waited");
      lock.lock();
    }
  } catch (...) {
    if (!lock.owns_lock()) lock.lock();
    step_out();
    throw;
  }
  step_out();
}

void Places::enter(Ticket ticket, const tasks::Cancelled& cancelled) {
  std::unique_lock lock(mutex_);
  wait_in(waiting_, ticket, lock, cancelled,
          [&] { return *waiting_.begin() == ticket && running_.size() < open_ && starved_.empty(); });
  running_.insert(ticket);
}

void Places::leave(Ticket ticket, bool giving_way) {
  const std::lock_guard lock(mutex_);
  running_.erase(ticket);
  ++departures_;
  restarts_ += giving_way ? 1 : 0;
  open_ = giving_way ? std::max<std::size_t>(running_.size(), 1) : std::min(open_ + 1, most_);
  changed_.notify_all();
}

std::size_t Places::departures() const {
  const std::lock_guard lock(mutex_);
  return departures_;
}

Places::Remedy Places::wait_for_memory(Ticket ticket, std::size_t departures, const tasks::Cancelled& cancelled) {
  std::unique_lock lock(mutex_);
  wait_in(starved_, ticket, lock, cancelled, [&] {
    return departures_ != departures || (starved_.size() == running_.size() && *running_.rbegin() == ticket);
  });
  if (departures_ != departures) return Remedy::retry;
  return running_.size() > 1 ? Remedy::give_way : Remedy::none;
}

SchedulerStats Places::stats() const {
  const std::lock_guard lock(mutex_);
  return {.running = running_.size(), .waiting = waiting_.size(), .restarts = restarts_};
}

}  // namespace dunnock::serving
