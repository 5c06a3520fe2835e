// An input is lines of an option's name, a space, and its value as JSON.

#include <algorithm>

#include "base/json.h"
#include "dunnock/model.h"
#include "dunnock/option_table.h"
#include "fuzz/fuzz.h"

namespace dunnock::fuzz {

std::vector<std::string> seeds() {
  return {"temperature 0.5\ntop_k 3\ntop_p 0.9\nmin_p 0\nrepetition_penalty 1.1\nseed -1\nn 2\nspeculate \"off\"",
          "stop [\"a\"]\nstop_tokens [[1, 2]]\nlogit_bias {\"3\": -Infinity}\nlogit_bias [[4, 1e30]]",
          "json_schema {\"type\": \"integer\"}\njson_language \"full\"\nvariables {\"enable_thinking\": false}",
          "tools [{\"name\": \"f\"}]\ntool_choice {\"type\": \"function\", \"function\": {\"name\": \"f\"}}",
          "tools [{\"name\": \"f\"}]\n"
          "tool_choice {\"type\": \"allowed_tools\", \"mode\": \"auto\", \"tools\": [{\"name\": \"f\"}]}"};
}

void run(std::string_view input) {
  OptionReader reader;
  while (!input.empty()) {
    const std::string_view line = input.substr(0, input.find('\n'));
    input.remove_prefix(std::min(line.size() + 1, input.size()));
    const std::size_t space = line.find(' ');
    reader.set(line.substr(0, space), line.substr(space + 1));
  }
  const DecodeOptions decode = reader.decode_options();
  const ChatOptions chat = reader.chat_options();
  require(chat.tool_choice != ToolChoice::required || !chat.tools.empty(), "a call is required of no tool");
  try {
    validate(decode);
    base::Json::parse(sampling_to_json(resolve_sampling({}, decode)));
  } catch (const Error&) {
    require(false, "the library refuses what the reader took");
  }
}

}  // namespace dunnock::fuzz
