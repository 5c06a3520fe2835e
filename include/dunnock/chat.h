#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/results.h"
#include "dunnock/token.h"
#include "dunnock/tokenizer.h"

namespace dunnock {

/// A function that the model may ask to have called.
struct Tool {
  std::string name = {};
  std::string description = {};
  std::string parameters = R"({"type": "object", "properties": {}})";  ///< A JSON Schema, as JSON text.
};

struct ToolCall {
  std::string id = {};
  std::string name = {};
  std::string arguments = "{}";  ///< A JSON object, as JSON text.

  bool operator==(const ToolCall&) const = default;
};

struct Message {
  std::string role = "user";  ///< "system", "user", "assistant", "tool", or another word that the template knows.
  std::string content = {};
  std::string thinking = {};              ///< What the assistant thought before it answered.
  std::vector<ToolCall> tool_calls = {};  ///< The calls that the assistant asks for.
  std::string tool_call_id = {};          ///< In a tool's result, the call that it answers.
  std::string name = {};                  ///< The tool or person who speaks.

  bool operator==(const Message&) const = default;
};

/// Reads and writes a JSON array in the shape of OpenAI's chat API.
std::vector<Message> messages_from_json(std::string_view json);
std::string messages_to_json(std::span<const Message> messages);
std::vector<Tool> tools_from_json(std::string_view json);

enum class ToolChoice : std::uint8_t {
  automatic,  ///< The model decides whether to call a tool.
  none,       ///< The tools are declared, but the reply is only text.
  required,   ///< The reply is one call, and its arguments fit the tool's schema.
};

/// What shapes a reply, beside the messages.
struct ChatOptions {
  std::vector<Tool> tools = {};
  ToolChoice tool_choice = ToolChoice::automatic;
  std::string required_tool = {};                   ///< If set, the reply is one call of this tool.
  std::optional<bool> thinking = {};                ///< Asks the template to turn thinking on or off.
  std::optional<std::size_t> thinking_budget = {};  ///< After this many tokens of thinking, the answer starts.
  std::string variables = {};                       ///< More variables for the template, as a JSON object.
};

/// A rendered conversation.
struct ChatPrompt {
  std::string text = {};
  /// The parts of `text` that came from anyone but the assistant, where a control token's spelling is ordinary text.
  std::vector<TextRange> plain = {};

  /// The ids, with exactly one beginning-of-text token where the template or the tokenizer wants one.
  std::vector<Token> encode(const Tokenizer& tokenizer) const;
};

/// A model's Jinja chat template, rendered as transformers renders it. Copies are cheap, and safe from any thread.
class ChatTemplate {
 public:
  /// `special_tokens` are variables such as `bos_token`. Throws if `source` does not parse.
  explicit ChatTemplate(std::string_view source, std::map<std::string, std::string> special_tokens = {});

  /// With `open_reply`, the text ends where the assistant starts to write. Throws if the template refuses the messages.
  ChatPrompt render(std::span<const Message> messages, const ChatOptions& options = {}, bool open_reply = true) const;

  const std::string& source() const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

/// A part of a reply as it streams. Joined, the parts of each kind equal those of the finished message.
struct ReplyPiece {
  std::string text = {};
  std::string thinking = {};
  std::vector<ToolCall> tool_calls = {};  ///< Each comes whole, as soon as it is known to be well formed.
  Piece raw = {};                         ///< What the model wrote: the candidate, tokens and finish reason.
};

using ReplyCallback = std::function<void(const ReplyPiece&)>;

}  // namespace dunnock
