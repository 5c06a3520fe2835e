// Renders templates and parses replies for the Python tests. Reads a JSON array of cases, and writes one of results.

#include <cstdio>
#include <map>
#include <string>

#include "base/json.h"
#include "base/json_writer.h"
#include "base/text_file.h"
#include "dunnock/chat.h"

namespace {

using dunnock::base::Json;

/// The reply must be ASCII, since it is streamed four bytes at a time.
std::string parse(const dunnock::ReplyFormat& format, std::string_view reply) {
  dunnock::ReplyParser parser(format);
  for (std::size_t at = 0; at < reply.size(); at += 4) parser.push({.text = std::string(reply.substr(at, 4))});
  parser.push({.finish_reason = dunnock::FinishReason::stop});
  return dunnock::messages_to_json({&parser.message(), 1});
}

void answer(const Json& task, dunnock::base::JsonWriter& out) {
  const auto part = [&](const char* name, const char* fallback) {
    return task.contains(name) ? task.at(name).dump() : fallback;
  };
  const dunnock::ChatTemplate compiled(task.at("template").as_string(), {{"bos_token", "<s>"}, {"eos_token", "</s>"}});
  dunnock::ChatOptions options{.tools = dunnock::tools_from_json(part("tools", "[]")),
                               .variables = part("variables", "{}")};
  if (const auto thinking = task.get("thinking")) options.thinking = thinking->as_bool();
  const dunnock::ChatPrompt prompt =
      compiled.render(dunnock::messages_from_json(part("messages", "[]")), options, task.get("open_reply", true));
  out.field("text", prompt.text).key("plain").begin_array();
  for (const auto& range : prompt.plain) out.begin_array().value(range.begin).value(range.end).end_array();
  out.end_array();
  if (const auto reply = task.get("reply")) {
    out.key("replies").raw(parse(compiled.reply_format(prompt, options), reply->as_string()));
  }
}

}  // namespace

int main() {
  dunnock::base::JsonWriter out;
  out.begin_array();
  for (const Json& task : Json::parse(dunnock::base::read_file("-")).items()) {
    out.begin_object();
    try {
      answer(task, out);
    } catch (const dunnock::Error& error) {
      out.field("error", error.what());
    }
    out.end_object();
  }
  std::puts(out.end_array().text().c_str());
}
