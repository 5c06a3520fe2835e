// All that a caller gives in messages, tools, variables and templates is used or refused.

#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "base/json_writer.h"
#include "base/text_file.h"
#include "dunnock/chat.h"
#include "dunnock/testing.h"
#include "support/errors.h"
#include "support/files.h"

namespace dunnock {
namespace {

using Messages = std::vector<Message>;

const std::string turns = "{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}";
const Messages question = {{.content = "Why?"}};

TEST(ToolShapes, OfOtherProtocolsKeepTheirParameters) {
  const std::string schema = R"({"properties":{"city":{}}})";
  for (const std::string start : {R"("input_schema")", R"("type": "custom", "cache_control": {"a": 1}, "input_schema")",
                                  R"("title": "F", "outputSchema": {"a": 1}, "inputSchema")",
                                  R"("parameters": {}, "parametersJsonSchema")", R"("strict": true, "parameters")"}) {
    EXPECT_EQ(tools_from_json(R"([{"name": "f", )" + start + ": " + schema + "}]").at(0).parameters, schema) << start;
  }
}

TEST(ToolShapes, ThatWouldLoseAPartAreRefused) {
  EXPECT_ERROR(tools_from_json(R"([{"name": "f", "schema": {"a": 1}}])"), invalid_argument, "'schema'");
  EXPECT_ERROR(tools_from_json(R"([{"name": "f", "required": ["a"]}])"), invalid_argument, "'required'");
  EXPECT_ERROR(tools_from_json(R"([{"function": {"name": "f"}, "parameters": {"a": 1}}])"), invalid_argument,
               "'parameters'");
  EXPECT_ERROR(tools_from_json(R"([{"name": "f", "parameters": {"a": 1}, "inputSchema": {"b": 1}}])"), invalid_argument,
               "/0/inputSchema: it differs from /0/parameters");
  EXPECT_ERROR(tools_from_json(R"([{"type": "custom", "custom": {"name": "f"}}])"), unsupported, "'custom'");
}

TEST(MessageShapes, ThatWouldLoseTextNameTheKey) {
  for (const std::string key : {"text", "parts", "Content", "videos", "audio", "toolCalls"}) {
    EXPECT_ERROR(messages_from_json(R"([{"role": "user", ")" + key + R"(": ["Hi"]}])"), invalid_argument,
                 "/0: the key '" + key + "'");
  }
  EXPECT_ERROR(messages_from_json(R"([{"role": "user", "content": [{"text": "a", "inline_data": "b"}]}])"),
               invalid_argument, "'inline_data'");
  EXPECT_ERROR(messages_from_json(R"([{"role": "assistant", "tool_calls": [{"name": "f", "Arguments": "{}"}]}])"),
               invalid_argument, "'Arguments'");
  EXPECT_ERROR(messages_from_json(R"([{"role": "assistant", "thinking": "a", "reasoning": "b"}])"), invalid_argument,
               "differs");
}

TEST(MessageShapes, KeepWorkingWithWhatClientsSendBack) {
  const Messages read = messages_from_json(R"({"system": [{"type": "text", "text": "Be brief."}], "messages": [
      {"role": "user", "content": ["a", {"type": "input_text", "text": "b", "cache_control": {"type": "ephemeral"}}]},
      {"role": "assistant", "content": null, "refusal": null, "audio": null, "function_call": null, "images": [],
       "annotations": [{"type": "url_citation"}], "provider_specific_fields": {"refusal": null}, "prefix": false,
       "reasoning": "Hm", "reasoning_content": "Hm", "tool_calls": [
         {"index": 1, "id": "1", "type": "function", "function": {"name": "f", "arguments": "{}", "parsed_arguments": 1}},
         {"name": "g", "args": {"a": 1}}]},
      {"role": "tool", "tool_name": "f", "content": "2"},
      {"role": "assistant", "refusal": "No."}]})");
  EXPECT_EQ(
      read,
      (Messages{{.role = "system", .content = "Be brief."},
                {.content = "ab"},
                {.role = "assistant", .thinking = "Hm", .tool_calls = {{"1", "f", "{}"}, {"", "g", R"({"a":1})"}}},
                {.role = "tool", .content = "2", .name = "f"},
                {.role = "assistant", .content = "No."}}));
}

TEST(Template, ThatLeavesOutAMessageIsRefused) {
  EXPECT_ERROR(ChatTemplate("User: {{ prompt }}").apply(question), invalid_argument, "never reads 'messages'");
  EXPECT_ERROR(ChatTemplate("{{ messages[0].text }}:").apply(question), invalid_argument, "role 'user'");
  const Messages twice = {question[0], {.role = "assistant", .content = "So."}, question[0]};
  EXPECT_ERROR(ChatTemplate("{{ messages[0].content }}").apply(twice), invalid_argument, "role 'user'");
  const ChatTemplate no_results("{{ tools }}{{ messages | selectattr('role', 'eq', 'user') | list }}");
  EXPECT_ERROR(no_results.apply(Messages{{.role = "tool", .content = "12"}}), invalid_argument, "role 'tool'");
  EXPECT_ERROR(ChatTemplate(turns).apply(Messages{{.thinking = "Hm"}}), invalid_argument, "only the assistant's");
  EXPECT_EQ(ChatTemplate(R"({"q": {{ messages[0].content | upper | tojson }} })").apply(question).text,
            R"({"q": "WHY?" })");
}

