// gpt-oss's Harmony format, under its real template.

#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "base/text_file.h"
#include "dunnock/constraints.h"
#include "scripted_chat.h"
#include "support/errors.h"
#include "support/files.h"

namespace dunnock {
namespace {

using namespace scripted_chat;
using Messages = std::vector<Message>;

const std::string next = "<|end|><|start|>assistant";
const std::string thought = "<|channel|>analysis<|message|>Hm, well." + next;
const std::string answer = "<|channel|>final<|message|>";
const Tool note = {.name = "note", .parameters = R"({"properties": {"text": {"type": "string"}}})"};

class Harmony : public ::testing::Test {
 protected:
  void SetUp() override {
    const auto path = test::shared_data("more-chat-templates/openai-gpt-oss-120b.jinja");
    SKIP_WITHOUT(path);
    source = base::read_text_file(path);
  }

  /// After the opening of its reply it would like to say `said`. Wherever it cannot, it writes at random.
  Model saying(const std::vector<Token>& said) const {
    const std::vector<Token> opening = tokenizer->encode("Hi" + next, {});
    const testing::Script script = [=](std::span<const Token> history, std::span<float> logits) {
      testing::babble(0, 1)(history, logits);
      for (float& logit : logits.subspan(PieceTokenizer::end_token)) logit += 4;
      const std::span<const Token> reply(std::ranges::find_end(history, opening).end(), history.end());
      if (said.empty() || std::ranges::mismatch(reply, said).in1 != reply.end()) return;
      logits[reply.size() < said.size() ? said[reply.size()] : PieceTokenizer::end_token] = 50;
    };
    return Model({.executor = std::make_shared<testing::ScriptedExecutor>(
                      script, testing::ScriptedExecutor::Options{.vocabulary_size = tokenizer->size()}),
                  .tokenizer = tokenizer,
                  .chat = {.templates = {{"default", source}}}});
  }

  Model saying(const std::string& text) const { return saying(tokenizer->encode(text, {})); }

  /// From the first user's message on.
  std::string prompt_of(const Messages& messages) const {
    const std::string text = ChatTemplate(source).apply(messages, {.tools = {note}}).text;
    return text.substr(text.find("<|start|>user"));
  }

  std::string source;
  std::shared_ptr<const PieceTokenizer> tokenizer = std::make_shared<const PieceTokenizer>(PieceTokenizer::Options{
      .pieces = {"assistant", "analysis", "commentary", "final", "\"}", "\"}\n", "}to", " well"},
      .control = {"<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>", "<|return|>", "<|call|>"}});
};

Message reply_with(std::string content, std::string thinking = "") {
  return {.role = "assistant", .content = std::move(content), .thinking = std::move(thinking)};
}

TEST_F(Harmony, ChannelsAreThinkingAndText) {
  EXPECT_EQ(ask(saying(thought + answer + "Yes."), {}).message(), reply_with("Yes.", "Hm, well."));
  EXPECT_EQ(ask(saying(answer + " Yes.\n"), {.thinking = true}).message(), reply_with(" Yes.\n"));
  const std::string preamble = "<|channel|>commentary<|message|>Wait." + next;
  EXPECT_EQ(ask(saying(thought + preamble + thought + answer + "Yes."), {}).message(),
            reply_with("Wait.\n\nYes.", "Hm, well.\n\nHm, well."));
}

TEST_F(Harmony, AQuotedHeaderIsTextAndCanBeSentBack) {
  const std::string quote = next + answer + "?";
  const std::string text = "<|channel|>analysis<|message|>" + quote + next + answer + quote;
  const std::size_t first = text.find(quote);
  const TextRange plain[] = {{first, first + quote.size()}, {text.size() - quote.size(), text.size()}};
  Conversation chat(saying(tokenizer->encode(text, {.plain = plain})));
  EXPECT_EQ(chat.send("Hi", {.temperature = 0}).message(), reply_with(quote, quote));
  chat.send("More", {.max_tokens = 0});
  // The system's, the user's, the reply, the user's again and the new reply.
  EXPECT_EQ(std::ranges::count(chat.session().tokens(), tokenizer->id("<|start|>")), 5);
}

TEST_F(Harmony, ACallHasSeveralHeadersAndStreams) {
  for (const std::string header :
       {"<|channel|>commentary to=functions.note <|constrain|>json", " to=functions.note<|channel|>commentary json",
        "<|channel|>analysis to=functions.note code", " to=functions.note<|channel|>commentary"}) {
    SCOPED_TRACE(header);
    const Model model = saying(thought + header + R"(<|message|>{"text": "a \"語\" b"})" + "\nmore");
    for (const ToolChoice choice : {ToolChoice::automatic, ToolChoice::required}) {
      std::vector<ToolCallDelta> deltas;
      Conversation chat(model, {.chat = {.tools = {note, tools[0]}, .tool_choice = choice}});
      const Reply reply = chat.send("Hi", {.temperature = 0}, [&](const ReplyPiece& piece) {
        deltas.insert(deltas.end(), piece.call_deltas.begin(), piece.call_deltas.end());
      });
      ASSERT_GT(deltas.size(), 5U);
      ToolCall joined = {deltas[0].id, deltas[0].name, ""};
      for (const ToolCallDelta& delta : deltas) joined.arguments += delta.arguments;
      EXPECT_EQ(joined.name + joined.arguments, R"(note{"text":"a \"語\" b"})");
      EXPECT_EQ(reply.message(), (Message{.role = "assistant", .thinking = "Hm, well.", .tool_calls = {joined}}));
      EXPECT_EQ(reply.finish_reason(), FinishReason::stop);
    }
  }
}

