#pragma once

#include <fmt/core.h>

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/json_writer.h"
#include "dunnock/chat.h"

namespace dunnock::chat {

class CallGrammar;
class Cursor;

/// A call as far as it has been read. More text only adds to its arguments.
struct CallText {
  std::string name = {};
  base::JsonWriter arguments = {};
  bool is_whole = false;
};

using CallTexts = std::vector<CallText>;

/// How one family of models writes tool calls. The functions deal with the text between the markers.
struct Notation {
  ToolFormat format = ToolFormat::none;
  std::string_view open = {};  ///< If empty, calls come only at the start of the answer.
  std::string_view close = {};
  std::string_view padding = {};               ///< Between the markers and the call.
  std::array<std::string_view, 2> inner = {};  ///< Markers within a call, which may be control tokens.
  bool list = false;                           ///< Whether the calls of a reply share one list, in square brackets.
  bool is_json = false;  ///< Whether a call is JSON, so that speculation can guess its whitespace.

  /// Reads one call, or one list of them. Throws NoCall or Error if there is none. Where the text is enforced, `calls`
  /// then holds what is certain so far.
  void (*read)(Cursor& in, const ReplyFormat& reply, CallTexts& calls) = nullptr;
  /// One call, as the model would write it.
  std::string (*write)(std::string_view name, const base::Json& arguments) = nullptr;
  /// Adds the rules for one call of one tool. `read` must make valid arguments of each text that they allow.
  void (*add_rules)(CallGrammar& call) = nullptr;
};

extern const Notation hermes, llama3, mistral, granite, mistral_args, qwen_xml, lfm2, gemma4, harmony;

const Notation& notation_of(ToolFormat format);

/// The format that a template's source teaches or writes, or `none` if it is not one of ours.
ToolFormat detect_tool_format(std::string_view source);

/// All markers that a reply may hold. Some are empty.
std::array<std::string_view, 6> reply_markers(const ThinkingFormat& thinking, const Notation& notation);

/// `calls` with their markers, as the model would write them.
std::string write_calls(const Notation& notation, std::span<const ToolCall> calls);

// For the notations whose names and keys stand without quotes.

/// The bytes that end a key, or a name.
inline constexpr std::string_view key_ends = ":<>()[]{}=,\"'\t\r\n";
inline constexpr std::string_view name_ends = key_ends.substr(1);

/// The text around a call's name, and around its arguments. The writer and the grammar both follow it.
struct Frame {
  std::string_view before_name = {};
  std::string_view after_name = {};
  std::string_view before_key = {};
  std::string_view after_key = {};
  std::string_view after_value = {};
  std::string_view comma = {};
  std::string_view end = {};
  bool sorted = false;  ///< Whether the model has learned to write the keys in alphabetical order.
  bool nests = false;   ///< Whether the lists and objects in the arguments are in this style too, and not JSON.
};

/// The members of `object`, and then the frame's end.
std::string write_members(const Frame& frame, const base::Json& object, std::string (*write_value)(const base::Json&));

/// JSON with a space after each comma and colon, as templates print it.
std::string spaced_json(const base::Json& value);
/// The same, but a value that is `true`, `false` or `null` is spelled as in Python.
std::string python_value(const base::Json& value);

}  // namespace dunnock::chat
