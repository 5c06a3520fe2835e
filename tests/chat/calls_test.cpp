// Calls that the model opens by itself: how they are enforced, and how they stream.

#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "dunnock/constraints.h"
#include "scripted_chat.h"
#include "support/errors.h"

namespace dunnock {
namespace {

using namespace scripted_chat;

struct Form {
  std::string hint;
  std::string opening;    ///< Text, and then just enough to open a call.
  std::string two_calls;  ///< Of `text_tool`, with "a \"語\" b" and with "c".
};

const std::vector<Form> forms = {
    {"<tool_call>", "So <tool_call>",
     "<tool_call>\n"
     R"({"name": "note", "arguments": {"text": "a \"語\" b"}})"
     "\n</tool_call>\n"
     R"(<tool_call>{"name":"note","arguments":{"text":"\u0063"}}</tool_call>)"},
    {"<|start_header_id|> ipython", R"( {"type": "function", "name": "note")",
     R"({"name": "note", "parameters": {"text": "a \"語\" b"}}; {"name": "note", "parameters": {"text": "c"}})"},
    {"[TOOL_CALLS]", "So [TOOL_CALLS]",
     R"([TOOL_CALLS][{"name": "note", "arguments": {"text": "a \"語\" b"}}, {"name": "note", "arguments": {"text": "c"}}])"},
    {"<|tool_call|>", "So <|tool_call|>",
     R"(<|tool_call|>[{"name": "note", "arguments": {"text": "a \"語\" b"}},{"name": "note", "arguments": {"text": "c"}}])"},
    {xml_hint, "So <tool_call>",
     "<tool_call>\n<function=note>\n<parameter=text>\na \"語\" b\n</parameter>\n</function>\n</tool_call>\n"
     "<tool_call>\n<function=note>\n<parameter=text>\nc\n</parameter>\n</function>\n</tool_call>"},
    {python_hint, "So <|tool_call_start|>",
     R"(<|tool_call_start|>[note(text="a \"語\" b"), note(text='c')]<|tool_call_end|>)"},
    {gemma_hint, "So <|tool_call>",
     R"(<|tool_call>call:note{text:<|"|>a "語" b<|"|>}<tool_call|><|tool_call>call:note{text:<|"|>c<|"|>}<tool_call|>)"},
    {named_hint, "So [TOOL_CALLS]",
     R"([TOOL_CALLS]note[ARGS]{"text": "a \"語\" b"}[TOOL_CALLS]note[ARGS]{"text": "c"})"}};

const Tool text_tool = {.name = "note", .parameters = R"({"properties": {"text": {"type": "string"}}})"};
const Texts both_arguments = {R"({"text":"a \"語\" b"})", R"({"text":"c"})"};

/// Starts each reply with `start`. It then ends the reply, or with `babbles` goes on at random.
Model starting(const std::string& hint, const std::string& start, bool babbles) {
  PieceTokenizer::Options pieces = other_vocabulary;
  // Tokens that run on past a marker or a name, rightly and wrongly.
  pieces.pieces.insert(pieces.pieces.end(), {">[", ">x", "\":", "\"x", "<think>", "</think>"});
  pieces.control.emplace_back("<|tool_call|>");
  // To ban a token that holds a whole marker moves the draws among the others.
  if (!start.empty()) pieces.pieces.emplace_back("x<tool_call>x");
  const auto tokenizer = std::make_shared<const PieceTokenizer>(pieces);
  const testing::Script script = [=, said = tokenizer->encode(start, {})](std::span<const Token> history,
                                                                          std::span<float> logits) {
    const auto turn = std::find(history.rbegin(), history.rend(), tokenizer->id("<|start|>"));
    const std::size_t count =
        static_cast<std::size_t>(turn - history.rbegin()) - std::string_view("assistant\n").size();
    testing::babble(0, 1)(history, logits);
    for (float& logit : logits.subspan(PieceTokenizer::end_token)) logit += 5;
    logits[PieceTokenizer::end_token] += 2;
    logits[tokenizer->id("<|start|>")] = -50;
    if (count < said.size() || !babbles) logits[count < said.size() ? said[count] : PieceTokenizer::end_token] = 50;
  };
  return Model({.executor = std::make_shared<testing::ScriptedExecutor>(
                    script, testing::ScriptedExecutor::Options{.vocabulary_size = tokenizer->size()}),
                .tokenizer = tokenizer,
                .chat = {.templates = {{"default", hinting(hint)}}}});
}

struct Streamed {
  Reply reply;
  std::vector<std::vector<ToolCall>> calls;  ///< Of each candidate, joined from the deltas.
  std::size_t deltas = 0;
};