TEST_F(Harmony, ACutCallIsNeitherWholeNorText) {
  const std::string call = R"(<|channel|>commentary to=functions.note<|message|>{"text": "a b"})";
  const Model model = saying(call);
  for (std::size_t limit = 1; limit < model.tokenize(call).size(); limit += 3) {
    const Reply reply = ask(model, {.tools = {note}}, {.max_tokens = limit, .temperature = 0});
    EXPECT_EQ(reply.message(), reply_with("")) << limit;
    EXPECT_EQ(reply.finish_reason(), FinishReason::length) << limit;
  }
  for (const char* stop : {"note", " b"}) {
    const Reply reply = ask(model, {.tools = {note}}, {.stop = {stop}, .temperature = 0});
    EXPECT_EQ(reply.message(), reply_with("")) << stop;
    EXPECT_EQ(reply.finish_reason(), FinishReason::length) << stop;
  }
}

TEST_F(Harmony, RandomRepliesEndInAValidCallOrInTheAnswer) {
  const auto valid = json_schema_constraint(nested.parameters);
  std::vector<Tool> all = tools;
  all.push_back(nested);
  const Model model = saying("");
  DecodeOptions options = {.candidates = 48, .seed = 1, .temperature = 1.5};
  const auto count_calls = [&](const ChatOptions& chat) {
    const Reply reply = ask(model, chat, options);
    std::size_t calls = 0;
    for (std::size_t i = 0; i < options.candidates; ++i) {
      SCOPED_TRACE(spelled(model, reply, i));
      const Message& message = reply.candidates[i];
      EXPECT_EQ(reply.generation.candidates[i].finish_reason, FinishReason::stop);
      EXPECT_LE(message.tool_calls.size(), 1U);
      for (const ToolCall& call : message.tool_calls) {
        if (call.name != nested.name) expect_valid(call);
        EXPECT_TRUE(call.name != nested.name || accepts(*valid, call.arguments));
        ++calls;
      }
      EXPECT_TRUE(!options.constraint || message.content == (message.tool_calls.empty() ? "yes sir" : ""));
      EXPECT_TRUE(chat.thinking != false || message.thinking.empty());
    }
    DecodeOptions slow = options;
    slow.speculate = Speculation::off;
    EXPECT_EQ(ask(model, chat, slow).generation.candidates, reply.generation.candidates);
    return calls;
  };
  EXPECT_GT(count_calls({.tools = all}), 10U);
  EXPECT_EQ(count_calls({.tools = all, .tool_choice = ToolChoice::required}), options.candidates);
  EXPECT_EQ(count_calls({.tools = all, .tool_choice = ToolChoice::none, .thinking = false}), 0U);
  options.constraint = choice_constraint({"yes sir"});
  const std::size_t calls = count_calls({.tools = all});
  EXPECT_TRUE(calls > 0 && calls < options.candidates) << calls;
  EXPECT_EQ(count_calls({}), 0U);
}

