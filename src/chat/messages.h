#pragma once

#include <random>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "dunnock/chat.h"

namespace dunnock::chat {

/// Text, or a picture or a sound.
struct ContentPart {
  std::string_view text = {};
  const Media* media = nullptr;
};

/// The message's content in order, with no empty text. Throws if an attachment is out of place.
std::vector<ContentPart> content_parts(const Message& message);

/// Each throws, with the tool's name, unless the text is a JSON object. Empty text is an empty object.
base::Json parse_arguments(const ToolCall& call);
base::Json parse_parameters(const Tool& tool);

/// Whether `parse_arguments` would succeed.
bool has_arguments(const ToolCall& call);

inline constexpr std::string_view call_id_alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// Nine letters and digits. Mistral's templates refuse any other kind of id.
std::string draw_call_id(std::mt19937_64& random);

/// Throws if a name is empty or is used twice.
void check_names(std::span<const Tool> tools);

/// Reads `text` as a JSON object. Errors call it `name`.
base::Json parse_object(std::string_view text, std::string name);

}  // namespace dunnock::chat
