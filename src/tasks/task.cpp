#include "tasks/task.h"

#include <algorithm>

#include "dunnock/error.h"
#include "tasks/stopwatch.h"

namespace dunnock::tasks {

void step(const Runtime& runtime, const std::vector<Task*>& tasks) {
  if (std::ranges::any_of(tasks, &Task::encode)) return;
  std::vector<Run> batch;
  for (Task* task : tasks) task->plan(runtime.chunk, batch);
  const Stopwatch watch;
  try {
    runtime.executor->forward(batch);
  } catch (const Error& error) {
    // A mere guess may have needed the memory, or have met a number that is not finite.
    const bool avoidable = error.kind() == ErrorKind::out_of_memory || error.kind() == ErrorKind::bad_output;
    if (avoidable && std::ranges::any_of(tasks, &Task::economize)) return;
    throw;
  }
  for (Task* task : tasks) task->computed(watch.seconds());
}

void run(const Runtime& runtime, std::vector<Task*> tasks) {
  for (;;) {
    for (Task* task : tasks) {
      while (task->poll(false)) continue;
    }
    std::erase_if(tasks, [](const Task* task) { return task->done(); });
    if (tasks.empty()) return;
    step(runtime, tasks);
  }
}

}  // namespace dunnock::tasks