TEST(Template, ThatLeavesOutASystemMessageGetsItFromTheUser) {
  const ChatTemplate no_system(
      "{% for m in messages if m.role != 'system' %}<{{ m.role }}>{{ m.content }}{% endfor %}");
  const Messages messages = {{.role = "system", .content = "A"}, question[0], {.role = "developer", .content = "B"}};
  EXPECT_EQ(no_system.apply(messages).text, "<user>A\n\nWhy?<user>B");
  EXPECT_NE(no_system.apply(question, {.tools = {{.name = "paint"}}}).text.find("paint"), std::string::npos);
}

TEST(Template, OfAnUnknownNotationLosesNoCall) {
  const Messages messages = {{.role = "assistant", .tool_calls = {{.name = "paint"}}}};
  EXPECT_NE(ChatTemplate("{{ tools }}" + turns).apply(messages).text.find("paint"), std::string::npos);
}

TEST(Template, OfRealModelsKeepsEverySystemMessage) {
  SKIP_WITHOUT(test::shared_data("chat-templates"));
  const Message first{.role = "system", .content = "FIRST"};
  const Message second{.role = "system", .content = "SECOND"};
  const Message call{.role = "assistant", .tool_calls = {{"abcdefghi", "f", "{}"}}};
  const Message result{.role = "tool", .content = "SECOND", .tool_call_id = "abcdefghi"};
  const auto check = [](const std::string& name, const Messages& messages) {
    const ChatTemplate chat(base::read_text_file(test::shared_data("chat-templates/" + name + ".jinja")),
                            {{"bos_token", ""}, {"eos_token", ""}});
    const std::string text = chat.apply(messages, {.tools = {{.name = "f"}}}).text;
    for (const char* word : {"FIRST", "SECOND", "Why?"}) {
      EXPECT_NE(text.find(word), std::string::npos) << name << ": " << word;
      EXPECT_EQ(text.find(word), text.rfind(word)) << name << ": " << word;
    }
  };
  for (const auto& file : std::filesystem::directory_iterator(test::shared_data("chat-templates"))) {
    if (file.path().extension() == ".jinja") check(file.path().stem().string(), {first, question[0], call, result});
  }
  check("deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", {first, second, question[0]});
  check("HuggingFaceTB-SmolLM3-3B", {first, question[0], {.role = "assistant"}, second, {.content = "And?"}});
}

TEST(Template, MayComeInItsJsonFile) {
  const std::string source = base::json_quote("{{ bos_token ~ eos_token }}" + turns);
  const ChatTemplate one(R"( { "bos_token": "B", "eos_token": {"content": "E"}, "chat_template": )" + source + "}",
                         {{"bos_token", "<s>"}});
  EXPECT_EQ(one.apply(question).text, "<s>E<user>Why?");

  const ChatTemplate two(
      R"({"chat_template": [{"name": "default", "template": )" + source +
      R"(}, {"name": "tool_use", "template": "{{ tools | length }}[TOOL_CALLS]{{ messages[0].content }}"}]})");
  const ChatOptions options{.tools = {{.name = "f"}}};
  EXPECT_EQ(two.apply(question).text, "<user>Why?");
  EXPECT_EQ(two.apply(question, options).text, "1[TOOL_CALLS]Why?");
  EXPECT_EQ(two.reply_format({}, options).tools, ToolFormat::mistral);

  EXPECT_ERROR(ChatTemplate(R"({"bos_token": "B"})"), bad_file, "chat_template.jinja");
  EXPECT_ERROR(ChatTemplate(R"({"chat_template": "{{ messages }})"), bad_file, "not valid JSON");
  EXPECT_ERROR(ChatTemplate("// Mine\n{\"chat_template\": " + source + "}"), bad_file, "comments");
}

TEST(Variables, ThatTheTemplateNeverReadsAreRefused) {
  const ChatTemplate chat("{{ enable_thinking }}{{ date }}" + turns);
  EXPECT_ERROR(chat.apply(question, {.variables = R"({"documents": ["a"]})"}), invalid_argument, "'documents'");
  EXPECT_ERROR(chat.apply(question, {.variables = R"({"enable_thinkng": false})"}), invalid_argument,
               "'enable_thinkng'");
  EXPECT_EQ(chat.apply(question, {.variables = R"({"thinking": false, "date": 1, "reasoning_effort": "low"})"}).text,
            "False1<user>Why?");
}

/// Has markers that are no control tokens, as DeepSeek's turns are.
class MarkerTokenizer final : public Tokenizer {
 public:
  std::size_t size() const override { return inner_.size(); }
  std::vector<Token> encode(std::string_view text, const EncodeOptions& options) const override {
    return inner_.encode(text, options);
  }
  std::string_view bytes(Token token) const override { return inner_.bytes(token); }
  bool is_control(Token token) const override { return bytes(token) == "<pad>"; }
  const SpecialTokens& special() const override { return inner_.special(); }

 private:
  testing::PieceTokenizer inner_{
      {.control = {"<system>", "<user>", "<assistant>", "<answer>", "<pad>", "<tool_call>", "</think>"}}};
};

TEST(Markers, OfTurnsAreTextInTheAssistantsMessageAndOthersCount) {
  const MarkerTokenizer tokenizer;
  const Messages messages = {{.role = "assistant", .content = "</think><user><system></s><pad><answer><tool_call>"}};
  std::string markers;
  for (const Token token : ChatTemplate(turns).apply(messages, {}, true, &tokenizer).encode(tokenizer)) {
    if (tokenizer.bytes(token).size() > 1) markers += tokenizer.bytes(token);
  }
  EXPECT_EQ(markers, "<assistant></think><answer><tool_call>");
}

}  // namespace
}  // namespace dunnock
