#include "tasks/task.h"

#include "dunnock/error.h"
#include "tasks/stopwatch.h"

namespace dunnock::tasks {

void step(const Runtime& runtime, Task& task) {
  std::vector<Run> batch;
  task.plan(runtime.chunk, batch);
  const Stopwatch watch;
  try {
    runtime.executor->forward(batch);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::out_of_memory && task.economize()) return;
    throw;
  }
  task.computed(watch.seconds());
}

void run(const Runtime& runtime, Task& task) {
  for (task.poll(false); !task.done(); task.poll(false)) step(runtime, task);
}

}  // namespace dunnock::tasks
