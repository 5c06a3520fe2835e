#include "dunnock/conversation.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "backends/cpu/cpu.h"
#include "base/json.h"
#include "dunnock/constraints.h"
#include "dunnock/testing.h"
#include "scripted_chat.h"
#include "support/errors.h"
#include "support/random_model.h"

namespace dunnock {
namespace {

using namespace scripted_chat;

TEST(Conversation, StreamsThinkingApartAndKeepsTheReply) {
  Conversation chat(reciting({"<think>", "Hm", "</think>", "\n\n", "A", " wren"}, rewriting_turns));
  Message streamed{.role = "assistant"};
  std::vector<Token> tokens;
  const Reply reply = chat.send("Name a bird.", {}, [&](const ReplyPiece& piece) {
    streamed.content += piece.text;
    streamed.thinking += piece.thinking;
    tokens.insert(tokens.end(), piece.raw.tokens.begin(), piece.raw.tokens.end());
  });
  const Message expected{.role = "assistant", .content = "A wren", .thinking = "Hm"};
  EXPECT_EQ(streamed, expected);
  EXPECT_EQ(tokens, reply.generation.candidates[0].tokens);
  EXPECT_EQ(chat.messages(), (std::vector<Message>{{.content = "Name a bird."}, expected}));
}

TEST(Conversation, TenthTurnPrefillsOnlyTheNewTokensAndEqualsAColdRun) {
  for (const std::string& source : {turns, rewriting_turns}) {
    const auto load = [&] {
      const auto tokenizer = std::make_shared<const PieceTokenizer>(vocabulary);
      return Model(
          {.executor = cpu::make_executor(test::random_model({.vocabulary = tokenizer->size()}), {.threads = 1}),
           .tokenizer = tokenizer,
           .chat = {.templates = {{"default", source}}}});
    };
    const Model model = load();
    const DecodeOptions options = {.max_tokens = 12, .seed = 5, .ignore_stops = true, .temperature = 1};
    Conversation chat(model);
    for (int turn = 1; turn < 10; ++turn) chat.send("Turn " + std::to_string(turn), options);
    const std::vector<Token> held = chat.session().tokens();
    chat.messages().push_back({.content = "Turn 10"});
    const std::vector<Token> ids = ChatTurn(model, chat_template(model), chat.messages()).tokens();
    const auto common =
        std::size_t(std::mismatch(ids.begin(), ids.end(), held.begin(), held.end()).first - ids.begin());

    const Reply warm = chat.reply(options);
    EXPECT_GT(common, ids.size() * 7 / 10);
    EXPECT_EQ(warm.reused_tokens, common);
    EXPECT_EQ(warm.generation.timing.prefill_tokens, ids.size() - common);

    Session cold = load().session();
    cold.prefill(ids);
    EXPECT_EQ(warm.generation.candidates, cold.decode(options).candidates);
    EXPECT_EQ(warm.generation.candidates[0].logprobs.size(), 12U);
  }
}

TEST(Conversation, AQuotedEndOfTurnStaysTextAndItsTokensAreReused) {
  // The reply spells two control tokens in bytes.
  const auto tokenizer = std::make_shared<const PieceTokenizer>(vocabulary);
  const std::string said = "</s> ends a turn, and <|start|> opens one.";
  const Model model({.executor = std::make_shared<testing::ScriptedExecutor>(
                         testing::recite({said.begin(), said.end()}),
                         testing::ScriptedExecutor::Options{.vocabulary_size = tokenizer->size()}),
                     .tokenizer = tokenizer,
                     .chat = {.templates = {{"default", turns}}}});
  Conversation chat(model);
  EXPECT_EQ(chat.send("What does </s> mean?").text(), said);
  const std::size_t held = chat.session().position();
  EXPECT_EQ(chat.send("Again").reused_tokens, held);
  EXPECT_EQ(std::ranges::count(chat.session().tokens(), PieceTokenizer::end_token), 4);
  EXPECT_EQ(std::ranges::count(chat.session().tokens(), tokenizer->id("<|start|>")), 4);
}

TEST(Conversation, ComputesNoTokenTwice) {
  ModelParts parts = testing::scripted_parts({"Yes"}, vocabulary);
  const auto executor = std::static_pointer_cast<testing::ScriptedExecutor>(parts.executor);
  Conversation chat(Model(std::move(parts)), {.template_source = turns});
  const DecodeOptions options = {.speculate = Speculation::off};
  for (int turn = 0; turn < 10; ++turn) chat.send("Go on", options);
  EXPECT_EQ(executor->tokens_computed(), chat.session().position() - 1);

  chat.messages().pop_back();
  const Reply again = chat.reply(options);
  EXPECT_EQ(again.text(), "Yes");
  EXPECT_EQ(again.reused_tokens, again.generation.prompt_tokens);
}

TEST(Conversation, SaysWhenTheContextIsFullAndLosesNothing) {
  Conversation chat(reciting({"a", "b", "c"}, turns, 50));
  chat.send("Hi");
  const std::vector<Message> messages = chat.messages();
  const std::vector<Token> tokens = chat.session().tokens();
  EXPECT_ERROR(chat.send(std::string(30, 'x')), context_overflow, "72 tokens, which leaves no room in a context of 50");
  EXPECT_EQ(chat.messages(), messages);
  EXPECT_EQ(chat.session().tokens(), tokens);
  EXPECT_EQ(chat.send("xxxxxx").finish_reason(), FinishReason::context);
}

TEST(Conversation, DropsWholeOldTurnsOnlyIfAsked) {
  Conversation chat(reciting({"Ok"}, turns, 120), {.drop_old_turns = true});
  chat.messages() = {{.role = "system", .content = "S"}, {.content = "0"}, {.role = "assistant"}, {.role = "tool"}};
  EXPECT_EQ(chat.send("1").dropped_messages, 0U);
  EXPECT_EQ(chat.send("2", {.max_tokens = 2}).dropped_messages, 0U);
  EXPECT_EQ(chat.send("3").dropped_messages, 3U);
  std::string kept;
  for (const Message& message : chat.messages()) kept += message.content;
  EXPECT_EQ(kept, "S1Ok2Ok3Ok");

  const std::vector<Message> messages = chat.messages();
  EXPECT_ERROR(chat.send(std::string(100, 'x')), context_overflow, "120");
  EXPECT_EQ(chat.messages(), messages);
  EXPECT_EQ(chat.send(std::string(80, 'x')).dropped_messages, 6U);
}

TEST(Conversation, CancellingKeepsWhatWasSaid) {
  Conversation chat(reciting({"One", "Two", "Three"}));
  std::atomic<bool> cancel = false;
  const DecodeOptions options = {.speculate = Speculation::off, .cancel = &cancel};
  const Reply reply = chat.send("Count", options, [&](const ReplyPiece&) { cancel = true; });
  EXPECT_EQ(reply.finish_reason(), FinishReason::cancelled);
  EXPECT_EQ(chat.messages().back().content, "One");
  EXPECT_ERROR(chat.send("More", options), cancelled, "cancel");
  EXPECT_EQ(chat.messages().size(), 2U);
  EXPECT_EQ(chat.send("More").text(), "OneTwoThree");
}

TEST(Conversation, PicksTheTemplateForTools) {
  ModelParts parts = testing::scripted_parts({"Ok"});
  parts.chat.templates = {{"default", "{{ messages[0].content }}"},
                          {"tool_use", "{# <tool_call> #}{{ tools[0].function.name ~ messages[0].content }}"}};
  const Model model(std::move(parts));
  Conversation chat(model);
  chat.send("Hi");
  EXPECT_EQ(model.detokenize(chat.session().tokens()), "HiOk</s>");
  chat.messages().clear();
  chat.options().chat.tools = {{.name = "f"}};
  chat.send("Hi");
  EXPECT_EQ(model.detokenize(chat.session().tokens()), "fHiOk</s>");
}

TEST(Conversation, FaultsAreNamed) {
  EXPECT_ERROR(Conversation(testing::scripted_model({"a"})), unsupported, "no chat template");
  EXPECT_ERROR(Conversation(reciting({"a"})).reply(), invalid_argument, "no message");
  EXPECT_ERROR(ask(reciting({"a"}, ""), {}), invalid_argument, "empty prompt");
  EXPECT_ERROR(ask(reciting({"a"}, "{{ raise_exception('No.') }}"), {}), invalid_argument, "No.");
}

TEST(Tools, ACallAndItsResultGoBackIntoThePrompt) {
  const Model model = reciting({"<tool_call>", R"({"name":"rest","arguments":{}})", "</tool_call>"});
  Conversation chat(model, {.chat = {.tools = {{.name = "rest"}}}});
  std::vector<ToolCall> streamed;
  const Reply reply = chat.send("Hi", {}, [&](const ReplyPiece& piece) {
    streamed.insert(streamed.end(), piece.tool_calls.begin(), piece.tool_calls.end());
  });
  ASSERT_EQ(streamed.size(), 1U);
  EXPECT_EQ(streamed[0].arguments, "{}");
  EXPECT_EQ(reply.message(), (Message{.role = "assistant", .tool_calls = streamed}));

  chat.messages().push_back({.role = "tool", .content = "done", .tool_call_id = streamed[0].id});
  EXPECT_NE(chat.reply().message().tool_calls.at(0).id, streamed[0].id);
  const std::string text = model.detokenize(chat.session().tokens());
  EXPECT_NE(text.find(R"({"type": "function", "function": {"name": "rest", )"), std::string::npos);
  EXPECT_NE(text.find("<tool_call>\n{\"name\": \"rest\", \"arguments\": {}}\n</tool_call></s>"
                      "<|start|>user\n<tool_response>\ndone\n</tool_response></s>"),
            std::string::npos);
}

TEST(Tools, MistralsMarkerIsAControlToken) {
  const Model model =
      reciting({"Sure", "[TOOL_CALLS]", R"([{"name":"rest","arguments":{}}])"}, hinting("[TOOL_CALLS]"));
  const Reply reply = ask(model, {.tools = tools});
  EXPECT_EQ(reply.text(), "Sure");
  EXPECT_EQ(reply.message().tool_calls.at(0).name, "rest");

  const Reply text = ask(model, {.tools = tools, .tool_choice = ToolChoice::none}, {.max_tokens = 4, .temperature = 0});
  EXPECT_TRUE(text.message().tool_calls.empty());
  EXPECT_EQ(spelled(model, text).find("[TOOL_CALLS]"), std::string::npos);
}

TEST(Tools, ARequiredCallFitsItsSchemaInEveryForm) {
  for (const auto& [hint, start] : {std::pair{"<tool_call>", "<tool_call>\n{"},
                                    {"<|start_header_id|> ipython", "{"},
                                    {"[TOOL_CALLS]", "[TOOL_CALLS]["},
                                    {"<|tool_call|>", "<|tool_call|>["},
                                    {"<tool_call> </think>", "<t"}}) {
    const Model model = babbling(hinting(hint));
    const Reply reply = ask(model, {.tools = tools, .tool_choice = ToolChoice::required, .thinking_budget = 5},
                            {.candidates = 24, .seed = 1, .temperature = 1});
    std::set<std::string> names;
    for (std::size_t i = 0; i < reply.candidates.size(); ++i) {
      const Message& message = reply.candidates[i];
      const std::string text = spelled(model, reply, i);
      ASSERT_FALSE(message.tool_calls.empty()) << text;
      EXPECT_EQ(message.content, "");
      EXPECT_TRUE(text.starts_with(start) || text.starts_with("<think>")) << text;
      for (const ToolCall& call : message.tool_calls) expect_valid(call);
      names.insert(message.tool_calls[0].name);
    }
    EXPECT_EQ(names.size(), 3U) << hint;
  }
}

TEST(Tools, ARequiredCallFitsItsSchemaInEveryOtherNotation) {
  for (const std::string& hint : {xml_hint, python_hint, gemma_hint, named_hint}) {
    const Model model = babbling(hinting(hint), other_vocabulary);
    const Reply reply =
        ask(model, {.tools = tools, .tool_choice = ToolChoice::required, .thinking_budget = 5, .parallel_calls = false},
            {.candidates = 24, .seed = 1, .temperature = 1});
    std::set<std::string> names;
    for (const Message& message : reply.candidates) {
      ASSERT_EQ(message.tool_calls.size(), 1U) << hint << ": " << message.content;
      EXPECT_EQ(message.content, "");
      expect_valid(message.tool_calls[0]);
      names.insert(message.tool_calls[0].name);
    }
    EXPECT_EQ(names.size(), 3U) << hint;
  }
}

TEST(Tools, RandomCallsInOtherNotationsAreValidAsJson) {
  const auto valid = json_schema_constraint(nested.parameters);
  for (const std::string& hint : {xml_hint, python_hint, gemma_hint, named_hint}) {
    const Reply reply =
        ask(babbling(hinting(hint), other_vocabulary), {.tools = {nested}, .required_tool = "f", .thinking_budget = 2},
            {.candidates = 40, .seed = 3, .temperature = 2});
    std::set<std::string> keys;
    for (const Message& message : reply.candidates) {
      ASSERT_EQ(message.tool_calls.size(), 1U) << hint << ": " << message.content;
      const std::string& arguments = message.tool_calls[0].arguments;
      EXPECT_TRUE(accepts(*valid, arguments)) << hint << ": " << arguments;
      for (const auto& member : base::Json::parse(arguments).members()) keys.emplace(member.key);
    }
    EXPECT_EQ(keys.size(), 5U) << hint;
  }
}

TEST(Tools, ARequiredCallInOtherNotationsKeepsTheModelsOwnTokens) {
  const Tool tool = {.name = "f",
                     .parameters = R"({"properties": {"text": {"type": "string"}, "all": {"type": "boolean"}},
                                                   "additionalProperties": {"type": "array"}})"};
  const std::string listed = R"({"text":"12","all":true,"more":[1]})";
  const auto check = [&](const std::string& hint, const Texts& call, const std::string& arguments) {
    ModelParts parts = testing::scripted_parts(call, other_vocabulary);
    parts.chat.templates["default"] = hinting(hint);
    const Model model(std::move(parts));
    const Reply free = ask(model, {});
    const Reply required = ask(model, {.tools = {tool}, .required_tool = "f"}, {.max_tokens = 200, .temperature = 0});
    EXPECT_EQ(required.generation.candidates[0].tokens, free.generation.candidates[0].tokens)
        << spelled(model, required);
    EXPECT_EQ(required.message().tool_calls.at(0).arguments, arguments);
  };
  check(xml_hint,
        {"<tool_call>", "\n<function=f>\n<parameter=text>\n12\n</parameter>\n<parameter=all>\nTrue\n</parameter>\n",
         "<parameter=more>\n[1]\n</parameter>\n</function>\n", "</tool_call>"},
        listed);
  check(python_hint, {"<|tool_call_start|>", "[f(text='12', all=True, more=[1])]", "<|tool_call_end|>"}, listed);
  check(named_hint, {"[TOOL_CALLS]", "f", "[ARGS]", listed}, listed);
  check(gemma_hint,
        {"<|channel>", "thought", "\nHm.\n", "<channel|>", "<|tool_call>", "call:f{all:true,text:", "<|\"|>", "12",
         "<|\"|>", ",more:[1]}", "<tool_call|>"},
        R"({"all":true,"text":"12","more":[1]})");
}

TEST(Tools, WhatANotationCannotExpressIsNamed) {
  const auto require = [](const std::string& hint, const std::string& properties) {
    const Tool tool{.name = "f", .parameters = R"({"properties": )" + properties + "}", .strict = true};
    ask(reciting({"a"}, hinting(hint)), {.tools = {tools[0], tool}, .tool_choice = ToolChoice::required},
        {.max_tokens = 1});
  };
  EXPECT_ERROR(require(xml_hint, R"({"a": {"enum": ["1", 1]}})"), unsupported,
               "'f': JSON Schema: /properties/a: a string");
  EXPECT_ERROR(require(xml_hint, R"({"a": {"enum": ["b", "</parameter>"]}})"), unsupported, "like a marker");
  EXPECT_ERROR(require(python_hint, R"({"a=b": {}})"), unsupported, "the name 'a=b'");
  EXPECT_ERROR(require(python_hint, R"({}, "minProperties": 1)"), unsupported, "count of properties");
  EXPECT_ERROR(require(python_hint, R"({}, "patternProperties": {"^a": false})"), unsupported, "names of properties");
  EXPECT_ERROR(require(gemma_hint, R"({"a": {"uniqueItems": true}})"), unsupported, "/properties/a: uniqueItems");
  EXPECT_ERROR(require(gemma_hint, R"({"a": {"contains": {"const": 1}}})"), unsupported, "contains");
}

TEST(Tools, CallsThatATemplateLeavesOutAreWrittenAsTheyAreRead) {
  const std::vector<Message> messages = {
      {.role = "assistant",
       .tool_calls = {{.name = "f", .arguments = R"({"a":"x\"y","b":[true,{"c":null}],"d":false})"}}}};
  for (const std::string& hint : {xml_hint, python_hint, gemma_hint, named_hint}) {
    const ChatTemplate chat(hinting(hint));
    ReplyParser parser(chat.reply_format({}, {.tools = tools}));
    parser.push({.text = chat.spell_out_tools(messages, tools)[0].content, .finish_reason = FinishReason::stop});
    EXPECT_EQ(parser.message().tool_calls.at(0).arguments, messages[0].tool_calls[0].arguments) << hint;
  }
}

TEST(Tools, ASchemaMayReferToItselfByItsId) {
  const Tool tool = {.name = "f", .parameters = R"({"$id": "urn:mine", "$defs": {"A": {"const": 7}},
      "properties": {"a": {"$ref": "urn:mine#/$defs/A"}}, "required": ["a"]})"};
  const Reply reply = ask(babbling(turns), {.tools = {tool}, .required_tool = "f"}, {.seed = 2});
  EXPECT_EQ(reply.message().tool_calls.at(0).arguments, R"({"a":7})");
}

TEST(Tools, ANamedCallIsOfThatTool) {
  const Reply reply = ask(babbling(turns), {.tools = tools, .required_tool = "note"}, {.candidates = 8, .seed = 2});
  for (const Message& message : reply.candidates) {
    EXPECT_EQ(message.tool_calls.at(0).name, "note");
    expect_valid(message.tool_calls.at(0));
  }
}

TEST(Tools, ARequiredCallKeepsTheModelsOwnTokens) {
  const Texts call = {"<tool_call>", "\n", R"({"name": "note", "arguments": {"text": "a")", "}}\n", "</tool_call>"};
  const Model model = reciting(call);
  const Reply free = ask(model, {});
  const Reply required = ask(model, {.tools = tools, .tool_choice = ToolChoice::required});
  EXPECT_EQ(required.generation.candidates, free.generation.candidates);
  EXPECT_EQ(required.message().tool_calls.at(0).arguments, R"({"text":"a"})");
}

TEST(Tools, WithASchemaTheReplyIsACallOrTheJsonInEveryNotation) {
  const auto schema = json_schema_constraint(R"({"properties": {"name": {"const": "rest"}}, "required": ["name"],
                                                "type": "object", "additionalProperties": false})");
  for (const std::string& hint : Texts{"<tool_call> </think>", "<|start_header_id|> ipython", "[TOOL_CALLS]",
                                       "<|tool_call|>", xml_hint, python_hint, gemma_hint, named_hint}) {
    const auto run = [&](Speculation speculate) {
      return ask(babbling(hinting(hint), other_vocabulary), {.tools = tools, .thinking_budget = 2},
                 {.candidates = 40, .seed = 1, .temperature = 4, .constraint = schema, .speculate = speculate});
    };
    const Reply reply = run(Speculation::lookup);
    std::size_t calls = 0;
    for (const Message& message : reply.candidates) {
      if (message.tool_calls.empty()) {
        EXPECT_TRUE(accepts(*schema, message.content)) << hint << ": " << message.content;
      } else {
        EXPECT_EQ(message.content, "") << hint;
        EXPECT_EQ(message.tool_calls.size(), 1U) << hint;
        expect_valid(message.tool_calls[0]);
        ++calls;
      }
    }
    EXPECT_GT(calls, 0U) << hint;
    EXPECT_LT(calls, reply.candidates.size()) << hint;
    EXPECT_EQ(run(Speculation::off).generation.candidates, reply.generation.candidates) << hint;
  }
}

TEST(Tools, ACallThatTheJsonQuotesIsNoCall) {
  const std::string json = R"({"a":"<|tool_call_start|>[rest()]<|tool_call_end|>"})";
  const Reply reply = ask(reciting({json}, hinting(python_hint)), {.tools = tools},
                          {.temperature = 0, .constraint = json_schema_constraint("{}")});
  EXPECT_EQ(reply.message(), (Message{.role = "assistant", .content = json}));
}

TEST(Tools, ImpossibleChoicesAreNamed) {
  const Model model = reciting({"a"});
  EXPECT_ERROR(ask(model, {.tool_choice = ToolChoice::required}), invalid_argument, "no tool is declared");
  EXPECT_ERROR(ask(model, {.tools = tools, .required_tool = "fly"}), invalid_argument, "'fly'");
  EXPECT_ERROR(ask(model, {.tools = tools, .tool_choice = ToolChoice::none, .required_tool = "rest"}), invalid_argument,
               "none");
  EXPECT_ERROR(ask(model, {.tools = tools, .required_tool = "rest"}, {.constraint = regex_constraint("a")}),
               invalid_argument, "no answer");
  const Tool text{.name = "f", .parameters = R"({"type": ["string"]})"};
  EXPECT_ERROR(ask(model, {.tools = {text}, .required_tool = "f"}), invalid_argument, "must be an object");
  const Tool broken{.name = "f", .parameters = R"({"properties": {"a": {"pattern": "("}}})", .strict = true};
  EXPECT_ERROR(ask(model, {.tools = {tools[0], broken}, .tool_choice = ToolChoice::required}), invalid_argument,
               "the tool 'f': JSON Schema: /properties/a/pattern");
}

TEST(Thinking, ComesBeforeAConstraint) {
  const Texts thought = {"<think>", "Maybe", " not", "</think>", "\n\n", "no"};
  const DecodeOptions options = {.temperature = 0, .constraint = choice_constraint({"yes", "no"})};
  const Message expected{.role = "assistant", .content = "no", .thinking = "Maybe not"};
  EXPECT_EQ(ask(reciting(thought, rewriting_turns), {}, options).message(), expected);
  EXPECT_EQ(ask(reciting({thought.begin() + 1, thought.end()}, turns + "<think>"), {}, options).message(), expected);
  EXPECT_EQ(ask(reciting({"no"}, rewriting_turns), {}, options).text(), "no");
  EXPECT_EQ(ask(reciting(thought, rewriting_turns), {.thinking = false}, options).message().thinking, "");
  EXPECT_EQ(ask(reciting(thought, turns), {}, options).message().thinking, "");
}

TEST(Thinking, EndsAtItsBudget) {
  const Model model = reciting({"<think>", "a", "b", "c", "</think>", "Yes"}, rewriting_turns);
  const auto with_budget = [&](std::size_t budget) {
    return spelled(model, ask(model, {.thinking_budget = budget}, {.max_tokens = 6, .temperature = 0}));
  };
  EXPECT_TRUE(with_budget(0).starts_with("<think>\n</think>\n\n"));
  EXPECT_EQ(with_budget(2), "<think>ab\n</think>\n\n");
  EXPECT_EQ(with_budget(4), "<think>abc</think>Yes");
  EXPECT_EQ(ask(reciting({"Yes"}, rewriting_turns), {.thinking_budget = 0}).text(), "Yes");
}

TEST(Thinking, NeverLetsAnInvalidAnswerThrough) {
  const Texts answers = {"<t>", "<", "\n\n\nx", " y"};
  // Markers as tokens, as control tokens, and in parts that run on into the answer.
  for (const PieceTokenizer::Options& pieces :
       {vocabulary, PieceTokenizer::Options{.control = {"<think>", "</think>"}},
        PieceTokenizer::Options{.pieces = {"think>", "</think", ">\n", ">\n\n\n", ">z", "</think>z", "z</think>"}}}) {
    const Model model = babbling(rewriting_turns, pieces);
    const auto run = [&](Speculation speculate) {
      return ask(model, {.thinking_budget = 20},
                 {.candidates = 60, .seed = 3, .constraint = choice_constraint(answers), .speculate = speculate});
    };
    const Reply reply = run(Speculation::lookup);
    std::size_t thoughtful = 0;
    for (std::size_t i = 0; i < reply.candidates.size(); ++i) {
      const Message& message = reply.candidates[i];
      EXPECT_NE(std::find(answers.begin(), answers.end(), message.content), answers.end()) << spelled(model, reply, i);
      thoughtful += message.thinking.empty() ? 0 : 1;
    }
    EXPECT_GT(thoughtful, 3U);
    EXPECT_LT(thoughtful, 60U);
    EXPECT_EQ(run(Speculation::off).generation.candidates, reply.generation.candidates);
  }
}

TEST(Turn, ThatFailsLeavesTheSessionAsItWas) {
  const Model model = babbling(turns);
  const DecodeOptions options = {.max_tokens = 6, .candidates = 2, .seed = 1, .ignore_stops = true, .temperature = 1};
  const auto turn = [&](const char* text) {
    return ChatTurn(model, chat_template(model), std::vector<Message>{{.content = text}});
  };
  Session session = model.session();
  Session untouched = model.session();
  for (Session* one : {&session, &untouched}) turn("Hi there").generate(*one, options);

  const std::atomic<bool> cancel = true;
  const ReplyCallback refuse = [](const ReplyPiece&) { throw Error(ErrorKind::io, "no reader"); };
  EXPECT_ERROR(turn("Hi you").generate(session, {.cancel = &cancel}), cancelled, "cancel");
  EXPECT_ERROR(turn("Hi you").generate(session, {.candidates = 0}), invalid_argument, "candidate");
  EXPECT_ERROR(turn("Hi you").generate(session, options, refuse), io, "no reader");
  EXPECT_EQ(session.tokens(), untouched.tokens());
  EXPECT_EQ(session.fork().decode(options).candidates, untouched.fork().decode(options).candidates);

  for (Session* one : {&session, &untouched}) one->choose(1);
  const Generation next = session.decode(options);
  EXPECT_EQ(next.candidates, untouched.decode(options).candidates);
  EXPECT_EQ(next.timing.prefill_tokens, 0U);
}

TEST(Turn, NeverLosesAMessageForItsRole) {
  const auto prompt_of = [](const std::string& source, const std::string& role) {
    const std::vector<Message> messages = {{.role = role, .content = "Be brief."}};
    return ChatTurn(reciting({}), ChatTemplate(source), messages).prompt().text;
  };
  EXPECT_EQ(prompt_of(turns, "developer"), prompt_of(turns, "system"));
  EXPECT_TRUE(prompt_of("{# 'developer' #}" + turns, "developer").starts_with("<|start|>developer"));
  EXPECT_ERROR(prompt_of(turns, "User"), invalid_argument, "no role 'User'");
  EXPECT_ERROR(messages_from_json(R"([{"role": "assistant", "function_call": {}}])"), unsupported, "tool_calls");
}

}  // namespace
}  // namespace dunnock
