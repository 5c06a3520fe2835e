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

#include "dunnock/media.h"
#include "dunnock/results.h"
#include "dunnock/token.h"
#include "dunnock/tokenizer.h"

namespace dunnock {

class MediaEncoder;

/// A function that the model may ask to have called.
struct Tool {
  std::string name = {};
  std::string description = {};
  std::string parameters = R"({"type": "object", "properties": {}})";  ///< A JSON Schema, as JSON text.
  /// Whether a part of the schema that cannot be enforced is an error. Otherwise the rest of it is enforced.
  bool strict = false;
};

struct ToolCall {
  std::string id = {};
  std::string name = {};
  std::string arguments = "{}";  ///< A JSON object, as JSON text. In a history it may also be cut short.

  bool operator==(const ToolCall&) const = default;
};

struct Message {
  std::string role = "user";  ///< "system", "user", "assistant", "tool", or another word that the template knows.
  std::string content = {};
  std::string thinking = {};              ///< What the assistant thought before it answered.
  std::vector<ToolCall> tool_calls = {};  ///< The calls that the assistant asks for.
  std::string tool_call_id = {};          ///< In a tool's result, the call that it answers.
  std::string name = {};                  ///< The tool or person who speaks.
  std::vector<Attachment> media = {};     ///< Pictures and sounds in `content`, in ascending order of offset.

  bool operator==(const Message&) const = default;
};

/// Reads and writes a JSON array in the shape of OpenAI's chat API. A key that is not understood is an error, unless it
/// is empty or is known to mean nothing to a model.
std::vector<Message> messages_from_json(std::string_view json);
std::string messages_to_json(std::span<const Message> messages);
std::vector<Tool> tools_from_json(std::string_view json);
std::string tool_calls_to_json(std::span<const ToolCall> calls);

enum class ToolChoice : std::uint8_t {
  automatic,  ///< The model decides. Under a constraint, the reply is calls or a text that fits it.
  none,       ///< The tools are declared, but the reply is only text.
  required,   ///< The reply is one or more calls.
};

/// What shapes a reply, beside the messages.
struct ChatOptions {
  std::vector<Tool> tools = {};
  ToolChoice tool_choice = ToolChoice::automatic;
  std::string required_tool = {};                   ///< If set, the reply is one call of this tool.
  std::optional<bool> thinking = {};                ///< Asks the template to turn thinking on or off.
  std::optional<std::size_t> thinking_budget = {};  ///< After this many tokens of thinking, the answer starts.
  std::string variables = {};                       ///< More variables for the template, as a JSON object.
  bool parallel_calls = true;                       ///< If false, the reply ends after its first call.
  /// Whether the reply goes on with the last message, in place of starting a new one. By default it does if that is the
  /// assistant's and has no calls. Where it is not, `true` is an error.
  std::optional<bool> continue_final_message = {};
};

/// A rendered conversation.
struct ChatPrompt {
  std::string text = {};
  /// The parts of `text` that came from messages, where a marker's spelling is ordinary text. They leave out the
  /// assistant's markers of thinking and of calls.
  std::vector<TextRange> plain = {};
  std::optional<Message> continued =
      {};                              ///< The assistant's message that `text` ends in, if the reply goes on with it.
  bool ends_in_thinking = false;       ///< Whether the thinking of that message is still open.
  std::vector<Attachment> media = {};  ///< Each with the offset of its marker in `text`.

  /// The ids, with exactly one beginning-of-text token where the template or the tokenizer wants one. Throws if there
  /// are media, which need `Model::tokenize_chat`.
  std::vector<Token> encode(const Tokenizer& tokenizer) const;
};

/// How a model writes a tool call.
enum class ToolFormat : std::uint8_t {
  none,          ///< No call is looked for.
  hermes,        ///< `<tool_call>{"name": ..., "arguments": ...}</tool_call>`, also Qwen's.
  llama3,        ///< `{"name": ..., "parameters": ...}` at the start of the answer.
  mistral,       ///< `[TOOL_CALLS][{"name": ..., "arguments": ...}]`
  granite,       ///< `<|tool_call|>[{"name": ..., "arguments": ...}]`
  qwen_xml,      ///< `<tool_call><function=NAME><parameter=KEY>VALUE</parameter></function></tool_call>`
  lfm2,          ///< `<|tool_call_start|>[NAME(KEY="VALUE")]<|tool_call_end|>`
  gemma4,        ///< `<|tool_call>call:NAME{KEY:<|"|>VALUE<|"|>}<tool_call|>`
  mistral_args,  ///< `[TOOL_CALLS]NAME[ARGS]{"KEY": "VALUE"}`
  harmony,       ///< `<|channel|>commentary to=functions.NAME<|message|>{"KEY": "VALUE"}<|call|>`, as gpt-oss writes.
};

/// In the Harmony format a reply is several messages, and the header of each names its channel. This is where the
/// prompt leaves the reply: before a header, in the thinking, or in the answer.
enum class Channel : std::uint8_t { none, header, analysis, final };

/// The markers around a model's thinking, which comes first in a reply.
struct ThinkingFormat {
  std::string open = {};
  std::string close = {};  ///< Empty if the reply has no thinking.
  std::string gap = {};    ///< The whitespace between `close` and the answer.
  bool started = false;    ///< Whether the prompt has written `open` already.
  bool resumed = false;    ///< Whether the prompt has some of the thinking too, so that a space at the start counts.
};

struct ReplyFormat {
  ThinkingFormat thinking = {};
  ToolFormat tools = ToolFormat::none;
  /// Where a call has no marker, only these tools make one. Where a value has no type, their schemas give it.
  std::vector<Tool> declared = {};
  /// Whether the answer is either calls or text, as under a constraint. What looks like a call within text stays text.
  bool calls_or_text = false;
  /// Whether decoding keeps each call that opens to its schema, as `ChatTurn::constrain` does. Arguments then stream as
  /// they are written, and a call that is cut short is not text.
  bool enforced = false;
  bool parallel_calls = true;       ///< If false, only the first call counts.
  std::string call_start = {};      ///< The start of a call that the prompt has written already.
  Channel channel = Channel::none;  ///< Unless it is `none`, the channels take the place of `thinking`.
};

/// A model's Jinja chat template, rendered as transformers renders it. Copies are cheap, and safe from any thread.
class ChatTemplate {
 public:
  /// `source` is Jinja, or the text of a JSON file that has a `chat_template`, such as `tokenizer_config.json`.
  /// `special_tokens` are variables such as `bos_token`. Throws if `source` does not parse.
  explicit ChatTemplate(std::string_view source, std::map<std::string, std::string> special_tokens = {});

