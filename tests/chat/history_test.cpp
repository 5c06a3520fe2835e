// Histories as clients send them, through the templates of real models, and last messages that are continued.

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <random>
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

ChatTemplate load(const std::filesystem::path& path) {
  return ChatTemplate(base::read_text_file(path), {{"bos_token", "<s>"}, {"eos_token", "</s>"}});
}

ChatTemplate real(const std::string& name) { return load(test::shared_data("chat-templates/" + name + ".jinja")); }

std::vector<std::filesystem::path> all_templates() {
  std::vector<std::filesystem::path> paths;
  for (const char* folder : {"chat-templates", "more-chat-templates"}) {
    for (const auto& file : std::filesystem::directory_iterator(test::shared_data(folder))) {
      if (file.path().extension() == ".jinja") paths.push_back(file.path());
    }
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

const Tool ship = {
    .name = "ship",
    .description = "Finds a ship",
    .parameters = R"({"type": "object", "properties": {"port": {"type": "string", "description": "Where"}}})"};

/// Any roles in any order. Each text and call has a word of its own.
struct RandomHistory {
  explicit RandomHistory(unsigned seed) : random(seed) {
    for (std::size_t count = 1 + random() % 7; count > 0; --count) add();
  }

  void add() {
    const auto kind = random() % 8;
    if (kind < 2) {
      messages.push_back({.content = word()});
    } else if (kind < 4) {
      messages.push_back({.role = "assistant", .content = maybe_word(), .thinking = random() % 3 == 0 ? "Hm." : ""});
      if (kind == 3) add_calls();
    } else if (kind == 4) {
      messages.push_back({.role = "assistant"});
      add_calls();
    } else if (kind == 5) {
      messages.push_back({.role = "tool", .content = word(), .tool_call_id = id()});
    } else {
      messages.push_back({.role = kind == 6 ? "system" : "developer", .content = word()});
    }
  }

  void add_calls() {
    for (std::size_t count = 1 + random() % 3; count > 0; --count) {
      const std::string cut = R"({"port": ")" + word();
      messages.back().tool_calls.push_back({id(), "ship", random() % 4 == 0 ? cut : cut + "\"}"});
    }
    for (const ToolCall& call : std::vector(messages.back().tool_calls)) {
      if (random() % 5 != 0) messages.push_back({.role = "tool", .content = word(), .tool_call_id = call.id});
    }
  }

  std::string word() { return words.emplace_back("Word" + std::to_string(words.size()) + "x"); }
  std::string maybe_word() { return random() % 4 == 0 ? "" : word(); }
  std::string id() {
    return Texts{"", "call_5f2c81d0a" + std::to_string(random() % 100),
                 "abcdefg" + std::to_string(10 + random() % 90)}[random() % 3];
  }

  std::mt19937 random;
  Messages messages;
  Texts words;
};

TEST(History, OfAnyShapeReachesEveryRealTemplateWhole) {
  SKIP_WITHOUT(test::shared_data("more-chat-templates"));
  const std::vector<std::filesystem::path> paths = all_templates();
  ASSERT_GE(paths.size(), 18U);
  for (const std::filesystem::path& path : paths) {
    const ChatTemplate chat = load(path);
    // A model has this one only for requests with tools.
    const bool needs_tools = path.stem().string().ends_with("tool_use");
    for (unsigned seed = 0; seed < 100; ++seed) {
      const RandomHistory history(seed);
      ChatOptions options;
      if (needs_tools || seed % 4 != 0) options.tools = {ship};
      if (seed % 3 == 0) options.continue_final_message = false;
      std::string fault;
      try {
        const std::string text = chat.apply(history.messages, options).text;
        for (const std::string& word : history.words) {
          if (text.find(word) == std::string::npos) fault = word + " is lost";
          if (text.find(word) != text.rfind(word)) fault = word + " is there twice";
        }
      } catch (const Error& error) {
        fault = error.what();
      }
      if (fault.empty()) continue;
      ADD_FAILURE() << path.stem() << ", seed " << seed << ": " << fault << "\n" << messages_to_json(history.messages);
      break;
    }
  }
}

TEST(History, IsEditedOnlyWhereTheTemplateNeedsIt) {
  SKIP_WITHOUT(test::shared_data("chat-templates"));
  const ChatOptions options = {.tools = {ship}};
  const auto expect_as = [&](const std::string& name, const Messages& given, const Messages& adapted) {
    EXPECT_EQ(real(name).apply(given, options).text,
              real(name).render(real(name).spell_out_tools(adapted, options.tools), options).text)
        << name;
  };
  const Message ask = {.content = "Q"};
  const ToolCall a = {"call_a", "ship", R"({"port": "A"})"};
  const ToolCall b = {"call_b", "ship", R"({"port": "B"})"};
  const auto calling = [](std::vector<ToolCall> calls) {
    return Message{.role = "assistant", .tool_calls = std::move(calls)};
  };
  const auto result = [](const ToolCall& call) {
    return Message{.role = "tool", .content = "of " + call.id, .tool_call_id = call.id};
  };
  const Messages two_calls = {ask, calling({a, b}), result(b), result(a)};

  expect_as("Qwen3.5-4B", {{.role = "system", .content = "A"}, {.role = "developer", .content = "B"}, ask, ask},
            {{.role = "system", .content = "A\n\nB"}, ask, ask});
  expect_as("Qwen3.5-4B", two_calls, two_calls);
  expect_as("gemma3", {ask, {.content = "R"}}, {{.content = "Q\n\nR"}});
  expect_as("gemma3", {ask, calling({a}), result(a), ask},
            {ask, calling({a}), {.content = "<tool_response>\nof call_a\n</tool_response>\n\nQ"}});
  expect_as("meta-llama-Llama-3.2-3B-Instruct", two_calls, {ask, calling({a}), result(a), calling({b}), result(b)});

  const std::string text = real("mistralai-Mistral-Nemo-Instruct-2407").apply(two_calls, options).text;
  const auto id_after = [&](const std::string& before) { return text.substr(text.find(before) + before.size(), 10); };
  EXPECT_EQ(id_after(R"("A"}, "id": ")"), id_after(R"(of call_a, "call_id": ")"));
  EXPECT_EQ(id_after(R"("B"}, "id": ")"), id_after(R"(of call_b, "call_id": ")"));
  EXPECT_NE(id_after(R"("A"}, "id": ")"), id_after(R"("B"}, "id": ")"));
}

