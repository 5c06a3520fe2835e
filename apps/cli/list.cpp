#include <string>
#include <vector>

#include "base/json_writer.h"
#include "commands.h"
#include "dunnock/hub.h"
#include "terminal.h"

namespace dunnock::cli {

void execute(const ListCommand& command) {
  const std::vector<CachedModel> models = list_models();
  if (command.json) {
    base::JsonWriter out;
    out.begin_object().key("models").begin_array();
    for (const CachedModel& model : models) {
      out.begin_object().field("name", model.name).field("path", model.path.string());
      out.field("bytes", model.bytes).end_object();
    }
    print_line(out.end_array().end_object().text());
    return;
  }
  if (models.empty()) note_line("No model is cached. Try: dunnock pull HuggingFaceTB/SmolLM2-135M-Instruct");
  std::vector<std::vector<std::string>> rows;
  rows.reserve(models.size());
  for (const CachedModel& model : models) rows.push_back({model.name, format_bytes(model.bytes)});
  print_table("<>", rows);
}

}  // namespace dunnock::cli
