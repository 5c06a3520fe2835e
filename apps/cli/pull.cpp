#include <string>

#include "base/json_writer.h"
#include "commands.h"
#include "dunnock/hub.h"
#include "inputs.h"
#include "terminal.h"

namespace dunnock::cli {

void execute(const PullCommand& command) {
  const auto on_progress = [show = show_downloads()](const auto& progress) {
    show(progress.file, progress.bytes, progress.total);
    return true;
  };
  const std::string path = pull(command.model, {.update = true, .on_progress = on_progress}).string();
  print_line(command.json ? base::JsonWriter().begin_object().field("path", path).end_object().text() : path);
}

}  // namespace dunnock::cli