Streamed stream(const Model& model, const ChatOptions& chat, const DecodeOptions& options = {.temperature = 0}) {
  Streamed result = {.reply = {}, .calls = std::vector<std::vector<ToolCall>>(options.candidates)};
  result.reply = Conversation(model, {.chat = chat}).send("Hi", options, [&](const ReplyPiece& piece) {
    std::vector<ToolCall>& calls = result.calls[piece.raw.candidate];
    for (const ToolCallDelta& delta : piece.call_deltas) {
      EXPECT_EQ(delta.index == calls.size(), !delta.name.empty() && !delta.id.empty());
      EXPECT_TRUE(base::is_valid_utf8(delta.arguments));
      if (delta.index == calls.size()) calls.push_back({delta.id, delta.name, ""});
      calls.at(delta.index).arguments += delta.arguments;
      ++result.deltas;
    }
  });
  return result;
}

Texts arguments_of(const std::vector<ToolCall>& calls) {
  Texts all;
  for (const ToolCall& call : calls) all.push_back(call.arguments);
  return all;
}

TEST(Calls, ThatOpenAreValidInEveryNotation) {
  const auto valid = json_schema_constraint(nested.parameters);
  std::vector<Tool> all = tools;
  all.push_back(nested);
  for (const Form& form : forms) {
    SCOPED_TRACE(form.hint);
    const Model model = starting(form.hint, form.opening, true);
    DecodeOptions options = {.candidates = 32, .seed = 1, .temperature = 1.5};
    const Streamed streamed = stream(model, {.tools = all}, options);
    for (std::size_t i = 0; i < options.candidates; ++i) {
      const Message& message = streamed.reply.candidates[i];
      ASSERT_FALSE(message.tool_calls.empty()) << spelled(model, streamed.reply, i);
      EXPECT_EQ(streamed.calls[i], message.tool_calls) << spelled(model, streamed.reply, i);
      EXPECT_EQ(streamed.reply.generation.candidates[i].finish_reason, FinishReason::stop);
      EXPECT_EQ(message.content.starts_with("So"), form.opening.starts_with("So"));
      for (const ToolCall& call : message.tool_calls) {
        if (call.name != nested.name) expect_valid(call);
        EXPECT_TRUE(call.name != nested.name || accepts(*valid, call.arguments)) << call.arguments;
      }
    }
    options.speculate = Speculation::off;
    EXPECT_EQ(ask(model, {.tools = all}, options).generation.candidates, streamed.reply.generation.candidates);
  }
}

TEST(Calls, LeaveTheTextBeforeThemAsItWouldBe) {
  for (const Form& form : forms) {
    const Model model = starting(form.hint + " </think>", "", true);
    const DecodeOptions options = {.max_tokens = 30, .candidates = 24, .seed = 2, .temperature = 1.5};
    const std::vector<Message> messages = {{.content = "Hi"}};
    const ChatTurn turn(model, chat_template(model), messages, {.tools = tools});
    Session session = model.session();
    session.prefill(turn.tokens());
    const Generation free = session.fork().decode(options);
    const Generation enforced = session.decode(turn.constrain(options));
    const std::string marker = form.opening.substr(3);
    std::size_t without_call = 0;
    for (std::size_t i = 0; i < options.candidates; ++i) {
      std::vector<Token> before;
      for (const Token token : free.candidates[i].tokens) {
        before.push_back(token);
        if (model.detokenize(before).find(marker) != std::string::npos) break;
      }
      const bool is_all = model.detokenize(before).find(marker) == std::string::npos;
      std::vector<Token> tokens = enforced.candidates[i].tokens;
      if (!is_all) before.pop_back();
      if (!is_all) tokens.resize(before.size());
      EXPECT_EQ(tokens, before) << form.hint;
      without_call += is_all ? 1 : 0;
    }
    EXPECT_GT(without_call, 0U) << form.hint;
  }
}

TEST(Calls, ComeInARowAndStreamInEveryNotation) {
  for (const Form& form : forms) {
    SCOPED_TRACE(form.hint);
    const Model model = starting(form.hint, form.two_calls, false);
    for (const ToolChoice choice : {ToolChoice::automatic, ToolChoice::required}) {
      const Streamed both = stream(model, {.tools = {text_tool}, .tool_choice = choice});
      EXPECT_EQ(both.reply.message(), (Message{.role = "assistant", .tool_calls = both.calls[0]}));
      EXPECT_EQ(arguments_of(both.calls[0]), both_arguments) << spelled(model, both.reply);
      EXPECT_GE(both.deltas, 10U);

      const Streamed one = stream(model, {.tools = {text_tool}, .tool_choice = choice, .parallel_calls = false});
      EXPECT_EQ(one.reply.message(), (Message{.role = "assistant", .tool_calls = one.calls[0]}));
      EXPECT_EQ(arguments_of(one.calls[0]), Texts{both_arguments[0]});
      EXPECT_EQ(one.reply.finish_reason(), FinishReason::stop);
    }
  }
}

