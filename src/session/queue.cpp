#include "session/queue.h"

#include <algorithm>

namespace dunnock::session {

void Queue::forward(std::span<Run> batch) { serve({.runs = batch}); }

void Queue::run_exclusively(const std::function<void()>& work) { serve({.work = &work}); }

void Queue::serve(Request request) {
  std::unique_lock lock(mutex_);
  waiting_.push_back(&request);
  arrived_.notify_one();
  finished_.wait(lock, [&] { return request.done || !has_leader_; });
  if (!request.done) lead(lock);
  if (request.error) std::rethrow_exception(request.error);
}

void Queue::lead(std::unique_lock<std::mutex>& lock) {
  has_leader_ = true;
  // Those whom the last batch served are usually back in microseconds. Without this short wait two decoding sessions
  // would take turns for ever, and never share a batch.
  arrived_.wait_until(lock, expected_by_, [&] { return waiting_.size() >= expected_; });
  const std::vector<Request*> requests = std::exchange(waiting_, {});
  lock.unlock();

  const Clock::time_point start = Clock::now();
  const auto has_runs = [](const Request* request) { return request->work == nullptr; };
  const bool merged = std::ranges::count_if(requests, has_runs) > 1 && run_together(requests);
  for (Request* request : requests) {
    if (!merged || !has_runs(request)) run_alone(*request);
  }
  const Clock::time_point end = Clock::now();

  lock.lock();
  for (Request* request : requests) request->done = true;
  expected_ = requests.size() + waiting_.size();
  expected_by_ = end + std::min<Clock::duration>((end - start) / 4, std::chrono::milliseconds(5));
  has_leader_ = false;
  finished_.notify_all();
}

/// Returns false if the batch failed. Then no sequence has grown, and running each request alone shows whose fault it
/// is.
bool Queue::run_together(std::span<Request* const> requests) noexcept {
  try {
    std::vector<Run> batch;
    for (const Request* request : requests) batch.insert(batch.end(), request->runs.begin(), request->runs.end());
    executor_->forward(batch);
    return true;
  } catch (...) {
    for (const Request* request : requests) {
      for (const Run& run : request->runs) {
        for (Query& query : run.queries) query.answer = {};
      }
    }
    return false;
  }
}

void Queue::run_alone(Request& request) noexcept {
  try {
    if (request.work != nullptr) {
      (*request.work)();
    } else {
      executor_->forward(request.runs);
    }
  } catch (...) {
    request.error = std::current_exception();
  }
}

}  // namespace dunnock::session
