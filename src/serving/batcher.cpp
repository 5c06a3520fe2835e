#include "serving/batcher.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "dunnock/error.h"
#include "tasks/stopwatch.h"

namespace dunnock::serving {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t time_slice = 32;  ///< In steps.
constexpr std::size_t least_tokens_worth_a_run = 16;

}  // namespace

void Batcher::add(Request& request) {
  const Lock lock(mutex_);
  request.steps_left_ = time_slice;
  request.last_ready_ = steps_;
  // A new prompt goes before the others, except those that have had no tokens for a whole slice.
  request.last_run_ = steps_ - std::min(steps_, time_slice);
  queue_.push_back(&request);
}

void Batcher::withdraw(Request& request) {
  Lock lock(mutex_);
  changed_.wait(lock, [&] { return request.state_ != Request::State::stepping; });
  request.state_ = Request::State::polling;
  request.reader_ = std::this_thread::get_id();
}

void Batcher::remove(Request& request) {
  const Lock lock(mutex_);
  queue_.remove(&request);
  if (request.holds_kv_) ++releases_;
  // Its memory may be enough for the first of those that wait for some.
  const auto next = std::ranges::find_if(queue_, [](const Request* other) { return other->evicted_; });
  if (request.holds_kv_ && next != queue_.end()) (*next)->evicted_ = false;
  changed_.notify_all();
}

std::optional<Piece> Batcher::poll(Request& request, const Poll& poll) {
  Lock lock(mutex_);
  if (request.state_ != Request::State::idle) return std::nullopt;
  if (request.error_) std::rethrow_exception(request.error_);
  request.state_ = Request::State::polling;
  request.reader_ = std::this_thread::get_id();
  request.last_ready_ = steps_;
  // In a shared step the weights are read once for all, so a guess costs about as much as another request's token.
  const bool alone = std::ranges::all_of(queue_, [&](const Request* one) { return one == &request || stalled(*one); });
  lock.unlock();

  std::optional<Piece> piece = poll(alone);
  if (request.task->done()) return piece;

  lock.lock();
  request.decoding_ = !request.task->prefilling();
  request.state_ = piece ? Request::State::idle : Request::State::ready;
  changed_.notify_all();
  return piece;
}

bool Batcher::step() {
  Lock lock(mutex_);
  changed_.wait(lock, [&] { return !stepping_; });
  return step(lock) != Outcome::nothing;
}

void Batcher::step_for(Request& request) {
  Lock lock(mutex_);
  // The limit lets the reader see in time that it has been cancelled.
  changed_.wait_for(lock, 20ms, [&] { return !stepping_ || request.state_ == Request::State::idle; });
  if (stepping_ || request.state_ != Request::State::ready) return;
  if (step(lock) == Outcome::ran) return;
  // The memory is with a reader on another thread, which gets some time to come back before it counts as stalled.
  lock.unlock();
  std::this_thread::sleep_for(1ms);
}

Batcher::Outcome Batcher::step(Lock& lock) {
  stepping_ = true;
  wait_for_other_threads(lock);
  const Clock::time_point start = Clock::now();
  const auto is_ready = [](const Request* request) { return request->state_ == Request::State::ready; };
  Outcome outcome = Outcome::nothing;
  std::exception_ptr error;
  try {
    if (std::ranges::any_of(queue_, is_ready)) outcome = run(choose(), lock);
  } catch (...) {
    error = std::current_exception();
  }
  for (Request* request : queue_) {
    if (request->state_ == Request::State::stepping) request->state_ = Request::State::ready;
  }
  const Clock::time_point end = Clock::now();
  readers_due_ = end + std::min<Clock::duration>((end - start) / 4, 5ms);
  stepping_ = false;
  changed_.notify_all();
  if (error) std::rethrow_exception(error);
  return outcome;
}

/// Readers on other threads are usually back in microseconds. If nobody waited for them, two of them would take turns
/// for ever and never share a batch. A loop that reads all streams itself never waits here.
void Batcher::wait_for_other_threads(Lock& lock) {
  const auto is_due = [&](const Request* request) {
    return request->last_run_ == steps_ && request->reader_ != std::this_thread::get_id() &&
           request->state_ != Request::State::ready;
  };
  changed_.wait_until(lock, readers_due_, [&] { return std::ranges::none_of(queue_, is_due); });
}

/// The first requests that are ready. One that was evicted waits until nobody before it wants to run.
Batcher::Requests Batcher::choose() {
  ++steps_;
  Requests chosen;
  bool first = true;
  for (Request* request : queue_) {
    if (request->state_ == Request::State::ready) {
      request->last_ready_ = steps_;
      if (first) request->evicted_ = false;
      if (!request->evicted_ && chosen.size() < options_.parallel) chosen.push_back(request);
    }
    first = first && stalled(*request);
  }
  for (Request* request : chosen) request->state_ = Request::State::stepping;
  // Those that have waited longest get their prompt tokens first.
  std::ranges::stable_sort(chosen, {}, &Request::last_run_);
  return chosen;
}

