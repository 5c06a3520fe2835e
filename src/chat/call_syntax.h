#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "dunnock/chat.h"

namespace dunnock::chat {

/// How a call's name and arguments are written.
enum class Notation : std::uint8_t { json, xml, python, gemma, named_json };

inline constexpr std::string_view gemma_quote = "<|\"|>";
inline constexpr std::string_view parameter_end = "</parameter>";
inline constexpr std::string_view call_id_marker = "[CALL_ID]";
inline constexpr std::string_view arguments_marker = "[ARGS]";

/// The bytes that end a key, or a name, that stands without quotes.
inline constexpr std::string_view key_ends = ":<>()[]{}=,\"'\t\r\n";
inline constexpr std::string_view name_ends = key_ends.substr(1);

/// How one family of models writes tool calls.
struct CallSyntax {
  std::string_view open = {};  ///< If empty, calls come only at the start of the answer.
  std::string_view close = {};
  std::string_view padding = {};  ///< Between the markers and the call.
  std::string_view arguments_key = "arguments";
  bool list = false;  ///< Whether the calls of a reply share one list.
  Notation notation = Notation::json;
  std::array<std::string_view, 2> inner = {};  ///< Markers within a call, which may be control tokens.
};

CallSyntax syntax_of(ToolFormat format);

/// The form that a template's source teaches or writes, or `none` if it is not one of ours.
ToolFormat find_tool_format(std::string_view source);

}  // namespace dunnock::chat