  /// The prompt that a chat uses: `render`, with the messages adapted so that the template loses none of them. Throws
  /// if it would still ignore a message or a variable. With `tokenizer`, the assistant's text keeps each marker that
  /// the model can write and that has nothing to do with turns, so its tokens are those that were generated.
  /// With `open_reply`, the text ends where the assistant writes next, which may be within the last message.
  /// Messages with media need the model's `media_encoder`.
  ChatPrompt apply(std::span<const Message> messages, const ChatOptions& options = {}, bool open_reply = true,
                   const Tokenizer* tokenizer = nullptr, const MediaEncoder* media_encoder = nullptr) const;

  /// Runs the template on the messages as they are. With `open_reply`, the text ends where the assistant starts to
  /// write. Throws if the template refuses the messages.
  ChatPrompt render(std::span<const Message> messages, const ChatOptions& options = {}, bool open_reply = true) const;

  /// `messages` with all that the template would leave out of tools, calls and results written into their text.
  /// A template that knows no tools, or whose notation is not a `ToolFormat`, gets them in the Hermes form.
  std::vector<Message> spell_out_tools(std::span<const Message> messages, std::span<const Tool> tools) const;

  /// The form of the reply to `prompt`, which was rendered with `options`.
  ReplyFormat reply_format(const ChatPrompt& prompt, const ChatOptions& options = {}) const;

  /// The Jinja. Of several in a JSON file, the default one.
  const std::string& source() const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

/// A part of a call as it streams. Joined, the `arguments` of one index equal those of the finished call. A call that
/// has deltas but never comes whole was cut short, and is the reply's last.
struct ToolCallDelta {
  std::size_t index = 0;       ///< Counts the calls of the reply from 0.
  std::string id = {};         ///< Only in a call's first delta.
  std::string name = {};       ///< Likewise.
  std::string arguments = {};  ///< The next part of the JSON text. It is valid UTF-8, and may be empty in the first.

  bool operator==(const ToolCallDelta&) const = default;
};

/// A part of a reply as it streams. Joined, the parts of each kind equal those of the finished message.
struct ReplyPiece {
  std::string text = {};
  std::string thinking = {};
  std::vector<ToolCall> tool_calls = {};  ///< Each comes whole, as soon as it is known to be well formed.
  /// What the model wrote: the candidate, tokens and finish reason. That is `length` where a stop string cuts a call.
  Piece raw = {};
  std::vector<ToolCallDelta> call_deltas = {};  ///< The same calls as they are written, after this piece's text.
};

using ReplyCallback = std::function<void(const ReplyPiece&)>;

/// Splits the pieces of one candidate into thinking, answer and tool calls. The result does not depend on where the
/// pieces are cut. Unless calls are `enforced`, what looks like one but is broken or unfinished stays in the text.
class ReplyParser {
 public:
  /// Markers that are control tokens add nothing to a piece's text, so only a parser with the tokenizer sees them.
  /// The ids of calls are nine letters and digits, drawn from `id_seed`.
  explicit ReplyParser(const ReplyFormat& format, std::shared_ptr<const Tokenizer> tokenizer = {},
                       std::uint64_t id_seed = 0);
  ReplyParser(ReplyParser&& other) noexcept;
  ReplyParser& operator=(ReplyParser&& other) noexcept;
  ~ReplyParser();

  /// Returns what is now certain. A piece with a finish reason releases all that was held back.
  ReplyPiece push(const Piece& piece);

  /// All that `push` has returned, joined.
  const Message& message() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dunnock
