#include "tasks/task.h"

#include "dunnock/error.h"
#include "tasks/stopwatch.h"

namespace dunnock::tasks {

void step(const Runtime& runtime, Task& task) {
  if (task.encode()) return;
  std::vector<Run> batch;
  task.plan(runtime.chunk, batch);
  const Stopwatch watch;
  try {
    runtime.executor->forward(batch);
  } catch (const Error& error) {
    // A mere guess may have needed the memory, or have met a number that is not finite.
    const bool avoidable = error.kind() == ErrorKind::out_of_memory || error.kind() == ErrorKind::bad_output;
    if (avoidable && task.economize()) return;
    throw;
  }
  task.computed(watch.seconds());
}

void run(const Runtime& runtime, Task& task) {
  for (task.poll(false); !task.done(); task.poll(false)) step(runtime, task);
}

}  // namespace dunnock::tasks
