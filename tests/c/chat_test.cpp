#include <array>

#include "c/calls.h"
#include "chat/scripted_chat.h"
#include "dunnock/decide.h"
#include "support/files.h"

namespace dunnock::c_test {
namespace {

constexpr const char* brief = R"({"max_tokens": 6, "seed": 3})";

std::vector<Message> history_of(const dunnock_messages* messages) {
  return messages_from_json(made<char>(dunnock_messages_to_json, messages).get());
}

TEST(Chat, GoesOnAsAConversationDoesAndReusesTheSession) {
  const auto model = handle_of(babbler());
  Conversation expected(model->model);
  const auto session = session_of(model);
  const auto messages = made<dunnock_messages>(dunnock_messages_new, nullptr);
  for (const char* question : {"One \"</s>\"", "Twø"}) {
    const Reply reply = expected.send(question, {.max_tokens = 6, .seed = 3});
    ok(dunnock_messages_add(messages, "user", question));
    const auto stream = chatting(session, messages, brief);
    EXPECT_EQ(answer(stream), reply.text());
    EXPECT_EQ(finish(stream).reused_tokens, reply.reused_tokens);
    ok(dunnock_messages_add_reply(messages, stream, 0));
  }
  EXPECT_EQ(history_of(messages), expected.messages());
  EXPECT_EQ(tokens_of(session), expected.session().tokens());

  ok(dunnock_messages_erase(messages, 1, 2));
  EXPECT_EQ(got<std::size_t>(dunnock_messages_count, messages), 2U);
  EXPECT_EQ(history_of(messages), (std::vector{expected.messages()[0], expected.messages()[3]}));
}

TEST(Chat, ExtendsAMessageThatItGoesOnWith) {
  const auto messages = made<dunnock_messages>(
      dunnock_messages_new, R"([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well"}])");
  const auto stream = chatting(session_of(handle_of(babbler())), messages, brief);
  const std::string rest = answer(stream);
  ok(dunnock_messages_add_reply(messages, stream, 0));
  ASSERT_EQ(history_of(messages).size(), 2U);
  EXPECT_EQ(history_of(messages)[1].content, "Well" + rest);
}

TEST(Chat, AReplyThatGoesOnWithOneMessageReplacesNoOther) {
  const auto messages = asking("Hi");
  ok(dunnock_messages_add(messages, "assistant", "Well"));
  const auto stream = chatting(session_of(handle_of(babbler())), messages, brief);
  const std::string rest = answer(stream);
  ok(dunnock_messages_add(messages, "assistant", "Keep me"));
  ok(dunnock_messages_add_reply(messages, stream, 0));
  const std::vector<Message> history = history_of(messages);
  ASSERT_EQ(history.size(), 4U);
  EXPECT_EQ(history[2].content, "Keep me");
  EXPECT_EQ(history[3].content, "Well" + rest);
}

TEST(Chat, TakesAnotherTemplate) {
  const auto model = handle_of(babbler());
  const auto session = session_of(model);
  const std::string text = answer(chatting(
      session, asking("Hi"), R"({"chat_template": "{{ who }}{{ messages[0].content }}>", "variables": {"who": "Q:"},
                                 "max_tokens": 2})"));
  EXPECT_EQ(model->model.detokenize(tokens_of(session)), "Q:Hi>" + text);
}

