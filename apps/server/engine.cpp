#include "engine.h"

#include <exception>
#include <utility>

namespace dunnock::server {
namespace {

bool poll(Task& task) {
  try {
    if (task.exchange->client_gone()) throw client_left();
    return task.poll();
  } catch (...) {
    task.exchange->fail(std::current_exception());
    return false;
  }
}

}  // namespace

Engine::~Engine() {
  stopping_ = true;
  wake();
  thread_.join();
}

void Engine::add(std::unique_ptr<Task> task) {
  task->exchange->watch([this] { wake(); });
  const std::lock_guard lock(mutex_);
  added_.push_back(std::move(task));
  wakeup_.notify_one();
}

void Engine::wake() {
  const std::lock_guard lock(mutex_);
  woken_ = true;
  wakeup_.notify_one();
}

void Engine::run() {
  Tasks tasks;
  for (bool busy = false; !stopping_;) {
    {
      std::unique_lock lock(mutex_);
      wakeup_.wait(lock, [&] { return busy || woken_ || !added_.empty(); });
      woken_ = busy = false;
      tasks.splice(tasks.end(), added_);
    }
    for (const auto& task : tasks) busy |= poll(*task);
    tasks.remove_if([](const auto& task) { return task->exchange->ended(); });
    try {
      busy |= scheduler_.step();
    } catch (...) {
      for (const auto& task : tasks) task->exchange->fail(std::current_exception());
    }
  }
}

}  // namespace dunnock::server