TEST(History, MayHoldACallThatWasCut) {
  const Messages messages = messages_from_json(
      R"([{"role": "assistant", "tool_calls": [{"name": "ship", "arguments": "{\"port\": \"Lo"}]}])");
  EXPECT_EQ(messages.at(0).tool_calls.at(0).arguments, R"({"port": "Lo)");
  EXPECT_NE(ChatTemplate(turns).apply(messages).text.find(R"({"invalid_json": "{\"port\": \"Lo"})"), std::string::npos);
}

TEST(GoingOn, EndsEveryRealTemplateWithTheStartAndOutsideThinking) {
  SKIP_WITHOUT(test::shared_data("more-chat-templates"));
  for (const std::filesystem::path& path : all_templates()) {
    const ChatTemplate chat = load(path);
    const ChatOptions options = {.tools = {ship}, .thinking = true};
    const Messages messages = {{.content = "Q"}, {.role = "assistant", .content = "It is \n "}};
    const ChatPrompt prompt = chat.apply(messages, options);
    EXPECT_TRUE(prompt.text.ends_with("It is \n ")) << path;
    EXPECT_EQ(prompt.plain.back().end, prompt.text.size()) << path;
    EXPECT_EQ(chat.reply_format(prompt, options).thinking.close, "") << path;
  }
  const auto after_question = [](const std::string& name, const Message& start) {
    const std::string text = real(name).apply(Messages{{.content = "Q"}, start}).text;
    return text.substr(text.rfind("assistant\n") + 10);
  };
  for (const char* name : {"Qwen3.5-4B", "Qwen-Qwen3-0.6B"}) {
    EXPECT_EQ(after_question(name, {.role = "assistant", .content = "A"}), "<think>\n\n</think>\n\nA");
    EXPECT_EQ(after_question(name, {.role = "assistant", .thinking = "Let me"}), "<think>\nLet me");
    EXPECT_EQ(after_question(name, {.role = "assistant", .content = "<think>\nLet me "}), "<think>\nLet me ");
  }
}

