#include "anthropic/input.h"

#include <cstddef>
#include <optional>
#include <string>
#include <utility>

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

}  // namespace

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

bool read_tools(Fields& fields) {
  fields.read("tools", [&](const Json& list) {
    std::vector<Tool> tools;
    for (const Json& item : list.items()) tools.push_back(read_tool(item));
    set_tools(fields, tools);
  });
  bool parallel = true;
  fields.read("tool_choice", [&](const Json& choice) {
    fields.set_option("tool_choice", "tool_choice", translated_choice(choice));
    parallel = !choice.get("disable_parallel_tool_use", false);
  });
  return parallel;
}

}  // namespace dunnock::server::anthropic
