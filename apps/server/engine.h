#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "dunnock/scheduler.h"
#include "exchange.h"

namespace dunnock::server {

/// The streams that make one answer. It lasts until that answer ends or its client leaves.
class Task {
 public:
  explicit Task(Exchange& answer) : exchange(answer.shared_from_this()) {}
  virtual ~Task() { exchange->watch({}); }

  /// Sends what the streams have, while the client has room. Returns true if it has submitted a new stream, and so
  /// wants another poll even if the scheduler has nothing to run. An exception becomes the answer.
  virtual bool poll() = 0;

  const std::shared_ptr<Exchange> exchange;
};

/// The one thread that runs a model. It polls its tasks and steps the scheduler in turn, and sleeps when neither can go
/// on. A stream that is not polled is left out of the steps, so a slow reader holds up nobody.
class Engine {
 public:
  explicit Engine(Scheduler& scheduler) : scheduler_(scheduler), thread_([this] { run(); }) {}
  ~Engine();

  /// Safe from any thread.
  void add(std::unique_ptr<Task> task);

 private:
  using Tasks = std::list<std::unique_ptr<Task>>;

  void run();
  void wake();

  Scheduler& scheduler_;
  std::mutex mutex_;
  std::condition_variable wakeup_;
  Tasks added_;
  bool woken_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;  ///< Last, since it uses the rest.
};

}  // namespace dunnock::server
