#include "chat/messages.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <set>
#include <utility>

#include "base/base64.h"
#include "base/data_url.h"
#include "base/fail.h"
#include "base/json_writer.h"
#include "base/utf8.h"

namespace dunnock {
namespace {

using base::Json;

Json parse(std::string_view text, std::string name) {
  // Python hands its messages over as JSON, where the pixels of one photo take 50 MB.
  return Json::parse(text, {.name = std::move(name),
                            .error = ErrorKind::invalid_argument,
                            .max_bytes = std::size_t{1} << 30,
                            .max_depth = 128,
                            .lone_surrogates = true});
}

/// An array, alone or as the member `name` of a whole request.
Json list_in(const Json& document, const char* name) {
  return document.is_object() && document.contains(name) ? document.at(name) : document;
}

using Keys = std::initializer_list<std::string_view>;

bool is_empty(const Json& value) { return value.is_string() ? value.as_string().empty() : value.is_off(); }

/// Throws for a key of `object` that holds something, and is neither `read` nor `harmless`.
void check_keys(const Json& object, std::string_view what, Keys read, Keys harmless) {
  // Clients and proxies put these anywhere.
  const Keys bookkeeping = {"id",           "index", "status", "cache_control", "metadata", "provider_specific_fields",
                            "extra_content"};
  for (const auto& member : object.members()) {
    const auto is_among = [&](Keys keys) { return std::find(keys.begin(), keys.end(), member.key) != keys.end(); };
    if (is_empty(member.value) || is_among(read) || is_among(harmless) || is_among(bookkeeping)) continue;
    object.reject(fmt::format("the key '{}' is not supported in {}", base::printable(member.key), what));
  }
}

/// The member that has one of several usual `names`. Throws if two of them disagree.
std::optional<Json> find_any(const Json& object, Keys names) {
  std::optional<Json> found;
  for (const std::string_view name : names) {
    const auto value = object.get(name);
    if (!value || (found && is_empty(*value))) continue;
    if (found && !is_empty(*found) && *found != *value) value->reject("it differs from " + found->path());
    found = value;
  }
  return found;
}

std::string text_of_any(const Json& object, Keys names) {
  const auto value = find_any(object, names);
  return value ? value->as<std::string>() : "";
}

/// Its content tells what it is, whatever type a `data:` URL states.
Media read_file(const Json& value) { return Media::from_bytes(base::read_embedded_file(value), value.path()); }

/// `holder` is the file, or an object that has it under one of `keys`.
Media read_file_in(const Json& holder, Keys keys) {
  if (!holder.is_object()) return read_file(holder);
  check_keys(holder, "a picture or a sound", keys, {"type", "media_type", "format", "detail"});
  const std::optional<Json> file = find_any(holder, keys);
  if (!file) holder.reject("the file's bytes are missing");
  return read_file(*file);
}

/// In the shapes of OpenAI's two APIs, of vLLM and of Anthropic. Nothing for a part of another type.
std::optional<Media> read_media_part(const Json& part, std::string_view type) {
  constexpr std::pair<std::string_view, std::string_view> keys[] = {{"image_url", "image_url"},
                                                                    {"input_image", "image_url"},
                                                                    {"image", "source"},
                                                                    {"input_audio", "input_audio"},
                                                                    {"audio_url", "audio_url"}};
  for (const auto& [known, key] : keys) {
    if (type != known) continue;
    check_keys(part, fmt::format("a part of the type '{}', whose bytes belong in '{}'", type, key), {"type", key},
               {"detail"});
    return read_file_in(part.at(key), {"url", "data"});
  }
  return {};
}

void append_part(Message& message, const Json& part) {
  if (part.is_string()) {
    message.content += part.as_string();
    return;
  }
  const std::string_view type = part.get("type", "text");
  if (std::optional<Media> media = read_media_part(part, type)) {
    message.media.emplace_back(*std::move(media), message.content.size());
    return;
  }
  if (type != "text" && type != "input_text" && type != "output_text" && type != "refusal") {
    part.reject(fmt::format("only text, pictures and sound are supported, not '{}'", base::printable(type)),
                ErrorKind::unsupported);
  }
  const std::string_view key = type == "refusal" ? "refusal" : "text";
  check_keys(part, "a part of text", {"type", key}, {"annotations", "citations", "logprobs", "parsed"});
  message.content += part.at(key).as_string();
}

void append_content(Message& message, const Json& content) {
  if (!content.is_array()) {
    message.content += content.as_string();
    return;
  }
  for (const Json& part : content.items()) append_part(message, part);
}

/// A tool or a call may be wrapped as `{"type": "function", "function": ...}`.
Json function_of(const Json& item, std::string_view what) {
  const std::string_view type = item.get("type", "function");
  // Anthropic's tools may be "custom", which at OpenAI is a tool that takes free text.
  if (type != "function" && !(type == "custom" && item.contains("input_schema"))) {
    item.reject(fmt::format("only functions are supported, not '{}'", base::printable(type)), ErrorKind::unsupported);
  }
  const auto function = item.get("function");
  if (function) check_keys(item, what, {"type", "function"}, {"strict"});
  return function.value_or(item);
}

ToolCall read_call(const Json& item) {
  const Json function = function_of(item, "a tool call, beside 'function'");
  check_keys(function, "a tool call", {"type", "name", "arguments", "parameters", "args", "input"},
             {"parsed_arguments"});
  ToolCall call{.id = item.get<std::string>("id", ""), .name = function.at("name").as<std::string>()};
  if (const auto arguments = find_any(function, {"arguments", "parameters", "args", "input"})) {
    call.arguments = arguments->is_string() ? arguments->as<std::string>() : arguments->dump();
  }
  if (call.arguments.empty()) call.arguments = "{}";
  return call;
}

Message read_message(const Json& item) {
  if (const auto old = item.get("function_call")) {
    old->reject("is not supported: use tool_calls", ErrorKind::unsupported);
  }
  // The blocks and details of reasoning are other providers' signed copies of the thinking.
  check_keys(item, "a message, whose text belongs in 'content'",
             {"role", "content", "refusal", "name", "tool_name", "tool_call_id", "tool_calls", "reasoning_content",
              "thinking", "reasoning", "images"},
             {"type", "annotations", "parsed", "timestamp", "created_at", "model", "finish_reason", "logprobs", "usage",
              "thinking_blocks", "reasoning_details", "reasoning_items"});
  Message message{.role = item.at("role").as<std::string>(),
                  .thinking = text_of_any(item, {"reasoning_content", "thinking", "reasoning"}),
                  .tool_call_id = item.get<std::string>("tool_call_id", ""),
                  .name = text_of_any(item, {"name", "tool_name"})};
  if (const auto images = item.get("images")) {  // As Ollama has them.
    for (const Json& image : images->items()) message.media.emplace_back(read_file(image));
  }
  if (const auto content = item.get("content")) append_content(message, *content);
  message.content += item.get("refusal", "");
  if (const auto calls = item.get("tool_calls")) {
    for (const Json& call : calls->items()) message.tool_calls.push_back(read_call(call));
  }
  return message;
}

/// In the shape of OpenAI, Anthropic, Gemini or the Model Context Protocol.
Tool read_tool(const Json& item) {
  const Json function = function_of(item, "a tool, beside 'function'");
  check_keys(function, "a tool, whose schema belongs in 'parameters'",
             {"type", "name", "description", "parameters", "input_schema", "inputSchema", "parametersJsonSchema"},
             {"strict", "title", "annotations", "icons", "execution", "_meta", "meta", "outputSchema", "output_schema",
              "return", "returns", "response"});
  Tool tool{.name = function.at("name").as<std::string>(), .description = function.get<std::string>("description", "")};
  if (const auto schema = find_any(function, {"parameters", "input_schema", "inputSchema", "parametersJsonSchema"})) {
    tool.parameters = schema->dump();
  }
  tool.strict = function.get("strict", item.get("strict", false));
  chat::parse_parameters(tool);
  return tool;
}

void write_part(base::JsonWriter& out, const chat::ContentPart& part) {
  out.begin_object();
  if (part.media == nullptr) {
    out.field("type", "text").field("text", part.text).end_object();
    return;
  }
  const std::string data = base::encode_base64(part.media->bytes());
  const std::string_view mime = part.media->mime_type();
  if (part.media->kind() == MediaKind::image) {
    out.field("type", "image_url").key("image_url").begin_object();
    out.field("url", fmt::format("data:{};base64,{}", mime, data));
  } else {
    out.field("type", "input_audio").key("input_audio").begin_object().field("data", data);
    out.field("format", mime == "audio/mpeg" ? "mp3" : mime.substr(mime.find('/') + 1));
  }
  out.end_object().end_object();
}

void write_message(base::JsonWriter& out, const Message& message) {
  out.begin_object().field("role", message.role);
  if (message.media.empty()) {
    out.field("content", message.content);
  } else {
    out.key("content").begin_array();
    for (const chat::ContentPart& part : chat::content_parts(message)) write_part(out, part);
    out.end_array();
  }
  if (!message.thinking.empty()) out.field("reasoning_content", message.thinking);
  if (!message.tool_calls.empty()) out.key("tool_calls").raw(tool_calls_to_json(message.tool_calls));
  if (!message.tool_call_id.empty()) out.field("tool_call_id", message.tool_call_id);
  if (!message.name.empty()) out.field("name", message.name);
  out.end_object();
}

}  // namespace

std::vector<Message> messages_from_json(std::string_view json) {
  std::vector<Message> messages;
  const Json document = parse(json, "messages");
  // Anthropic's requests keep the system message apart.
  if (const auto system = document.is_object() ? document.get("system") : std::nullopt) {
    append_content(messages.emplace_back(Message{.role = "system"}), *system);
  }
  for (const Json& item : list_in(document, "messages").items()) messages.push_back(read_message(item));
  return messages;
}

std::string messages_to_json(std::span<const Message> messages) {
  base::JsonWriter out;
  out.begin_array();
  for (const Message& message : messages) write_message(out, message);
  return out.end_array().text();
}

std::string tool_calls_to_json(std::span<const ToolCall> calls) {
  base::JsonWriter out;
  out.begin_array();
  for (const ToolCall& call : calls) {
    out.begin_object().field("id", call.id).field("type", "function").key("function");
    out.begin_object().field("name", call.name).field("arguments", call.arguments).end_object().end_object();
  }
  return out.end_array().text();
}

std::vector<Tool> tools_from_json(std::string_view json) {
  std::vector<Tool> tools;
  for (const Json& item : list_in(parse(json, "tools"), "tools").items()) tools.push_back(read_tool(item));
  chat::check_names(tools);
  return tools;
}

namespace chat {

std::vector<ContentPart> content_parts(const Message& message) {
  const std::string_view text = message.content;
  std::vector<ContentPart> parts;
  std::size_t done = 0;
  for (const auto& [media, offset] : message.media) {
    if (offset < done || offset > text.size() || (offset < text.size() && base::is_utf8_continuation(text[offset]))) {
      fail(ErrorKind::invalid_argument,
           "the offset {} of a picture or sound is out of order, inside a character, or past its message's {} bytes",
           offset, text.size());
    }
    if (offset > done) parts.push_back({text.substr(done, offset - done)});
    parts.push_back({.media = &media});
    done = offset;
  }
  if (done < text.size()) parts.push_back({text.substr(done)});
  return parts;
}

Json parse_object(std::string_view text, std::string name) {
  Json object = parse(text.empty() ? "{}" : text, std::move(name));
  if (!object.is_object()) object.reject("expected a JSON object");
  return object;
}

Json parse_arguments(const ToolCall& call) {
  return parse_object(call.arguments, fmt::format("the arguments of a call of '{}'", base::printable(call.name)));
}

bool has_arguments(const ToolCall& call) {
  try {
    parse_arguments(call);
    return true;
  } catch (const Error&) {
    return false;
  }
}

Json parse_parameters(const Tool& tool) {
  return parse_object(tool.parameters, fmt::format("the parameters of the tool '{}'", base::printable(tool.name)));
}

std::string draw_call_id(std::mt19937_64& random) {
  std::string id(9, ' ');
  for (char& letter : id) letter = call_id_alphabet[random() % call_id_alphabet.size()];
  return id;
}

void check_names(std::span<const Tool> tools) {
  std::set<std::string_view> names;
  for (const Tool& tool : tools) {
    if (tool.name.empty()) fail(ErrorKind::invalid_argument, "a tool has no name");
    if (!names.insert(tool.name).second) {
      fail(ErrorKind::invalid_argument, "two tools are named '{}'", base::printable(tool.name));
    }
  }
}

}  // namespace chat
}  // namespace dunnock