Batcher::Outcome Batcher::run(Requests chosen, Lock& lock) {
  const bool anyone_decodes =
      std::ranges::any_of(queue_, [&](const Request* request) { return request->decoding_ && !stalled(*request); });
  const std::size_t budget = std::min(runtime_.chunk, anyone_decodes ? options_.shared_chunk : SIZE_MAX);

  while (!chosen.empty()) {
    const std::size_t releases = releases_;
    std::exception_ptr error;
    bool out_of_memory = false;
    try {
      forward(chosen, budget, lock);
      return Outcome::ran;
    } catch (const Error& thrown) {
      error = std::current_exception();
      out_of_memory = thrown.kind() == ErrorKind::out_of_memory;
    } catch (...) {
      error = std::current_exception();
    }
    if (!lock.owns_lock()) lock.lock();
    if (out_of_memory) {
      if (releases_ != releases || cache_.drop_oldest() || economize(chosen)) continue;
      if (Request* loser = victim(chosen)) {
        // Its KV is in its reader's hands, which will be done with it soon.
        if (loser->state_ == Request::State::polling) return Outcome::put_off;
        evict(*loser);
        std::erase(chosen, loser);
        continue;
      }
    }
    if (chosen.size() == 1) {
      if (economize(chosen)) continue;  // A mere guess must not fail a request.
      chosen.front()->error_ = error;
      chosen.front()->state_ = Request::State::idle;
    } else {
      // No sequence has grown, and running each request alone shows whose fault it is.
      for (Request* request : chosen) {
        if (!request->evicted_) run({request}, lock);
      }
    }
    return Outcome::ran;
  }
  return Outcome::put_off;
}

/// Shares the budget among those that prefill, and runs the batch with the lock released.
void Batcher::forward(const Requests& chosen, std::size_t budget, Lock& lock) {
  lock.unlock();
  const auto prefills = [](const Request* request) { return request->task->prefilling(); };
  auto sharers = static_cast<std::size_t>(std::ranges::count_if(chosen, prefills));
  std::vector<Run> batch;
  std::vector<std::pair<Request*, std::size_t>> planned;
  Request* encoding = nullptr;
  for (Request* request : chosen) {
    std::size_t share = 0;
    if (prefills(request)) {
      share = std::min(budget, std::max(budget / sharers--, least_tokens_worth_a_run));
      if (share == 0) continue;
    }
    if (request->on_admission_) std::exchange(request->on_admission_, {})();
    request->holds_kv_ = true;
    // A tile takes about as long as a chunk, so it spends what is left of the budget.
    if (share > 0 && request->task->encode()) {
      encoding = request;
      budget = 0;
      continue;
    }
    planned.emplace_back(request, request->task->plan(share, batch));
    budget -= planned.back().second;
  }
  const tasks::Stopwatch watch;
  if (!batch.empty()) runtime_.executor->forward(batch);
  const double seconds = watch.seconds();

  lock.lock();
  for (const Run& run : batch) totals_.computed_tokens += run.tokens.size();
  if (encoding != nullptr) charge(*encoding, 0);
  for (const auto& [request, tokens] : planned) {
    try {
      request->task->computed(seconds);
    } catch (...) {
      request->error_ = std::current_exception();
    }
    charge(*request, tokens);
  }
}

void Batcher::charge(Request& request, std::size_t tokens) {
  request.state_ = Request::State::idle;
  request.last_run_ = steps_;
  if (request.lost_tokens_ > 0 && tokens > 0) {
    request.lost_tokens_ -= std::min(request.lost_tokens_, tokens);
    return;
  }
  request.lost_tokens_ = 0;
  if (--request.steps_left_ > 0) return;
  request.steps_left_ = time_slice;
  move_to_back(request);
}

bool Batcher::economize(const Requests& chosen) {
  return std::ranges::any_of(chosen, [](Request* request) { return request->task->economize(); });
}

/// Who gives up memory: one whose reader has stalled, or else the last in the queue. Null if only one wants any.
Batcher::Request* Batcher::victim(const Requests& chosen) const {
  Requests holders;
  for (Request* request : queue_) {
    // A request whose sampler made the chosen one cannot let go before that has ended.
    const bool is_caller =
        request->state_ == Request::State::polling && chosen.size() == 1 && request->reader_ == chosen.front()->reader_;
    if (!is_caller && (request->holds_kv_ || std::ranges::count(chosen, request) > 0)) holders.push_back(request);
  }
  if (holders.size() < 2) return nullptr;
  for (Request* request : holders | std::views::reverse) {
    if (stalled(*request) && request->state_ == Request::State::idle) return request;
  }
  // One that is stuck in its caller's code is waited for only if nobody else has anything to give.
  const auto is_stuck = [&](const Request* one) { return stalled(*one) && one->state_ == Request::State::polling; };
  const auto others = std::ranges::stable_partition(holders, is_stuck);
  return others.size() < 2 ? holders.front() : holders.back();
}

void Batcher::evict(Request& request) {
  const std::size_t tokens = request.task->evict();
  request.holds_kv_ = false;
  request.decoding_ = false;
  if (tokens == 0) return;  // It has nothing to lose by trying again at each step.
  ++totals_.restarts;
  request.evicted_ = true;
  request.lost_tokens_ += tokens;
  // A longer slice repays the work of computing the tokens again.
  request.steps_left_ = time_slice + request.lost_tokens_ / 4;
  if (stalled(request)) move_to_back(request);
}

void Batcher::move_to_back(Request& request) {
  queue_.splice(queue_.end(), queue_, std::ranges::find(queue_, &request));
}

/// Whether its reader has not asked for a step in a whole time slice.
bool Batcher::stalled(const Request& request) const { return steps_ - request.last_ready_ >= time_slice; }

SchedulerStats Batcher::stats() const {
  const Lock lock(mutex_);
  SchedulerStats stats = totals_;
  const auto resident = std::ranges::count_if(queue_, [](const Request* request) { return !request->evicted_; });
  stats.running = std::min(static_cast<std::size_t>(resident), options_.parallel);
  stats.waiting = queue_.size() - stats.running;
  return stats;
}

}  // namespace dunnock::serving
