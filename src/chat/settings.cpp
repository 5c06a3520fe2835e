#include "chat/settings.h"

#include "chat/markers.h"

namespace dunnock::chat {

using base::Json;

/// A token is its spelling, or an object that has it.
void add_special_tokens(TextsByName& tokens, const Json& settings) {
  for (const auto& [key, value] : settings.members()) {
    if (key == "extra_special_tokens" && value.is_object()) {
      for (const auto& [name, token] : value.members()) {
        if (token.is_string()) tokens[std::string(name)] = token.as_string();
      }
    }
    const auto spelling = value.is_object() ? value.get("content") : value;
    if (key.ends_with("_token") && spelling && spelling->is_string()) tokens[std::string(key)] = spelling->as_string();
  }
}

void add_templates(TextsByName& templates, const Json& settings) {
  const auto given = settings.get("chat_template");
  if (!given) return;
  if (given->is_string()) {
    templates["default"] = given->as_string();
  } else if (given->is_object()) {
    for (const auto& [name, source] : given->members()) templates[std::string(name)] = source.as_string();
  } else {
    for (const Json& item : given->items()) {
      templates[item.at("name").as<std::string>()] = item.at("template").as_string();
    }
  }
}

std::optional<Json> as_settings(std::string_view source) {
  const auto has = [&](std::string_view text) { return source.find(text) != std::string_view::npos; };
  source = trim_start(source);
  const bool is_object = source.starts_with('{') && trim_start(source.substr(1)).starts_with('"');
  // A template may itself write JSON. And a damaged file must not pass for the template that it holds.
  const bool is_jinja = !has("\"chat_template\"") && (has("{{") || has("{%"));
  if (is_jinja || !(is_object || has("\"chat_template\":"))) return {};
  return Json::parse(source, {.name = "the chat template's file", .non_finite = true});
}

}  // namespace dunnock::chat