/// Goes on with `start`, where the model would say `reply` in all.
Messages continued(const Message& start, const Texts& reply, const ChatOptions& chat = {},
                   const DecodeOptions& options = {.temperature = 0},
                   const std::string& source = turns + "{# </think> #}") {
  Conversation conversation(reciting(reply, source), {.chat = chat});
  conversation.messages() = {{.content = "Q"}, start};
  const Message added = conversation.reply(options).message();
  conversation.messages()[0] = added;
  return conversation.messages();
}

Message said(std::string content, std::string thinking = "") {
  return {.role = "assistant", .content = std::move(content), .thinking = std::move(thinking)};
}

TEST(GoingOn, GivesOnlyTheNewTextAndAppendsIt) {
  const Texts reply = {"It", " is", " Paris", "."};
  EXPECT_EQ(continued(said("It is"), reply), (Messages{said(" Paris."), said("It is Paris.")}));
  EXPECT_EQ(continued(said("It is "), reply), (Messages{said("Paris."), said("It is Paris.")}));
  EXPECT_EQ(continued(said("It is Pa"), reply, {.tools = tools}), (Messages{said("ris."), said("It is Paris.")}));
  EXPECT_EQ(continued(said(""), reply), (Messages{said("It is Paris."), said("It is Paris.")}));
  EXPECT_EQ(continued(said("It is"), reply, {.continue_final_message = false}),
            (Messages{said("It is Paris."), said("It is"), said("It is Paris.")}));
  // What may be the start of a call is not said again.
  EXPECT_EQ(continued(said("1 <"), {"1", " <", " 2"}, {.tools = tools}), (Messages{said(" 2"), said("1 < 2")}));
  EXPECT_EQ(continued(said("{"), {"{", "\"a\": 1}"}, {.tools = tools}, {.temperature = 0},
                      hinting("<|start_header_id|> ipython")),
            (Messages{said("\"a\": 1}"), said("{\"a\": 1}")}));
}

TEST(GoingOn, WithThinkingStaysInIt) {
  const Texts reply = {"<think>", "\n", "Let", " me", " see", "</think>", "\n\n", "A"};
  const Messages expected = {said("A", " see"), said("A", "Let me see")};
  EXPECT_EQ(continued(said("", "Let me"), reply), expected);
  EXPECT_EQ(continued(said("<think>\nLet me"), reply), expected);
}

TEST(GoingOn, UnderAConstraintEndsTheSentenceThatItHasBegun) {
  const DecodeOptions options = {.temperature = 0, .constraint = choice_constraint({"yes sir"})};
  EXPECT_EQ(continued(said("yes"), {"no"}, {}, options)[1], said("yes sir"));
  EXPECT_EQ(continued(said("I say: "), {"no"}, {}, options)[1], said("I say: yes sir"));
}

TEST(GoingOn, IsRefusedWhereItCannotBe) {
  const ChatTemplate chat(turns);
  const Messages with_call = {{.role = "assistant", .content = "A", .tool_calls = {{.name = "f"}}}};
  EXPECT_FALSE(chat.apply(with_call).continued);
  EXPECT_ERROR(chat.apply(with_call, {.continue_final_message = true}), invalid_argument, "it has tool calls");
  EXPECT_ERROR(chat.apply(Messages{{.content = "Q"}}, {.continue_final_message = true}), invalid_argument,
               "not the assistant's");
  EXPECT_FALSE(chat.apply(Messages{said("A")}, {}, false).continued);
}

}  // namespace
}  // namespace dunnock
