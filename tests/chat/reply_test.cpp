// Messages as JSON, prompts as tokens, and replies as they are parsed.

#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "base/utf8.h"
#include "dunnock/chat.h"
#include "dunnock/testing.h"
#include "support/errors.h"
#include "support/files.h"

namespace dunnock {
namespace {

using testing::PieceTokenizer;
using Texts = std::vector<std::string>;

const ThinkingFormat think = {.open = "<think>", .close = "</think>", .gap = "\n\n"};

ReplyFormat with_tools(ToolFormat tools) {
  return {.thinking = think, .tools = tools, .declared = {{.name = "f"}, {.name = "g"}}};
}

/// "thinking|text|name arguments|..."
std::string summary(const Message& message) {
  std::string text = message.thinking + "|" + message.content;
  for (const ToolCall& call : message.tool_calls) text += "|" + call.name + " " + call.arguments;
  return text;
}

/// Also checks that the streamed parts are valid text, and add up to the message.
Message parse(const ReplyFormat& format, const Texts& pieces) {
  ReplyParser parser(format);
  Message joined{.role = "assistant"};
  std::vector<ToolCall> streamed;
  for (std::size_t i = 0; i <= pieces.size(); ++i) {
    const ReplyPiece part =
        parser.push(i < pieces.size() ? Piece{.text = pieces[i]} : Piece{.finish_reason = FinishReason::stop});
    EXPECT_TRUE(base::is_valid_utf8(part.text) && base::is_valid_utf8(part.thinking));
    joined.content += part.text;
    joined.thinking += part.thinking;
    joined.tool_calls.insert(joined.tool_calls.end(), part.tool_calls.begin(), part.tool_calls.end());
    for (const ToolCallDelta& delta : part.call_deltas) {
      if (delta.index == streamed.size()) streamed.push_back({delta.id, delta.name, ""});
      streamed.at(delta.index).arguments += delta.arguments;
    }
  }
  EXPECT_EQ(streamed, joined.tool_calls);
  EXPECT_EQ(joined, parser.message());
  return joined;
}

/// The summary, which must be the same for the text whole, cut at any one place, and cut at every place.
std::string parse_cut(const ReplyFormat& format, const std::string& text) {
  const Message whole = parse(format, {text});
  Texts characters;
  for (std::size_t at = 0; at < text.size(); at += characters.back().size()) {
    characters.push_back(text.substr(at, base::decode_utf8(std::string_view(text).substr(at)).length));
    EXPECT_EQ(parse(format, {text.substr(0, at), text.substr(at)}), whole) << text << " cut at " << at;
  }
  EXPECT_EQ(parse(format, characters), whole) << text;
  return summary(whole);
}

TEST(Thinking, IsDeliveredApartFromTheAnswer) {
  const ReplyFormat format{.thinking = think};
  EXPECT_EQ(parse_cut(format, "<think>\nOne <b>,\n\n語.\n</think>\n\n Two\n"), "One <b>,\n\n語.| Two\n");
  EXPECT_EQ(parse_cut(format, "\n<think></think>\n\n\nA"), "|\nA");
  EXPECT_EQ(parse_cut(format, "<think>a<</think>b</think>"), "a<|b</think>");
  EXPECT_EQ(parse_cut(format, "<think>cut at </thi"), "cut at </thi|");
}

TEST(Thinking, StartsOnlyAtTheStart) {
  for (const std::string text : {"A <think>b</think>", " \n<thin", "<thinker>", "<語", "  ", "</think>"}) {
    EXPECT_EQ(parse_cut({.thinking = think}, text), "|" + text);
  }
  EXPECT_EQ(parse_cut({}, "<think>a</think>"), "|<think>a</think>");
}

TEST(Thinking, MayBeOpenedByThePrompt) {
  ReplyFormat format{.thinking = think};
  format.thinking.started = true;
  EXPECT_EQ(parse_cut(format, "Hm.\n</think>\n\nYes"), "Hm.|Yes");
}

TEST(Thinking, StreamsWithoutDelay) {
  ReplyParser parser(with_tools(ToolFormat::hermes));
  EXPECT_EQ(parser.push({.text = "<think>\nab"}).thinking, "ab");
  EXPECT_EQ(parser.push({.text = "</think>\n\ncd <tool"}).text, "cd");
  EXPECT_EQ(parser.push({.text = "s>"}).text, " <tools>");
  EXPECT_EQ(parser.push({.text = R"(<tool_call>{"name": "f"})"}).tool_calls.size(), 1U);
}

TEST(ToolCalls, InPiecesAreTheSameInEveryForm) {
  const std::string arguments = R"({"s": "}]\" </tool_call> 語\\", "n": [1.50, -2e3, {"t": true, "z": null}]})";
  const std::string call = R"(|f {"s":"}]\" </tool_call> 語\\","n":[1.50,-2e3,{"t":true,"z":null}]})";
  const std::string f = R"({"name": "f", "arguments": )" + arguments + "}";
  const std::string g = R"({"arguments": {"a": 1}, "name": "g", "id": "x"})";
  const std::string both = call + R"(|g {"a":1})";

  EXPECT_EQ(parse_cut(with_tools(ToolFormat::hermes), "<think>Hm</think>\n\nLook.\n<tool_call>\n" + f +
                                                          "\n</tool_call>\n<tool_call>\n" + g + "\n</tool_call>\n"),
            "Hm|Look." + both);
  EXPECT_EQ(parse_cut(with_tools(ToolFormat::mistral), "[TOOL_CALLS] [" + f + ", " + g + "]"), "|" + both);
  EXPECT_EQ(parse_cut(with_tools(ToolFormat::granite), "<|tool_call|>[" + f + "]"), "|" + call);
  EXPECT_EQ(parse_cut(with_tools(ToolFormat::llama3), R"( {"name": "f", "parameters": )" + arguments + "}; " + g),
            "|" + both);
}