TEST(Calls, ThatAreCutAreNeverWholeAndNeverText) {
  for (const Form& form : forms) {
    const Model model = starting(form.hint, form.two_calls, false);
    std::size_t cut = 0;
    for (std::size_t limit = 1; limit < model.tokenize(form.two_calls).size(); limit += 2) {
      SCOPED_TRACE(form.hint + " at " + std::to_string(limit));
      const Streamed streamed = stream(model, {.tools = {text_tool}}, {.max_tokens = limit, .temperature = 0});
      const Texts whole = arguments_of(streamed.reply.message().tool_calls);
      const Texts begun = arguments_of(streamed.calls[0]);
      EXPECT_EQ(streamed.reply.finish_reason(), FinishReason::length);
      EXPECT_TRUE(std::equal(whole.begin(), whole.end(), both_arguments.begin()));
      if (begun.size() == whole.size()) continue;
      ++cut;
      // The limit may fall within a character, which then ends as U+FFFD.
      const std::string start = begun.back().substr(0, begun.back().find(base::replacement_utf8));
      EXPECT_TRUE(both_arguments.at(whole.size()).starts_with(start)) << start;
      EXPECT_EQ(streamed.reply.text(), "");
    }
    EXPECT_GT(cut, 3U) << form.hint;
    const Reply stopped = ask(model, {.tools = {text_tool}}, {.stop = {" b"}, .temperature = 0});
    EXPECT_EQ(stopped.message(), Message{.role = "assistant"}) << form.hint;
    EXPECT_EQ(stopped.finish_reason(), FinishReason::length) << form.hint;
  }
}

TEST(Calls, MayStartAndEndWithinAToken) {
  const Model model =
      reciting({"Wait.<tool_", R"(call>{"name": "note", "argu)", R"(ments": {}}</tool_call><tool_call>{"na)",
                R"(me": "note", "arguments": {"text": "c"}}</tool_call>)", " Done."});
  const Reply both = ask(model, {.tools = {text_tool}});
  EXPECT_EQ(both.text(), "Wait. Done.");
  EXPECT_EQ(arguments_of(both.message().tool_calls), (Texts{"{}", both_arguments[1]}));
  const Reply one = ask(model, {.tools = {text_tool}, .parallel_calls = false});
  EXPECT_EQ(one.text(), "Wait.");
  EXPECT_EQ(arguments_of(one.message().tool_calls), Texts{"{}"});
  EXPECT_EQ(one.finish_reason(), FinishReason::stop);
}

TEST(Calls, WithNoMarkerOpenOnlyAtADeclaredName) {
  const auto reply_of = [](const std::string& text) {
    return ask(starting(forms[1].hint, text, false), {.tools = {text_tool}}).message();
  };
  for (const std::string text : {R"({"name": "notes", "age": 3})", R"(Say {"name": "note", "x": 1})",
                                 R"({"parameters": {"text": 1}, "name": "note"})"}) {
    EXPECT_EQ(reply_of(text), (Message{.role = "assistant", .content = text}));
  }
  EXPECT_EQ(arguments_of(reply_of(R"({"parameters": {"text": "c"}, "name": "note"})").tool_calls),
            Texts{both_arguments[1]});
}

TEST(Calls, InXmlMayHoldTheClosingTag) {
  const std::string call =
      "<tool_call>\n<function=note>\n<parameter=text>\na </parameter> b\n</parameter>\n</function>\n</tool_call>";
  const Streamed streamed = stream(starting(xml_hint, call, false), {.tools = {text_tool}});
  EXPECT_EQ(arguments_of(streamed.calls[0]), Texts{R"({"text":"a </parameter> b"})"});
  EXPECT_EQ(streamed.reply.message().tool_calls, streamed.calls[0]);
}

