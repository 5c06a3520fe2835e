#include "anthropic/input.h"

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/ascii.h"
#include "base/json_writer.h"
#include "translate.h"

namespace dunnock::server::anthropic {
namespace {

using base::Json;

std::string read_system(const Json& system) {
  // Claude Code starts with a block for Anthropic's accounts. It differs in each request, which would defeat the cache.
  constexpr std::string_view billing = "x-anthropic-billing-header:";
  if (!system.is_array()) return system.as<std::string>();
  std::string text;
  for (const Json& block : system.items()) {
    const std::string part = read_text(block);
    if (part.starts_with(billing) && part.find('\n') == std::string::npos) continue;
    text.append(text.empty() ? "" : "\n\n").append(part);
  }
  return text;
}

std::string_view read_thinking(const Json& block) {
  const std::string_view thinking = block.at("thinking").as_string();
  const std::string_view signature = block.get("signature", "");
  return thinking.empty() && signature.starts_with(signature_start) ? signature.substr(signature_start.size())
                                                                    : thinking;
}

Message read_reply(const Json& blocks) {
  Message reply = {.role = "assistant"};
  for (const Json& block : blocks.items()) {
    const std::string_view type = block.at("type").as_string();
    if (type == "thinking") {
      reply.thinking += read_thinking(block);
    } else if (type == "tool_use") {
      check_keys(block, {"type", "id", "name", "input", "caller", "cache_control"});
      reply.tool_calls.push_back(
          {block.at("id").as<std::string>(), block.at("name").as<std::string>(), block.at("input").dump()});
    } else if (type != "redacted_thinking") {  // Only Anthropic can read that.
      reply.content += read_text(block);
    }
  }
  return reply;
}

Message read_result(const Json& block) {
  check_keys(block, {"type", "tool_use_id", "content", "is_error", "cache_control"});
  Message result = {.role = "tool", .tool_call_id = block.at("tool_use_id").as<std::string>()};
  if (const std::optional<Json> content = block.get("content")) append_content(*content, result);
  // No template has a place for the flag.
  if (block.get("is_error", false) && base::lower_case(result.content.substr(0, 5)) != "error") {
    constexpr std::string_view start = "Error: ";
    result.content.insert(0, start);
    for (Attachment& attached : result.media) attached.offset += start.size();
  }
  return result;
}

/// Each result of a tool is a message of its own.
void add_user_blocks(const Json& blocks, std::vector<Message>& messages) {
  bool in_text = false;
  for (const Json& block : blocks.items()) {
    if (block.at("type").as_string() == "tool_result") {
      messages.push_back(read_result(block));
      in_text = false;
      continue;
    }
    if (!std::exchange(in_text, true)) messages.push_back({.role = "user"});
    append_content(block, messages.back());
  }
}

void add_message(const Json& item, std::vector<Message>& messages) {
  check_keys(item, {"role", "content", "cache_control"});
  const std::string role(one_of(item.at("role"), {"user", "assistant", "system"}));
  const Json content = item.at("content");
  if (role == "system" || !content.is_array()) {
    messages.push_back({.role = role, .content = read_system(content)});
  } else if (role == "assistant") {
    messages.push_back(read_reply(content));
  } else {
    add_user_blocks(content, messages);
  }
}

/// Clears the thinking of all but the last few turns that have any. A turn lasts from one user's message to the next.
void apply_edit(const Json& edit, std::vector<Message>& messages) {
  if (!edit.at("type").as_string().starts_with("clear_thinking_")) refuse_type(edit, "the clearing of thinking is");
  std::size_t turns_left = 1;
  if (const std::optional<Json> keep = edit.get("keep")) {
    if (one_of(keep->is_object() ? keep->at("type") : *keep, {"all", "thinking_turns"}) == "all") return;
    turns_left = keep->at("value").as<std::size_t>();
  }
  bool thought = false;
  for (std::size_t i = messages.size(); i-- > 0;) {
    if (turns_left == 0) messages[i].thinking.clear();
    thought = thought || !messages[i].thinking.empty();
    if (messages[i].role == "user" && std::exchange(thought, false)) --turns_left;
  }
}

/// Reads `system` and `messages`, with the edits of `context_management`.
std::vector<Message> read_conversation(Fields& fields) {
  std::vector<Message> messages;
  fields.read("system", [&](const Json& system) {
    if (std::string text = read_system(system); !text.empty()) {
      messages.push_back({.role = "system", .content = std::move(text)});
    }
  });
  reading("messages", [&] {
    for (const Json& item : fields.require("messages").items()) add_message(item, messages);
  });
  fields.read("context_management", [&](const Json& management) {
    check_keys(management, {"edits"});
    const std::optional<Json> edits = management.get("edits");
    if (!edits || edits->size() == 0) return;
    apply_edit(edits->at(0), messages);
    if (edits->size() > 1) refuse_type(edits->at(1), "one edit, which clears thinking, is");
  });
  return messages;
}

Tool read_tool(const Json& item) {
  if (item.get("type", "custom") != "custom") refuse_type(item, "tools with an input_schema are");
  check_keys(item, {"type", "name", "description", "input_schema", "strict", "input_examples", "allowed_callers",
                    "cache_control", "defer_loading", "eager_input_streaming"});
  check_callers(item);
  Tool tool = {.name = item.at("name").as<std::string>(),
               .description = item.get<std::string>("description", ""),
               .parameters = item.at("input_schema").dump(),
               .strict = item.get("strict", false)};
  if (const std::optional<Json> examples = item.get("input_examples")) {
    for (const Json& example : examples->items()) tool.description += "\nExample input: " + example.dump();
  }
  return tool;
}

std::string translated_choice(const Json& choice) {
  check_keys(choice, {"type", "name", "disable_parallel_tool_use"});
  const std::string_view type = one_of(choice.at("type"), {"auto", "any", "tool", "none"});
  if (type == "tool") return typed("function").field("name", choice.at("name").as_string()).end_object().text();
  return base::json_quote(type == "any" ? "required" : type);
}

void read_tools(Fields& fields) {
  fields.read("tools", [&](const Json& list) {
    std::vector<Tool> tools;
    for (const Json& item : list.items()) tools.push_back(read_tool(item));
    set_tools(fields, tools);
  });
  fields.read("tool_choice", [&](const Json& choice) {
    fields.set_option("tool_choice", "tool_choice", translated_choice(choice));
    if (choice.get("disable_parallel_tool_use", false)) fields.set_option("tool_choice", "parallel_calls", "false");
  });
}

void read_format(Fields& fields, std::string_view name) {
  fields.read(name, [&](const Json& format) {
    check_keys(format, {"type", "schema"});
    one_of(format.at("type"), {"json_schema"});
    fields.set_option(name, "json_schema", format.at("schema").dump());
  });
}

void read_output_config(Fields& fields) {
  read_format(fields, "output_format");
  Fields& config = fields.nested("output_config");
  read_format(config, "format");
  config.read_effort("effort");
}

/// Returns whether the answer is to show it.
bool read_thinking_config(Fields& fields) {
  if (!fields.find("thinking")) return true;
  Fields& thinking = fields.nested("thinking");
  const std::string_view type =
      reading("thinking", [&] { return one_of(thinking.require("type"), {"enabled", "adaptive", "disabled"}); });
  thinking.set_option("type", "thinking", type == "disabled" ? "false" : "true");
  thinking.read_option("budget_tokens", "thinking_budget");
  return thinking.get<std::string>("display") != "omitted";
}

/// The SDK's runner of tools asks the server to hold the conversation. When told that it is not found, it sends all of
/// it.
void read_thread(Fields& fields) {
  fields.read("thread", [](const Json& thread) {
    if (one_of(thread.at("type"), {"create", "continue"}) == "create") return;
    throw HttpError(404, "this server holds no threads: send the whole conversation", "thread_not_found", "thread");
  });
}

}  // namespace

Translated translate(Fields& fields) {
  for (const char* name : {"container", "mcp_servers", "compaction"}) {
    const std::optional<Json> value = fields.find(name);
    if (value && value->dump() != "[]") refuse(name, "needs a service that Anthropic hosts, and is not supported");
  }
  read_thread(fields);
  fields.ignore({"cache_control", "service_tier", "inference_geo", "speed", "diagnostics"});
  read_tools(fields);
  // This API has no value that stands for no limit.
  fields.read("max_tokens", [&](const Json& value) { fields.set_option("max_tokens", "max_tokens", value.dump()); });
  fields.read_option("seed", "seed");
  fields.read_option("chat_template_kwargs", "variables");
  fields.read_option("continue_final_message", "continue_final_message");
  read_sampling(fields);
  fields.read_option("stop_sequences", "stop");
  read_output_config(fields);
  const bool shows_thinking = read_thinking_config(fields);

  Request request = fields.request();
  request.messages = read_conversation(fields);
  fields.read("metadata", [&](const Json& metadata) {
    if (const auto user = metadata.get("user_id")) request.cache_labels.try_emplace("user", user->as_string());
  });
  fields.finish();
  return {std::move(request), shows_thinking};
}

}  // namespace dunnock::server::anthropic
