// An input is a digit for the form of calls, a digit for the kind of thinking (plus 4 under a constraint), and a reply.
// The reply is also parsed as if it had been enforced, which most are not fit to be.

#include <algorithm>
#include <random>

#include "base/utf8.h"
#include "chat/channels/markers.h"
#include "chat/markers.h"
#include "chat/messages.h"
#include "chat/tools/notation.h"
#include "dunnock/chat.h"
#include "dunnock/testing.h"
#include "fuzz/fuzz.h"
#include "text/utf8_stream.h"

namespace dunnock::fuzz {
namespace {

constexpr int forms = static_cast<int>(ToolFormat::harmony) + 1;

ReplyFormat format_of(unsigned char form, unsigned char thinking) {
  const ThinkingFormat kinds[] = {{},
                                  {.open = "<think>", .close = "</think>", .gap = "\n\n"},
                                  {.open = "<think>", .close = "</think>", .gap = "\n\n", .started = true},
                                  {.open = "<|channel>thought", .close = "<channel|>"}};
  return {
      .thinking = kinds[thinking % 4],
      .tools = static_cast<ToolFormat>(form % 16 % forms),
      .declared = {{.name = "f", .parameters = R"({"properties": {"s": {"type": "string"}, "n": {"$ref": "#/$defs/n"},
                            "o": {"anyOf": [{"type": "string"}, {"type": "array"}]}}, "$defs": {"n": {"type": "number"}}})"},
                   {.name = "g"}},
      .calls_or_text = (thinking & 4) != 0};
}

void join_deltas(const ReplyPiece& part, std::vector<ToolCall>& calls) {
  for (const ToolCallDelta& delta : part.call_deltas) {
    const bool is_first = delta.index == calls.size();
    require(is_first != delta.name.empty() && is_first != delta.id.empty(), "a call is not named just once");
    if (is_first) calls.push_back({delta.id, delta.name, ""});
    require(delta.index + 1 == calls.size() && base::is_valid_utf8(delta.arguments),
            "a delta is misplaced or not UTF-8");
    calls.back().arguments += delta.arguments;
  }
}

Message parse(const ReplyFormat& format, std::vector<Piece> pieces, std::shared_ptr<const Tokenizer> tokenizer = {}) {
  ReplyParser parser(format, std::move(tokenizer));
  pieces.push_back({.finish_reason = FinishReason::stop});
  Message joined{.role = "assistant"};
  std::vector<ToolCall> streamed;
  bool is_cut = false;
  for (const Piece& piece : pieces) {
    const ReplyPiece part = parser.push(piece);
    join_deltas(part, streamed);
    is_cut = part.raw.finish_reason == FinishReason::length;
    require(base::is_valid_utf8(part.text) && base::is_valid_utf8(part.thinking), "a piece is not UTF-8");
    joined.content += part.text;
    joined.thinking += part.thinking;
    joined.tool_calls.insert(joined.tool_calls.end(), part.tool_calls.begin(), part.tool_calls.end());
  }
  require(format.enforced || !is_cut, "a call that is not enforced is taken for cut");
  if (is_cut && streamed.size() > joined.tool_calls.size()) streamed.pop_back();
  require(streamed == joined.tool_calls, "the deltas do not add up to the calls");
  require(joined == parser.message(), "the pieces do not add up to the message");
  return joined;
}

Message parse_whole(const ReplyFormat& format, std::string_view text) {
  return parse(format, {{.text = std::string(text)}});
}

/// As a model writes it whose markers are control tokens. The text lags behind the tokens at random.
Message parse_as_tokens(const ReplyFormat& format, std::string_view text) {
  testing::PieceTokenizer::Options vocabulary;
  for (const std::string_view marker : chat::reply_markers(format.thinking, chat::notation_of(format.tools))) {
    if (!marker.empty()) vocabulary.control.emplace_back(marker);
  }
  if (format.channel != Channel::none) {
    vocabulary.control.assign(chat::channels::markers.begin(), chat::channels::markers.end());
  }
  const auto tokenizer = std::make_shared<const testing::PieceTokenizer>(vocabulary);
  std::minstd_rand random(text.size());
  std::vector<Piece> pieces(1);
  text::Utf8Stream stream;
  std::string lagging;
  for (const Token token : tokenizer->encode(text, {})) {
    pieces.back().tokens.push_back(token);
    if (!tokenizer->is_control(token)) stream.push(tokenizer->bytes(token), lagging);
    if (random() % 2 == 0) pieces.back().text += std::exchange(lagging, {});
    if (random() % 2 == 0) pieces.emplace_back();
  }
  pieces.back().text += lagging;
  return parse(format, pieces, tokenizer);
}

std::string without(std::string_view unwanted, std::string text) {
  std::erase_if(text, [&](char byte) { return unwanted.find(byte) != std::string_view::npos; });
  return text;
}

void check_thinking(const ThinkingFormat& format, const std::string& text, const Message& split) {
  const std::string all = without(chat::spaces, text);
  const std::string thought = (format.started ? "" : format.open) + without(chat::spaces, split.thinking);
  const bool has_none = split.thinking.empty() && split.content == text;
  require(has_none || all == thought + format.close + without(chat::spaces, split.content) ||
              (all == thought && split.content.empty()),
          "text is lost around the thinking");
}

