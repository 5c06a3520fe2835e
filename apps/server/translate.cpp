#include "translate.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <random>

#include "base/data_url.h"
#include "base/utf8.h"

namespace dunnock::server {
namespace {

using base::Json;

bool is_among(std::string_view word, Words words) { return std::ranges::find(words, word) != words.end(); }

std::string_view read_part(const Json& part, std::string_view supported = "text is") {
  const std::string_view type = part.at("type").as_string();
  if (!is_among(type, {"text", "input_text", "output_text", "refusal", "reasoning_text", "summary_text"})) {
    refuse_type(part, supported);
  }
  const std::string_view key = type == "refusal" ? "refusal" : "text";
  check_keys(part, {"type", key, "id", "annotations", "citations", "logprobs", "parsed", "parsed_output",
                    "cache_control", "prompt_cache_breakpoint"});
  return part.at(key).as_string();
}

void append_part(const Json& part, Message& message) {
  const std::string_view type = part.at("type").as_string();
  const auto attach = [&](const Json& file) { message.media.emplace_back(read_media(file), message.content.size()); };
  if (type == "input_image") {
    check_keys(part, {"type", "image_url", "detail", "prompt_cache_breakpoint"});
    attach(part.at("image_url"));
  } else if (type == "input_audio") {
    check_keys(part, {"type", "input_audio"});
    attach(part.at("input_audio").at("data"));
  } else if (type == "image") {
    check_keys(part, {"type", "source", "cache_control"});
    const Json source = part.at("source");
    attach(source.at(one_of(source.at("type"), {"base64", "url"}) == "url" ? "url" : "data"));
  } else {
    message.content += read_part(part, "text, pictures and sound are");
  }
}

}  // namespace

void check_keys(const Json& object, Words known) {
  for (const auto& [key, value] : object.members()) {
    const bool empty =
        value.is_null() || (value.is_bool() && !value.as_bool()) || (value.is_array() && value.size() == 0);
    if (!empty && !is_among(key, known))
      object.reject(fmt::format("the key '{}' is not supported", base::printable(key)));
  }
}

std::string_view one_of(const Json& value, Words words) {
  const std::string_view word = value.as_string();
  if (!is_among(word, words)) {
    value.reject(fmt::format("'{}' is not supported, only: {}", base::printable(word), fmt::join(words, ", ")));
  }
  return word;
}

void refuse_type(const Json& item, std::string_view supported) {
  item.reject(fmt::format("only {} supported, not '{}'", supported, base::printable(item.at("type").as_string())),
              ErrorKind::unsupported);
}

std::string read_text(const Json& content) {
  if (content.is_object()) return std::string(read_part(content));
  if (!content.is_array()) return content.as<std::string>();
  std::string text;
  for (const Json& part : content.items()) text += read_part(part);
  return text;
}

Media read_media(const Json& file) { return Media::from_bytes(base::read_embedded_file(file), file.path()); }

void append_content(const Json& content, Message& message) {
  if (content.is_array()) {
    for (const Json& part : content.items()) append_part(part, message);
  } else if (content.is_object()) {
    append_part(content, message);
  } else {
    message.content += content.as_string();
  }
}

void set_tools(Fields& fields, std::span<const Tool> tools) {
  base::JsonWriter out;
  out.begin_array();
  for (const Tool& tool : tools) {
    out.begin_object().field("name", tool.name).field("description", tool.description).field("strict", tool.strict);
    out.key("parameters").raw(tool.parameters).end_object();
  }
  fields.set_option("tools", "tools", out.end_array().text());
}

void check_callers(const Json& tool) {
  const std::optional<Json> callers = tool.get("allowed_callers");
  if (!callers) return;
  for (const Json& caller : callers->items()) {
    if (caller.as_string() == "direct") return;
  }
  callers->reject("must include direct, since this server runs no code", ErrorKind::unsupported);
}

std::string random_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

base::JsonWriter typed(std::string_view type) {
  base::JsonWriter out;
  out.begin_object().field("type", type);
  return out;
}

std::string text_or_null(std::string_view text) { return text.empty() ? "null" : base::json_quote(text); }

}  // namespace dunnock::server
