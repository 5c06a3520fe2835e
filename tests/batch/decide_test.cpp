#include "dunnock/decide.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "batch/models.h"
#include "dunnock/batch.h"
#include "dunnock/constraints.h"
#include "dunnock/conversation.h"
#include "support/errors.h"

namespace dunnock {
namespace {

using test::Scripted;
using Chat = std::vector<Message>;

const Chat question = {{.content = "Well?"}};

std::string spelled(const Model& model, const Input& tokens) {
  std::string text;
  for (const Token token : std::get<std::vector<Token>>(tokens)) text += model.tokenizer()->bytes(token);
  return text;
}

TEST(Decide, JudgesAChoiceThatStartsAnotherByTheEndOfTheTurn) {
  const auto ids = Scripted(test::chatter).tokenizer;
  // Yes has 0.6 and No 0.4. After Yes, the turn ends with 0.25.
  const Scripted scripted([&](std::span<const Token> history, std::span<float> logits) {
    std::ranges::fill(logits, -100.0F);
    const auto set = [&](const char* piece, float share) { logits[ids->id(piece)] = std::log(share); };
    if (history.back() == '\n') {
      set("Yes", 0.6F);
      set("No", 0.4F);
    } else if (history.back() == ids->id("Yes")) {
      set("</s>", 0.25F);
      set(", but", 0.75F);
    } else {
      set("</s>", 1);
    }
  });
  const Decision decision = decide(scripted.model, "Well?", {"Yes", "No", "Yes, but"});
  EXPECT_EQ(decision.choice, "Yes, but");
  ASSERT_EQ(decision.choices.size(), 3U);
  EXPECT_EQ(decision.choices[0].text, "Yes");
  EXPECT_NEAR(decision.choices[0].probability, 0.15, 1e-5);
  EXPECT_NEAR(decision.choices[1].probability, 0.40, 1e-5);
  EXPECT_NEAR(decision.choices[2].probability, 0.45, 1e-5);
}

TEST(Decide, SpellsAReplyAsTheTemplateDoes) {
  const Scripted spaced(test::chatter,
                        "{% for m in messages %}{% if m.role == 'user' %}[{{ m.content }}]"
                        "{% else %} {{ m.content }}<|start|>!{% endif %}{% endfor %}");
  const Decider decider(spaced.model, chat_template(spaced.model), {"Yes", "No"});
  EXPECT_EQ(spelled(spaced.model, decider.prompt(question)), "[Well?]");
  const std::vector<Token> expected = {spaced.tokenizer->id(" Yes"), spaced.tokenizer->id("<|start|>")};
  EXPECT_EQ(std::get<std::vector<Token>>(decider.targets()[0]), expected);
}

TEST(Decide, TurnsThinkingOffOrClosesIt) {
  const Scripted always(test::chatter, test::turns + "{{ '<think>\n' if add_generation_prompt }}");
  const Scripted asked(test::chatter, test::turns +
                                          "{{ '<think>\n\n</think>\n\n' if add_generation_prompt and "
                                          "enable_thinking is false }}");
  for (const Model& model : {always.model, asked.model}) {
    const Decider decider(model, chat_template(model), {"Yes", "No"});
    EXPECT_EQ(spelled(model, decider.prompt(question)),
              "<|start|>user\nWell?</s>\n<|start|>assistant\n<think>\n\n</think>\n\n");
    EXPECT_EQ(spelled(model, decider.targets()[1]), "No</s>");
  }
}

TEST(Decide, KeepsAMarkerInAChoiceAsText) {
  const Scripted scripted(test::chatter);
  const Decider decider(scripted.model, chat_template(scripted.model), {"</s>", "No"});
  const std::vector<Token> expected = {'<', '/', 's', '>', testing::PieceTokenizer::end_token};
  EXPECT_EQ(std::get<std::vector<Token>>(decider.targets()[0]), expected);
}

TEST(Decide, RefusesWhatItCannotDecide) {
  const Model model = Scripted(test::chatter).model;
  EXPECT_ERROR(decide(model, "?", {"Yes"}), invalid_argument, "two or more");
  EXPECT_ERROR(decide(model, "?", {"Yes", ""}), invalid_argument, "empty");
  EXPECT_ERROR(decide(model, "?", {"Yes", "No", "Yes"}), invalid_argument, "'Yes' is given twice");
  EXPECT_ERROR(Decider(model, chat_template(model), {"a", "b"}, {.thinking = true}), invalid_argument, "think");
  const Chat answered = {question[0], {.role = "assistant", .content = "a"}};
  EXPECT_ERROR(Decider(model, chat_template(model), {"a", "b"}).decide(answered), invalid_argument, "assistant's");
}

std::vector<Chat> sharing_a_start(std::size_t count, std::size_t shared) {
  std::vector<Chat> chats(count);
  for (std::size_t i = 0; i < count; ++i) chats[i] = {{.content = std::string(shared, 'x') + std::to_string(i)}};
  return chats;
}

TEST(Many, GivesTheResultsOfSingleCalls) {
  const Model model = Scripted(test::chatter).model;
  const std::vector<Chat> chats = sharing_a_start(12, 40);
  const DecodeOptions options = {.max_tokens = 9, .candidates = 2, .seed = 5};
  const Decider decider(model, chat_template(model), {"a", "ab", "b"});
  std::vector<Input> prompts;
  prompts.reserve(chats.size());
  for (const Chat& chat : chats) prompts.emplace_back(chat[0].content);

  const auto generations = generate_many(model, prompts, options, {.parallel = 5});
  const auto replies = chat_many(model, chat_template(model), chats, {}, options, {.parallel = 5});
  const auto decisions = decide_many(model, decider, chats, {.parallel = 5});
  for (std::size_t i = 0; i < chats.size(); ++i) {
    const std::string& text = chats[i][0].content;
    EXPECT_EQ(generations.at(i).candidates, model.generate(text, options).candidates);
    EXPECT_EQ(replies.at(i).candidates, Conversation(model).send(text, options).candidates);
    EXPECT_EQ(decisions.at(i), decider.decide(chats[i]));
  }
}

TEST(Many, ComputesASharedStartOnceAndKeepsTheBatchFull) {
  const Scripted scripted(test::chatter);
  const DecodeOptions options = {.max_tokens = 10, .seed = 1, .ignore_stops = true, .speculate = Speculation::off};
  chat_many(scripted.model, chat_template(scripted.model), sharing_a_start(64, 300), {}, options);
  // Each has at most 16 tokens of its own in the prompt.
  EXPECT_LE(scripted.executor->tokens_computed(), 310U + 64 * (16 + 10));
  EXPECT_LE(scripted.executor->forward_calls(), 32U);
}

TEST(Many, ChecksEveryInputBeforeAnyRuns) {
  const Scripted scripted(test::chatter);
  const std::vector<Input> prompts = {"a", "b", std::string(700, 'x')};
  EXPECT_ERROR(generate_many(scripted.model, prompts), context_overflow, "prompt 2: ");
  EXPECT_EQ(scripted.executor->forward_calls(), 0U);
  EXPECT_TRUE(generate_many(scripted.model, {}).empty());
}

TEST(Many, NamesTheConversationWhoseReplyCannotBeConstrained) {
  const Scripted scripted(test::chatter);
  const std::vector<Chat> chats = {Chat{Message{.content = "a"}}};
  const ChatOptions chat = {.tools = {{.name = "look"}}, .tool_choice = ToolChoice::required};
  const DecodeOptions options = {.constraint = regex_constraint("a+")};
  EXPECT_ERROR(chat_many(scripted.model, chat_template(scripted.model), chats, chat, options), invalid_argument,
               "conversation 0: a required tool call leaves no answer");
  EXPECT_EQ(scripted.executor->forward_calls(), 0U);
}

}  // namespace
}  // namespace dunnock