TEST(Chat, StreamsThinkingAndCallsAndTakesTheirResults) {
  const Model scripted =
      scripted_chat::reciting({"<think>", "Hm", "</think>", "<tool_call>",
                               "\n{\"name\": \"weather\", \"arguments\": {\"city\": \"Oslo\"}}\n", "</tool_call>"},
                              scripted_chat::hinting("<tool_call> </think>"));
  const auto session = session_of(Owned(new dunnock_model(scripted)));
  const auto messages = asking("Rain?");
  const char* options = R"({"temperature": 0, "tools": [{"name": "weather", "parameters":
                            {"type": "object", "properties": {"city": {"type": "string"}}}}]})";
  const auto stream = chatting(session, messages, options);
  std::string thinking;
  std::vector<ToolCall> calls;
  while (const dunnock_piece* piece = next(stream)) {
    thinking.append(piece->thinking, piece->thinking_size);
    for (const auto& call : listed(piece->tool_calls, piece->tool_call_count)) {
      calls.push_back({call.id, call.name, call.arguments});
    }
  }
  EXPECT_EQ(thinking, "Hm");
  ASSERT_EQ(calls.size(), 1U);
  EXPECT_EQ(calls[0].name, "weather");
  EXPECT_EQ(base::Json::parse(calls[0].arguments).get("city", ""), "Oslo");
  const dunnock_piece& whole = *finish(stream).candidates[0];
  ASSERT_EQ(whole.tool_call_count, 1U);
  EXPECT_EQ(whole.tool_calls[0].id, calls[0].id);

  ok(dunnock_messages_add_reply(messages, stream, 0));
  ok(dunnock_messages_add_tool_result(messages, calls[0].id.c_str(), "Sleet"));
  EXPECT_EQ(history_of(messages), (std::vector<Message>{{.content = "Rain?"},
                                                        {.role = "assistant", .thinking = "Hm", .tool_calls = calls},
                                                        {"tool", "Sleet", "", {}, calls[0].id}}));
  finish(chatting(session, messages, options));
  EXPECT_NE(scripted.detokenize(tokens_of(session)).find("Sleet"), std::string::npos);
}

TEST(Chat, SeesAndHears) {
  const std::array<std::uint8_t, 6> pixels = {1, 2, 3, 4, 5, 6};
  const std::vector<float> samples(160, 0.5F);
  const Media picture = Media::from_pixels(pixels, 2, 1);
  const Media sound = Media::from_samples(samples, 16000, 2);
  const test::TempDir folder;
  const std::string path = utf8(folder.write("picture", picture.bytes()));

  const auto messages = asking("é?");
  const auto attach = [&](const dunnock_media* media, std::size_t offset) {
    return dunnock_messages_attach(messages, media, offset);
  };
  const auto from_file = made<dunnock_media>(dunnock_media_from_file, path.c_str());
  ok(attach(from_file, 3));
  ok(attach(made<dunnock_media>(dunnock_media_from_samples, samples.data(), 160, 16000, 2), 2));
  ok(attach(made<dunnock_media>(dunnock_media_from_pixels, pixels.data(), 6, 2, 1, 3), 0));
  ok(attach(made<dunnock_media>(dunnock_media_from_bytes, sound.bytes().data(), sound.bytes().size()), 3));
  EXPECT_FAILS(attach(from_file, 1), INVALID_ARGUMENT, "not between two characters");
  EXPECT_FAILS(attach(from_file, 4), INVALID_ARGUMENT, "a text of 3 bytes");

  const auto model = handle_of(babbler());
  Conversation expected(model->model);
  expected.messages() = {{.content = "é?", .media = {{picture, 0}, {sound, 2}, {picture, 3}, {sound, 3}}}};
  EXPECT_EQ(history_of(messages), expected.messages());
  EXPECT_EQ(answer(chatting(session_of(model), messages, brief)), expected.reply({.max_tokens = 6, .seed = 3}).text());

  Session own = model->model.session();
  own.prefill(picture);
  const auto session = session_of(model);
  ok(dunnock_session_prefill_media(session, from_file, nullptr));
  EXPECT_EQ(answer(decoding(session, brief)), own.decode({.max_tokens = 6, .seed = 3}).text());
}

TEST(Chat, Decides) {
  const auto model = handle_of(babbler());
  const std::array choices = {"yes", "nay"};
  const Decision expected = decide(model->model, "Hi", {"yes", "nay"});
  const auto found = made<double>(dunnock_model_decide, model, asking("Hi"), choices.data(), 2, nullptr, nullptr);
  EXPECT_EQ(listed(found.get(), 2), (std::vector{expected.choices[0].probability, expected.choices[1].probability}));
}

}  // namespace
}  // namespace dunnock::c_test