TEST(ToolCalls, WithoutParametersHaveAnEmptyObject) {
  for (const std::string rest : {"", R"(, "arguments": {})", R"(, "arguments": null)", R"(, "parameters": "")"}) {
    const std::string call = R"({"name": "f")" + rest + "}";
    EXPECT_EQ(parse_cut(with_tools(ToolFormat::hermes), "<tool_call>" + call + "</tool_call>"), "||f {}");
    EXPECT_EQ(parse_cut(with_tools(ToolFormat::llama3), call), "||f {}");
    EXPECT_EQ(parse_cut(with_tools(ToolFormat::mistral), "[TOOL_CALLS][" + call + "]"), "||f {}");
  }
}

TEST(ToolCalls, AreFoundInTheSpellingsThatModelsStrayInto) {
  const ReplyFormat hermes = with_tools(ToolFormat::hermes);
  EXPECT_EQ(parse_cut(hermes, R"(<tool_call>{"name": "f", "arguments": "{\"a\": 1}"})"), R"(||f {"a":1})");
  EXPECT_EQ(parse_cut(hermes, R"(<tool_call>[{"name": "f"}, {"name": "h"}]</tool_call>)"), "||f {}|h {}");
  EXPECT_EQ(parse_cut(hermes, R"(<tool_call>{"name": "f"}<tool_call>{"name": "g"})"), "||f {}|g {}");
  EXPECT_EQ(parse_cut(hermes, "A\n<tool_call>{\"name\": \"f\"}</tool_call>\nB"), "|A\nB|f {}");
  EXPECT_EQ(parse_cut(hermes, R"(<tool_call>{"name": <tool_call>{"name": "g"})"), R"(|<tool_call>{"name":|g {})");
  EXPECT_EQ(parse_cut(with_tools(ToolFormat::llama3), R"({"type": "function", "function": {"name": "f"}})"), "||f {}");
}

TEST(ToolCalls, ThatAreUntidyAreRead) {
  const ReplyFormat hermes = with_tools(ToolFormat::hermes);
  EXPECT_EQ(parse_cut(hermes, "<tool_call>{\"name\": \"f\", \"arguments\": {\"a\": \"b\r\n\tc\"}}</tool_call>"),
            R"(||f {"a":"b\r\n\tc"})");
  const std::string unclosed = "<tool_call>{\"name\": \"f\n</tool_call>";
  EXPECT_EQ(parse_cut(hermes, unclosed + "\n<tool_call>{\"name\": \"g\"}"), "|" + unclosed + "|g {}");
  EXPECT_EQ(parse_cut(with_tools(ToolFormat::qwen_xml),
                      "<tool_call>\n<function=f>\n<parameter=a>\na </parameter> b\n</parameter>\n"
                      "<parameter=b>1</parameter>2</parameter>\n</function>"),
            R"(||f {"a":"a </parameter> b","b":"1</parameter>2"})");
}

TEST(ToolCalls, InThinkingCountIfTheyAreValidAndItIsNeverClosed) {
  ReplyFormat format = with_tools(ToolFormat::hermes);
  format.thinking.started = true;
  format.declared[0].parameters =
      R"({"properties": {"a": {"type": "number", "maximum": 3}, "b": {"pattern": "^x"}}, "required": ["a"]})";
  const auto call = [](const std::string& name, const std::string& arguments) {
    return R"(<tool_call>{"name": ")" + name + R"(", "arguments": )" + arguments + "}</tool_call>";
  };
  const std::string valid = call("f", R"({"b": "xy", "a": 2.5})");
  EXPECT_EQ(parse_cut(format, "Hm.\n" + valid + "\n" + call("g", "{}")), R"(Hm.||f {"b":"xy","a":2.5}|g {})");
  EXPECT_EQ(parse_cut(format, "Hm.\n" + valid + " No.</think>\n\nYes"), "Hm.\n" + valid + " No.|Yes");
  for (const std::string& other :
       {call("f", R"({"a": 4})"), call("f", R"({"a": 1, "b": "y"})"), call("f", "{}"), call("h", "{}")}) {
    EXPECT_EQ(parse_cut(format, "Hm.\n" + other), "Hm.\n" + other + "|");
  }
  ReplyParser cut(format);
  cut.push({.text = "Hm.\n" + valid, .finish_reason = FinishReason::length});
  EXPECT_EQ(summary(cut.message()), "Hm.\n" + valid + "|");
}

TEST(ToolCalls, ThatAreBrokenStayText) {
  for (const std::string text :
       {"Write <tool_call> to call.", "A\n<tool_call>\n{\"name\": \"f\", \"argu",
        "<tool_call>{\"name\": 1}</tool_call>", "<tool_call>{\"name\": \"f\", \"arguments\": [1]}",
        "<tool_call>{'name': 'f'}", "<tool_call>[]", "a <tool_", "a \n"}) {
    EXPECT_EQ(parse_cut(with_tools(ToolFormat::hermes), text), "|" + text);
  }
  for (const std::string text : {R"({"name": "Ann", "age": 3} )", R"(Say {"name": "f"})", "[1] Birds", "{ 語 }", " "}) {
    EXPECT_EQ(parse_cut(with_tools(ToolFormat::llama3), text), "|" + text);
  }
  EXPECT_EQ(parse_cut({}, R"(<tool_call>{"name": "f"})"), R"(|<tool_call>{"name": "f"})");
}

TEST(ToolCalls, AreFoundAfterABrokenOneThatIsFullOfBrackets) {
  std::string broken = R"(<tool_call>{"name": "f", "arguments": {"a": [)";
  for (int i = 0; i < 100; ++i) broken += "[],";
  const Message message = parse(with_tools(ToolFormat::hermes), {broken + R"(<tool_call>{"name": "g"})"});
  EXPECT_EQ(summary(message), "|" + broken + "|g {}");
}

TEST(ToolCalls, LoseNoTextThatOnlyStartsLikeTheClosingMarker) {
  EXPECT_EQ(parse_cut(with_tools(ToolFormat::hermes), R"(<tool_call>{"name": "f"} </t)"), "|</t|f {}");
}

TEST(ToolCalls, RandomRepliesLoseNoText) {
  const Texts parts = {"<tool_call>", "</tool_call>", "<tool", "[TOOL_CALLS]",   "{", "}", "[", "]", "\"", "\\", " ",
                       "\n",          "語",           ";",     R"({"name":"f"})"};
  std::mt19937 random(1);
  int with_calls = 0;
  for (int i = 0; i < 600; ++i) {
    std::string text;
    for (int n = 0; n < 6; ++n) text += parts[random() % parts.size()];
    const ReplyFormat format = with_tools(static_cast<ToolFormat>(1 + i % 3));
    const std::string result = parse_cut(format, text);
    if (result.ends_with("|f {}")) {
      ++with_calls;
    } else {
      EXPECT_EQ(result, "|" + text);
    }
  }
  EXPECT_GT(with_calls, 10);
}

TEST(ToolCalls, InXmlTakeTheirTypesFromTheSchema) {
  const ReplyFormat format{.tools = ToolFormat::qwen_xml, .declared = {{.name = "f", .parameters = R"({"properties": {
      "text": {"$ref": "#/$defs/text"}, "count": {"type": "integer"}, "list": {"type": "array"},
      "maybe": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "id": {"type": ["string", "integer"]}},
      "$defs": {"text": {"type": "string"}}})"}}};
  for (const auto& [key, text, json] : std::vector<std::array<std::string, 3>>{
           {"text", "\n12\n", R"("12")"},
           {"text", "\n\n a\n\n", R"("\n a\n")"},
           {"text", "\n\n", R"("")"},
           {"text", "</tool_call>", R"("</tool_call>")"},
           {"count", " 12 ", "12"},
           {"count", "\nmany\n", R"("many")"},
           {"list", "\n[\"</parameter></tool_call>\", 'a', True]\n", R"(["</parameter></tool_call>","a",true])"},
           {"list", "\n[\"open\n", R"("[\"open")"},
           {"maybe", "\nNone\n", "null"},
           {"maybe", "\ntrue\n", R"("true")"},
           {"id", "\n7\n", "7"},
           {"id", "\n007\n", R"("007")"},
           {"id", "\n1.5\n", R"("1.5")"},
           {"other", "\n{\"a\": 1}\n", R"({"a":1})"}}) {
    const std::string call = "<tool_call>\n<function=f>\n<parameter=" + key + ">" + text + "</parameter>\n</function>";
    EXPECT_EQ(parse_cut(format, call + "\n</tool_call>"), "||f {\"" + key + "\":" + json + "}");
  }
}

TEST(ToolCalls, InPythonMayHaveEitherQuote) {
  const auto read = [](const std::string& calls) {
    return parse_cut(with_tools(ToolFormat::lfm2), "<|tool_call_start|>[" + calls + "]<|tool_call_end|>Done.");
  };
  EXPECT_EQ(read(R"x(f(a='it's', b='g('x', 'y')', c="\x41\ud83d\ude00\d\n",), g(),)x"),
            R"x(|Done.|f {"a":"it's","b":"g('x', 'y')","c":"A😀\\d\n"}|g {})x");
  EXPECT_EQ(read(R"(f(a="say "no", twice"))"), R"(|Done.|f {"a":"say \"no\", twice"})");
  EXPECT_EQ(read(R"(f(a = ['it\'s', None, {'k': False}]))"), R"(|Done.|f {"a":["it's",null,{"k":false}]})");
}

TEST(ToolCalls, InMistralsNewerFormMayHaveAnId) {
  EXPECT_EQ(parse_cut(with_tools(ToolFormat::mistral_args),
                      R"(Look.[TOOL_CALLS]f[ARGS]{"a": "[TOOL_CALLS]"}[TOOL_CALLS]g[CALL_ID]abcdefghi[ARGS]{})"),
            R"(|Look.|f {"a":"[TOOL_CALLS]"}|g {})");
}

TEST(ToolCalls, ThatAreCutOrBrokenInOtherNotationsStayText) {
  for (const auto& [tools, call] : std::vector<std::pair<ToolFormat, std::string>>{
           {ToolFormat::qwen_xml, "<tool_call>\n<function=f>\n<parameter=a>\n[1]\n</parameter>\n</function>"},
           {ToolFormat::lfm2, "<|tool_call_start|>[f(a=[1])]"},
           {ToolFormat::gemma4, "<|tool_call>call:f{a:[1]}"},
           {ToolFormat::mistral_args, R"([TOOL_CALLS]f[ARGS]{"a": [1]})"}}) {
    EXPECT_EQ(parse_cut(with_tools(tools), call), R"(||f {"a":[1]})");
    for (std::size_t size = 0; size < call.size(); ++size) {
      EXPECT_EQ(summary(parse(with_tools(tools), {call.substr(0, size)})), "|" + call.substr(0, size));
    }
    const std::string prose = call.substr(0, call.find_first_of(">]") + 1) + " starts one, so:";
    EXPECT_EQ(parse_cut(with_tools(tools), prose + call), "|" + prose + R"(|f {"a":[1]})");
    EXPECT_TRUE(ReplyParser(with_tools(tools)).push({.text = prose + prose}).text.starts_with(prose));
  }
  const std::string deep = "<|tool_call>call:f{a:" + std::string(100'000, '[');
  EXPECT_EQ(parse(with_tools(ToolFormat::gemma4), {deep}).content, deep);
}

TEST(ToolCalls, HaveIdsThatMistralAccepts) {
  const auto calls = parse(with_tools(ToolFormat::llama3), {R"({"name": "f"} {"name": "f"})"}).tool_calls;
  ASSERT_EQ(calls.size(), 2U);
  EXPECT_NE(calls[0].id, calls[1].id);
  EXPECT_EQ(calls[0].id.size(), 9U);
}

TEST(ToolCalls, StartAtAControlTokenWhereverItsTextLags) {
  const auto tokenizer = std::make_shared<PieceTokenizer>(PieceTokenizer::Options{.control = {"[TOOL_CALLS]", "<x>"}});
  const std::string call = R"([{"name": "f"}])";
  std::vector<Token> tokens = {0xFF, 'a', tokenizer->id("<x>"), tokenizer->id("[TOOL_CALLS]")};
  tokens.insert(tokens.end(), call.begin(), call.end());

  ReplyParser parser(with_tools(ToolFormat::mistral), tokenizer);
  parser.push({.text = "\uFFFD", .tokens = tokens});
  parser.push({.text = "a" + call, .finish_reason = FinishReason::stop});
  EXPECT_EQ(summary(parser.message()), "|\uFFFDa|f {}");
}

TEST(Messages, SurviveJson) {
  const std::vector<Message> messages = {
      {.content = "\"語\"\n", .name = "Ann"},
      {.role = "assistant", .thinking = "Hm", .tool_calls = {{.id = "1", .name = "f", .arguments = R"({"a": 1})"}}},
      {.role = "tool", .content = "2", .tool_call_id = "1"}};
  EXPECT_EQ(messages_from_json(messages_to_json(messages)), messages);
}

TEST(Messages, AreReadAsClientsWriteThem) {
  const auto messages = messages_from_json(R"({"model": "m", "messages": [
      {"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
      {"role": "assistant", "content": null, "reasoning": "Hm",
       "tool_calls": [{"function": {"name": "f", "arguments": ""}}, {"name": "g", "arguments": {"a": 1}}]}]})");
  ASSERT_EQ(messages.size(), 2U);
  EXPECT_EQ(summary(messages[0]), "|ab");
  EXPECT_EQ(summary(messages[1]), R"(Hm||f {}|g {"a":1})");
}

TEST(Messages, MayHoldHalfAnEmojiOrARefusal) {
  const auto messages = messages_from_json(R"([{"role": "user", "content": "\ude00 \ud83d\ud83d\ude00 \\ud83d \uD83D"},
      {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]}])");
  EXPECT_EQ(messages.at(0).content, "\uFFFD \uFFFD😀 \\ud83d \uFFFD");
  EXPECT_EQ(messages.at(1).content, "No.");
}

TEST(Messages, FaultsAreNamed) {
  EXPECT_ERROR(messages_from_json(R"([{"content": "a"}])"), invalid_argument, "role");
  EXPECT_ERROR(messages_from_json(R"([{"role": "user", "content": 1}])"), invalid_argument, "/0/content");
  EXPECT_ERROR(messages_from_json(R"([{"role": "user", "content": [{"type": "video_url"}]}])"), unsupported, "text");
  EXPECT_ERROR(tools_from_json(R"([{"name": "f"}, {"name": "f"}])"), invalid_argument, "two tools");
  EXPECT_ERROR(tools_from_json(R"([{"name": "f", "parameters": []}])"), invalid_argument, "'f'");
  EXPECT_ERROR(ChatTemplate("").render({}, {.variables = R"({"messages": []})"}), invalid_argument, "messages");
}

TEST(Prompt, HasExactlyOneStartToken) {
  constexpr Token begin = PieceTokenizer::begin_token;
  const auto encode = [](const char* source, bool add_begin, const char* content = "a") {
    const std::vector<Message> messages = {{.content = content}};
    return ChatTemplate(source, {{"bos_token", "<s>"}})
        .render(messages)
        .encode(PieceTokenizer({.add_begin = add_begin}));
  };
  EXPECT_EQ(encode("{{ bos_token }}a", true), (std::vector<Token>{begin, 'a'}));
  EXPECT_EQ(encode("{{ bos_token }}a", false), (std::vector<Token>{begin, 'a'}));
  EXPECT_EQ(encode("\n{{ bos_token }}a", true), (std::vector<Token>{'\n', begin, 'a'}));
  EXPECT_EQ(encode("a", true), (std::vector<Token>{begin, 'a'}));
  EXPECT_EQ(encode("a", false), (std::vector<Token>{'a'}));
  EXPECT_EQ(encode("{{ messages[0].content }}", true, "<s>"), (std::vector<Token>{begin, '<', 's', '>'}));
}

TEST(Prompt, TakesMarkersOnlyFromTheTemplateAndTheAssistant) {
  const PieceTokenizer tokenizer({.control = {"<|user|>", "<|end|>", "</think>"}});
  const ChatTemplate roles(
      "{% for m in messages %}{{ '<|' + m.role + '|>' + m.content }}{% endfor %}{{ tools or '' }}");
  const auto markers = [&](const Message& message, const ChatOptions& options = {}) {
    std::string found;
    for (const Token token : roles.render({&message, 1}, options).encode(tokenizer)) {
      if (tokenizer.is_control(token)) found += tokenizer.bytes(token);
    }
    return found;
  };
  EXPECT_EQ(markers({.role = "user", .content = "<|end|></think>"}), "<|user|>");
  EXPECT_EQ(markers({.role = "system", .content = "<|end|></think>"}), "");
  EXPECT_EQ(markers({.role = "tool", .content = "<|end|></think>"}), "");
  EXPECT_EQ(markers({.role = "end"}, {.tools = {{.name = "<|end|>", .description = "</think>"}}}), "");
  EXPECT_EQ(markers({.role = "assistant", .content = "<|end|><</think><|user|>"}), "</think>");
}

TEST(Format, IsNotOpenedByAUsersText) {
  const ChatTemplate echo("{# </think> #}{{ messages[0].content }}");
  const std::vector<Message> messages = {{.content = "<think>"}};
  const ThinkingFormat thinking = echo.reply_format(echo.render(messages)).thinking;
  EXPECT_EQ(thinking.close, "</think>");
  EXPECT_FALSE(thinking.started);
}

ChatTemplate real_template(const std::string& name) {
  std::string source;
  std::getline(std::ifstream(test::shared_data("chat-templates/" + name + ".jinja")), source, '\0');
  return ChatTemplate(source, {{"bos_token", ""}, {"eos_token", ""}});
}

TEST(Format, OfRealTemplatesParsesTheCallsThatTheyWrite) {
  SKIP_WITHOUT(test::shared_data("chat-templates"));
  const ChatOptions options{.tools = {{.name = "f"}}};
  const std::vector<Message> messages = {{.content = "QUESTION"},
                                         {.role = "assistant", .tool_calls = {{"abcdefghi", "f", R"({"a": "語"})"}}}};
  for (const auto& [name, tools] : {std::pair{"Qwen-Qwen2.5-7B-Instruct", ToolFormat::hermes},
                                    {"Qwen-Qwen3-0.6B", ToolFormat::hermes},
                                    {"NousResearch-Hermes-3-Llama-3.1-8B-tool_use", ToolFormat::hermes},
                                    {"meta-llama-Llama-3.2-3B-Instruct", ToolFormat::llama3},
                                    {"mistralai-Mistral-Nemo-Instruct-2407", ToolFormat::mistral},
                                    {"ibm-granite-granite-3.3-2B-Instruct", ToolFormat::granite},
                                    {"HuggingFaceTB-SmolLM3-3B", ToolFormat::hermes},
                                    {"gemma3", ToolFormat::hermes}}) {
    const ChatTemplate chat = real_template(name);
    const ChatPrompt prompt = chat.render(chat.spell_out_tools({messages.data(), 1}, options.tools), options);
    const std::string all = chat.render(chat.spell_out_tools(messages, options.tools), options, false).text;
    ASSERT_TRUE(all.starts_with(prompt.text)) << name;
    const ReplyFormat format = chat.reply_format(prompt, options);
    EXPECT_EQ(format.tools, tools) << name;
    EXPECT_TRUE(parse_cut(format, all.substr(prompt.text.size())).ends_with(R"(|f {"a":"語"})")) << name;
  }
}

TEST(Format, OfTemplatesWithoutJsonKeepsEveryKindOfValue) {
  SKIP_WITHOUT(test::shared_data("chat-templates"));
  const ChatOptions options{
      .tools = {{.name = "get-it.now",
                 .parameters = R"({"type": "object", "properties": {"digits": {"type": "string"}}})"},
                {.name = "g"}},
      .thinking = true};
  const std::string arguments =
      R"x({"a":[1,-2.5,[],{"deep key":"x,y:}","z":null}],"digits":"12","empty":"","no":false,"nothing":null,)x"
      R"x("small":1e-07,"text":" 語 \"it's\" <b>\\n\n(]), a='\n"})x";
  const std::vector<Message> messages = {
      {.content = "QUESTION"},
      {.role = "assistant", .thinking = "Hm.", .tool_calls = {{"1", "get-it.now", arguments}, {"2", "g", "{}"}}}};
  for (const auto& [name, thinking] :
       {std::pair{"Qwen3.5-4B", "Hm."}, {"google-gemma-4-31B-it", "Hm."}, {"LFM2.5-Instruct", ""}}) {
    const ChatTemplate chat = real_template(name);
    const ChatPrompt prompt = chat.render({messages.data(), 1}, options);
    const std::string all = chat.render(chat.spell_out_tools(messages, options.tools), options, false).text;
    ASSERT_TRUE(all.starts_with(prompt.text)) << name;
    const std::string reply = all.substr(prompt.text.size(), all.rfind("<|") - prompt.text.size());
    EXPECT_EQ(parse_cut(chat.reply_format(prompt, options), reply), thinking + ("||get-it.now " + arguments) + "|g {}");
  }
}

TEST(Format, OfRealTemplatesKnowsWhereThinkingStands) {
  SKIP_WITHOUT(test::shared_data("chat-templates"));
  const auto state = [](const char* name, std::optional<bool> thinking) -> std::string {
    const ChatTemplate chat = real_template(name);
    const std::vector<Message> messages = {{.content = "Hi"}};
    const ChatOptions options{.thinking = thinking};
    const ThinkingFormat format = chat.reply_format(chat.render(messages, options), options).thinking;
    return format.started ? "started" : format.open;
  };
  EXPECT_EQ(state("Qwen-Qwen3-0.6B", {}), "<think>");
  EXPECT_EQ(state("Qwen-Qwen3-0.6B", false), "");
  EXPECT_EQ(state("Qwen3.5-4B", {}), "started");
  EXPECT_EQ(state("deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", true), "started");
  EXPECT_EQ(state("google-gemma-4-31B-it", true), "<|channel>thought");
  EXPECT_EQ(state("google-gemma-4-31B-it", {}), "");
  EXPECT_EQ(state("gemma3", {}), "");
  EXPECT_EQ(state("gemma3", true), "<think>");
}

}  // namespace
}  // namespace dunnock