/// What the content lacks of the answer must be calls, and nothing else.
void check_calls(const ReplyFormat& format, const std::string& answer, const Message& message) {
  for (const ToolCall& call : message.tool_calls) {
    require(!call.name.empty() && base::is_valid_utf8(call.name), "a call has no proper name");
    require(chat::parse_arguments(call).dump() == call.arguments, "a call's arguments are not compact JSON");
  }
  if (message.tool_calls.empty()) require(message.content == answer, "an answer without calls has changed");
  std::size_t at = 0;
  for (const char byte : message.content) {
    at = answer.find(byte, at);
    require(at++ != std::string::npos, "the content has text that the answer lacks");
  }
  if (message.tool_calls.size() != 1) return;

  const chat::Notation& notation = chat::notation_of(format.tools);
  const std::string_view between = notation.open.empty() ? " \t\r\n;" : chat::spaces;
  const std::string all = without(between, answer);
  const std::string kept = without(between, message.content);
  bool explained = false;
  for (std::size_t before = 0; before <= kept.size() && all.starts_with(kept.substr(0, before)); ++before) {
    if (!all.ends_with(kept.substr(before))) continue;
    std::string_view gone = std::string_view(all).substr(before, all.size() - kept.size());
    if (gone.ends_with(notation.close)) gone.remove_suffix(notation.close.size());
    const bool ends = gone.ends_with('}') || gone.ends_with(']') || gone.ends_with("</function>");
    explained |= gone.starts_with(notation.open) && ends;
  }
  require(explained, "text is lost around a call");
}

/// However the text comes.
Message parse_every_way(const ReplyFormat& format, const std::string& text) {
  Message whole = parse_whole(format, text);

  std::vector<Piece> characters;
  for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(characters.back().text.size())) {
    characters.push_back({.text = std::string(rest.substr(0, base::decode_utf8(rest).length))});
  }
  require(parse(format, characters) == whole, "the result depends on where the pieces are cut");
  // The tokenizer's own control tokens would add nothing to the text.
  if (text.find("<s>") == std::string::npos && text.find("</s>") == std::string::npos) {
    require(parse_as_tokens(format, text) == whole, "the result differs where markers are control tokens");
  }

  ReplyFormat enforced = format;
  enforced.enforced = true;
  require(parse(enforced, characters) == parse_whole(enforced, text), "enforced calls depend on where pieces are cut");
  return whole;
}

}  // namespace

std::vector<std::string> seeds() {
  const std::vector<ToolCall> calls = {
      {.name = "f", .arguments = R"({"s": "a\"'\\ 語\n", "n": -2.5e3, "o": [true, null, {"k": "v"}]})"}, {.name = "g"}};
  std::vector<std::string> inputs = {
      "01 <think>\nHm <b>.\n</think>\n\nYes",
      "02Hm</think>No",
      "12Hm <tool_call>{\"name\": \"f\", \"arguments\": {\"s\": \"a\nb\"}}</tool_call>",
      "50<tool_call><function=f><parameter=s>a </parameter> b</parameter></function>",
      R"(14{"a": "<tool_call>{"name": "g"}"})",
      R"(24{"name": "g", "parameters": {}})",
      "03<|channel>thought\nHm<channel|>A",
      R"(10<tool_call>{"function": {"name": "f", "arguments": "{\"a\": 1}"}}<tool_call>{"name":)",
      R"(20{"name": "g"}; {"name": "h"})",
      R"x(60<|tool_call_start|>[f(s='it's', t="\x41\ud83d\ude00", u=None,),]<|tool_call_end|>)x",
      "90<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>final<|message|>A<|return|>",
      R"(91Hm<|end|><|start|>assistant<|channel|>commentary to=functions.f <|constrain|>json<|message|>{"n": 1}<|call|>)",
      R"(90 to=functions.g<|channel|>commentary json<|message|>{}<|end|><|channel|>commentary<|message|>A <|)",
      R"(80[TOOL_CALLS]g[CALL_ID]abcdefghi[ARGS]{})"};
  for (int form = 1; form < forms; ++form) {
    const chat::Notation& notation = chat::notation_of(static_cast<ToolFormat>(form));
    inputs.push_back(std::to_string(form) + "0" + chat::write_calls(notation, calls));
    inputs.push_back(std::to_string(form) + "2Hm</think>\n\n" + (notation.open.empty() ? "" : "Look.\n") +
                     chat::write_calls(notation, {calls.data(), 1}) + " Done.");
  }
  return inputs;
}

void run(std::string_view input) {
  if (input.size() < 2) return;
  const ReplyFormat format = format_of(input[0], input[1]);
  const std::string text = base::repair_utf8(input.substr(2));
  const Message whole = parse_every_way(format, text);
  if (format.tools == ToolFormat::harmony) {
    constexpr Channel starts[] = {Channel::header, Channel::analysis, Channel::final, Channel::header};
    parse_every_way({.tools = format.tools, .declared = format.declared, .channel = starts[input[1] & 3]}, text);
  }

  const Message split = parse_whole({.thinking = format.thinking}, text);
  check_thinking(format.thinking, text, split);
  if (split.thinking == whole.thinking) {
    check_calls(format, split.content, whole);
  } else {
    require(split.content.empty() && whole.content.empty() && !whole.tool_calls.empty(),
            "calls change closed thinking");
  }
}

}  // namespace dunnock::fuzz
