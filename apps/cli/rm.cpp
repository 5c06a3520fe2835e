#include "base/json_writer.h"
#include "commands.h"
#include "dunnock/hub.h"
#include "terminal.h"

namespace dunnock::cli {

void execute(const RemoveCommand& command) {
  const RemovedModel removed = remove_model(command.model);
  if (command.json) {
    base::JsonWriter out;
    out.begin_object().field("name", removed.name).field("freed_bytes", removed.freed_bytes);
    print_line(out.end_object().text());
  } else {
    print_line("Removed " + removed.name + ", which freed " + format_bytes(removed.freed_bytes));
  }
}

}  // namespace dunnock::cli