TEST(Calls, InOpenThinkingCount) {
  const Model model = starting(xml_hint + " </think>", "<think>I will note it.\n\n" + forms[4].two_calls, false);
  for (const std::optional<std::size_t> budget : {std::optional<std::size_t>(), {1000}}) {
    const Streamed streamed = stream(model, {.tools = {text_tool}, .thinking_budget = budget});
    EXPECT_EQ(streamed.reply.message(),
              (Message{.role = "assistant", .thinking = "I will note it.", .tool_calls = streamed.calls[0]}));
    EXPECT_EQ(arguments_of(streamed.calls[0]), both_arguments);
  }
  const Reply short_thought =
      ask(model, {.tools = {text_tool}, .thinking_budget = 1}, {.max_tokens = 5, .temperature = 0});
  EXPECT_EQ(short_thought.message().thinking, "I");
}

TEST(Calls, OfAToolThatIsNotStrictKeepToWhatCanBeEnforced) {
  Tool tool = {.name = "f", .parameters = R"x({"type": "object", "required": ["a", "b"], "properties": {
      "a": {"type": "string", "pattern": "(a)\\1", "maxLength": 0}, "b": {"const": 7}}})x"};
  const std::vector<Message> messages = {{.content = "Hi"}};
  for (const Form& form : {forms[0], forms[4], forms[6]}) {
    const Model model = starting(form.hint, form.opening, true);
    // The second turn finds the first one's work.
    for (int round = 0; round < 2; ++round) {
      const ChatTurn turn(model, chat_template(model), messages, {.tools = {tool}, .parallel_calls = false});
      ASSERT_EQ(turn.unenforced().size(), 1U);
      EXPECT_TRUE(turn.unenforced()[0].starts_with("the tool 'f': JSON Schema: /properties/a/pattern"))
          << turn.unenforced()[0];
      Session session = model.session();
      const std::string arguments = turn.generate(session, {.seed = 1}).message().tool_calls.at(0).arguments;
      EXPECT_EQ(base::Json::parse(arguments).at("a").as_string(), "");
      EXPECT_EQ(base::Json::parse(arguments).at("b").as_int(), 7);
    }
  }
  tool.strict = true;
  EXPECT_ERROR(ask(reciting({"a"}), {.tools = {text_tool, tool}}), unsupported,
               "'f': JSON Schema: /properties/a/pattern");
  const Model model = reciting({"a"}, hinting(python_hint));
  const Tool odd = {.name = "f", .parameters = R"({"properties": {"a=b": {}}})"};
  EXPECT_FALSE(ChatTurn(model, chat_template(model), messages, {.tools = {odd}}).unenforced().empty());
  EXPECT_TRUE(ChatTurn(model, chat_template(model), messages, {.tools = tools}).unenforced().empty());
  EXPECT_ERROR(ask(model, {.tools = {{.name = "f(x)"}}}), unsupported, "the name 'f(x)'");
}

TEST(Calls, AreStrictWhereTheirJsonSaysSo) {
  const std::vector<Tool> read = tools_from_json(
      R"([{"name": "a"}, {"function": {"name": "b", "strict": true}}, {"strict": true, "function": {"name": "c"}},
          {"name": "d", "strict": null}])");
  EXPECT_EQ((std::vector{read[0].strict, read[1].strict, read[2].strict, read[3].strict}),
            (std::vector{false, true, true, false}));
}

TEST(Calls, OfAnUnknownNotationAreAskedForInOneThatWeKnow) {
  const Model model = starting("<tool_call><arg_key>", forms[0].two_calls, false);
  Conversation chat(model, {.chat = {.tools = {text_tool}}});
  EXPECT_EQ(arguments_of(chat.send("Hi", {.temperature = 0}).message().tool_calls), both_arguments);
  // The template would start with the number of its tools.
  EXPECT_TRUE(model.detokenize(chat.session().tokens()).starts_with("<|start|>system\nYou can call these tools"));
}

TEST(Calls, ThatAStartHasOpenedAreEnforced) {
  for (const Form& form : forms) {
    Conversation chat(starting(form.hint, "", true), {.chat = {.tools = tools, .parallel_calls = false}});
    chat.messages() = {{.content = "Hi"}, {.role = "assistant", .content = form.opening}};
    const Reply reply = chat.reply({.seed = 3});
    ASSERT_EQ(reply.message().tool_calls.size(), 1U) << form.hint;
    expect_valid(reply.message().tool_calls[0]);
    EXPECT_EQ(reply.text(), "") << form.hint;
    EXPECT_EQ(chat.messages().size(), 2U);
    EXPECT_EQ(chat.messages()[1].content, form.opening.starts_with("So") ? "So" : "");
    EXPECT_EQ(chat.messages()[1].tool_calls, reply.message().tool_calls);
  }
}

}  // namespace
}  // namespace dunnock
