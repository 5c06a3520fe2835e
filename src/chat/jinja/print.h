#pragma once

#include <optional>

#include "chat/jinja/value.h"

/// Values as text, the way Python writes them.
namespace dunnock::chat::jinja {

/// `str(value)`.
Text to_text(const Value& value);

/// `repr(value)`.
Text to_repr(const Value& value);

/// The value escaped for HTML, unless it is marked as safe already.
Value to_markup(const Value& value);

Text join_texts(const Items& items, const Text& separator);

struct JsonStyle {
  bool ascii = false;
  std::optional<Text> indent = {};
  Text item_separator = Text(", ");
  Text key_separator = Text(": ");
  bool sort_keys = false;
};

/// `json.dumps(value)`.
Text to_json(const Value& value, const JsonStyle& style = {});

}  // namespace dunnock::chat::jinja
