#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"

// What files such as tokenizer_config.json say about chat.
namespace dunnock::chat {

using TextsByName = std::map<std::string, std::string>;

/// Adds spellings such as `bos_token`.
void add_special_tokens(TextsByName& tokens, const base::Json& settings);

/// Adds the templates of `chat_template`. One without a name is "default".
void add_templates(TextsByName& templates, const base::Json& settings);

/// The settings, if `source` is such a file and not a template.
std::optional<base::Json> as_settings(std::string_view source);

}  // namespace dunnock::chat
