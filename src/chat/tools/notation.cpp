#include "chat/tools/notation.h"

#include <algorithm>

#include "chat/jinja/print.h"
#include "chat/messages.h"

namespace dunnock::chat {
namespace {

constexpr Notation unknown;

struct Entry {
  const Notation* notation;
  std::array<std::string_view, 3> hints;
};

/// A template has the first notation whose hints all stand in its source.
constexpr Entry table[] = {
    {&harmony, {"<|start|>", "<|channel|>", "<|message|>"}},
    {&qwen_xml, {"<tool_call>", "<function=", "<parameter="}},
    {&mistral_args, {"[TOOL_CALLS]", "[ARGS]"}},
    {&lfm2, {"List of tools: ", "<|im_start|>"}},  // Most of LFM2's templates only declare the tools.
    {&unknown, {"<function="}},                    // These two have a known marker, but something else after it.
    {&unknown, {"<arg_key>"}},
    {&hermes, {"<tool_call>"}},
    {&mistral, {"[TOOL_CALLS]"}},
    {&granite, {"<|tool_call|>"}},
    {&lfm2, {"<|tool_call_start|>"}},
    {&gemma4, {"<|tool_call>"}},
    {&llama3, {"<|start_header_id|>", "ipython"}},
};

}  // namespace

const Notation& notation_of(ToolFormat format) {
  for (const Entry& entry : table) {
    if (entry.notation->format == format) return *entry.notation;
  }
  return unknown;
}

ToolFormat detect_tool_format(std::string_view source) {
  const auto has = [&](std::string_view hint) { return source.find(hint) != std::string_view::npos; };
  for (const Entry& entry : table) {
    if (std::all_of(entry.hints.begin(), entry.hints.end(), has)) return entry.notation->format;
  }
  return ToolFormat::none;
}

std::array<std::string_view, 6> reply_markers(const ThinkingFormat& thinking, const Notation& notation) {
  return {thinking.open, thinking.close, notation.open, notation.close, notation.inner[0], notation.inner[1]};
}

std::string write_calls(const Notation& notation, std::span<const ToolCall> calls) {
  const auto marked = [&](std::string_view inner) {
    return fmt::format("{0}{1}{2}{1}{3}", notation.open, notation.padding, inner, notation.close);
  };
  std::string text;
  for (const ToolCall& call : calls) {
    const std::string written = notation.write(call.name, parse_arguments(call));
    if (!text.empty()) text += notation.list ? ", " : "\n";
    text += notation.list ? written : marked(written);
  }
  return notation.list ? marked("[" + text + "]") : text;
}

std::string write_members(const Frame& frame, const base::Json& object, std::string (*write_value)(const base::Json&)) {
  std::string text;
  for (const auto& [key, value] : object.members()) {
    if (!text.empty()) text += frame.comma;
    text += fmt::format("{}{}{}{}{}", frame.before_key, key, frame.after_key, write_value(value), frame.after_value);
  }
  return text.append(frame.end);
}

std::string spaced_json(const base::Json& value) {
  return std::string(jinja::to_json(jinja::Value::from_json(value, false)).view());
}

std::string python_value(const base::Json& value) {
  if (value.is_bool()) return value.as_bool() ? "True" : "False";
  return value.is_null() ? "None" : spaced_json(value);
}

}  // namespace dunnock::chat
