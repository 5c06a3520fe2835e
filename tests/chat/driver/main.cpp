// Renders templates for tests/python/test_chat_templates.py. Reads a JSON array of cases, and writes one of results.

#include <cstdio>
#include <map>
#include <string>

#include "base/json.h"
#include "base/json_writer.h"
#include "base/text_file.h"
#include "dunnock/chat.h"

namespace {

using dunnock::base::Json;

dunnock::ChatPrompt render(const Json& task) {
  const auto part = [&](const char* name, const char* fallback) {
    return task.contains(name) ? task.at(name).dump() : fallback;
  };
  const dunnock::ChatTemplate compiled(task.at("template").as_string(), {{"bos_token", "<s>"}, {"eos_token", "</s>"}});
  dunnock::ChatOptions options{.tools = dunnock::tools_from_json(part("tools", "[]")),
                               .variables = part("variables", "{}")};
  if (const auto thinking = task.get("thinking")) options.thinking = thinking->as_bool();
  return compiled.render(dunnock::messages_from_json(part("messages", "[]")), options, task.get("open_reply", true));
}

}  // namespace

int main() {
  dunnock::base::JsonWriter out;
  out.begin_array();
  for (const Json& task : Json::parse(dunnock::base::read_file("-")).items()) {
    out.begin_object();
    try {
      const dunnock::ChatPrompt prompt = render(task);
      out.field("text", prompt.text).key("plain").begin_array();
      for (const auto& range : prompt.plain) out.begin_array().value(range.begin).value(range.end).end_array();
      out.end_array();
    } catch (const dunnock::Error& error) {
      out.field("error", error.what());
    }
    out.end_object();
  }
  std::puts(out.end_array().text().c_str());
}