TEST_F(Harmony, AConstraintComesAfterTheThinkingAndABudgetEndsIt) {
  const Model model = saying(thought + answer + "[1]");
  const DecodeOptions options = {.temperature = 0, .constraint = json_schema_constraint(R"({"const": [1]})")};
  EXPECT_EQ(ask(model, {}, options).message(), reply_with("[1]", "Hm, well."));
  const Message brief = ask(model, {.thinking_budget = 2}, options).message();
  EXPECT_EQ(brief.thinking, "Hm");
  EXPECT_EQ(base::Json::parse(brief.content).dump(), "[1]");
}

TEST_F(Harmony, AMessageIsContinuedInItsChannel) {
  const auto continued = [&](const Message& start, const std::string& said, const ChatOptions& options = {}) {
    Conversation chat(saying(said), {.chat = options});
    chat.messages() = {{.content = "Hi"}, start};
    chat.reply({.seed = 1, .temperature = 0});
    return chat.messages().at(1);
  };
  EXPECT_EQ(continued(reply_with("All is we"), answer + "All is well."), reply_with("All is well."));
  EXPECT_EQ(continued(reply_with("A t"), answer + "A to=functions.x", {.tools = {note}}),
            reply_with("A to=functions.x"));
  EXPECT_EQ(continued(reply_with("", "Hm,"), thought + answer + "Yes."), reply_with("Yes.", "Hm, well."));
  const Message called = continued(reply_with("So"), "", {.tools = tools, .required_tool = "rest", .thinking = false});
  EXPECT_EQ(called.content + called.tool_calls.at(0).name, "Sorest");
}

TEST_F(Harmony, ThinkingComesBackUntilTheAnswer) {
  const auto calling = [](std::string text, std::string thinking) {
    Message message = reply_with(std::move(text), std::move(thinking));
    message.tool_calls = {{"id", "note", "{}"}};
    return message;
  };
  const Message result = {.role = "tool", .content = "R", .tool_call_id = "id"};
  const std::string question = "<|start|>user<|message|>Q" + next;
  const std::string call = " to=functions.note<|channel|>commentary json<|message|>{}<|call|><|start|>functions.note" +
                           (" to=assistant<|channel|>commentary<|message|>\"R\"" + next);
  const std::string analysis = "<|channel|>analysis<|message|>";
  Messages messages = {{.content = "Q"}, calling("", "A"), result, calling("Wait.", "B"), result};
  EXPECT_EQ(prompt_of(messages), question + analysis + "A" + next + call + analysis + "B\n\nWait." + next + call);
  messages.insert(messages.end(), {reply_with("Yes.", "C"), {.content = "Q"}});
  EXPECT_EQ(prompt_of(messages), question + call + answer + "Wait." + next + call + answer + "Yes.<|end|>" + question);
}

TEST_F(Harmony, AnEffortIsOneThatTheModelKnows) {
  for (const auto& [given, shown] :
       {std::pair{"null", "medium"}, {R"("minimal")", "low"}, {R"("high")", "high"}, {R"("max")", "high"}}) {
    const ChatOptions options = {.variables = R"({"reasoning_effort": )" + std::string(given) + "}"};
    const std::string text = ChatTemplate(source).apply(Messages{{.content = "Q"}}, options).text;
    EXPECT_NE(text.find("Reasoning: " + std::string(shown) + "\n"), std::string::npos) << given;
  }
}

TEST_F(Harmony, WhatCannotBeWrittenIsRefused) {
  EXPECT_ERROR(ask(reciting({"a"}, source), {}), unsupported, "no control token <|end|>");
  EXPECT_ERROR(ask(saying(""), {.tools = {{.name = "a b"}}}), unsupported, "the name 'a b'");
}

}  // namespace
}  // namespace dunnock
