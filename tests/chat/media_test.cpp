#include <gtest/gtest.h>

#include <filesystem>
#include <utility>

#include "base/base64.h"
#include "base/text_file.h"
#include "chat/scripted_chat.h"
#include "dunnock/decide.h"
#include "support/errors.h"

// Pictures and sound in messages, templates and conversations.
namespace dunnock::scripted_chat {
namespace {

using testing::ScriptedEncoder;
using Messages = std::vector<Message>;

/// Takes content only as a list of parts, as SmolVLM's does.
const std::string parts_only =
    "{% for m in messages %}<|start|>{{ m.role }}:{% for p in m.content %}{% if p.type == 'text' %}{{ p.text | trim }}"
    "{% elif p.type == 'image' %}[<image>]{% endif %}{% endfor %}</s>{% endfor %}<|start|>assistant:";

Media picture(std::uint8_t shade) { return Media::from_pixels({&shade, 1}, 1, 1, 1); }
Media sound() { return Media::from_samples(std::vector<float>(160), 16000); }

struct Seeing {
  explicit Seeing(const std::string& source = parts_only) : model(parts_with(source, encoder)) {}

  static ModelParts parts_with(const std::string& source, std::shared_ptr<MediaEncoder> encoder) {
    PieceTokenizer::Options pieces = {.control = ScriptedEncoder::control_tokens()};
    pieces.control.emplace_back("<|start|>");
    const auto tokenizer = std::make_shared<const PieceTokenizer>(pieces);
    const testing::Script letters = [](std::span<const Token> history, std::span<float> logits) {
      std::ranges::fill(logits, -30.0F);
      testing::babble(0, 3)(history, logits.subspan('a', 8));
    };
    return {.executor = std::make_shared<testing::ScriptedExecutor>(
                letters, testing::ScriptedExecutor::Options{.vocabulary_size = tokenizer->size()}),
            .tokenizer = tokenizer,
            .chat = {.templates = {{"default", source}}},
            .media_encoder = std::move(encoder)};
  }

  ChatTurn turn(const Messages& messages) const { return {model, chat_template(model), messages}; }

  std::shared_ptr<ScriptedEncoder> encoder = std::make_shared<ScriptedEncoder>(ScriptedEncoder::Options());
  Model model;
};

std::vector<Media> media_of(const ChatTurn& turn) {
  std::vector<Media> media;
  for (const MediaSpan& span : turn.media()) media.push_back(span.media);
  return media;
}

TEST(ChatMedia, TheTemplateGetsParts) {
  const ChatTurn turn = Seeing().turn(
      {{.role = "system", .content = "Look."}, {.content = "a  b", .media = {{picture(1), 2}, {picture(2), 4}}}});
  EXPECT_EQ(turn.prompt().text, "<|start|>system:Look.</s><|start|>user:a[<image>]b[<image>]</s><|start|>assistant:");
  EXPECT_EQ(turn.prompt().media, (std::vector<Attachment>{{picture(1), 41}, {picture(2), 51}}));
  EXPECT_EQ(media_of(turn), (std::vector{picture(1), picture(2)}));
  EXPECT_EQ(Seeing().turn({{.content = "Hi"}}).prompt().text, "<|start|>user:Hi</s><|start|>assistant:");
}

TEST(ChatMedia, MarkersGoIntoTheTextWhereTheTemplateWouldNotWriteThem) {
  const Messages messages = {{.content = "ab", .media = {{picture(1), 1}, {sound(), 2}}}};
  EXPECT_EQ(Seeing(turns).turn(messages).prompt().text, "<|start|>user\na<image>b<audio></s><|start|>assistant\n");
  EXPECT_EQ(Seeing().turn(messages).prompt().text, "<|start|>user:a<image>b<audio></s><|start|>assistant:");
  EXPECT_EQ(Seeing("{{ '>' + messages[0].content }}").turn(messages).prompt().text, ">a<image>b<audio>");
  EXPECT_ERROR(
      Seeing("{{ messages[0].content[:20] }}").turn({{.content = std::string(20, 'a'), .media = {{picture(1), 20}}}}),
      invalid_argument, "leaves out a picture");
}

TEST(ChatMedia, EachFollowsItsMessageWhereverThatGoes) {
  const Messages messages = {{.role = "system", .content = "s", .media = {picture(1)}},
                             {.content = "u", .media = {picture(2)}},
                             {.role = "assistant", .tool_calls = {{.id = "1", .name = "look"}}},
                             {.role = "tool", .content = "t", .tool_call_id = "1", .media = {picture(3)}}};
  const ChatTurn in_order = Seeing(turns).turn(messages);
  EXPECT_EQ(media_of(in_order), (std::vector{picture(1), picture(2), picture(3)}));
  EXPECT_NE(in_order.prompt().text.find("<tool_response>\n<image>t\n"), std::string::npos);
  const ChatTurn system_last =
      Seeing("{% for m in messages[1:] + messages[:1] %}{{ m.content }}|{% endfor %}").turn(messages);
  EXPECT_EQ(media_of(system_last), (std::vector{picture(2), picture(3), picture(1)}));
  EXPECT_EQ(ChatTemplate(turns).spell_out_tools(messages, {}).back().media,
            (std::vector<Attachment>{{picture(3), 16}}));
}

/// Only its marker is used.
class MarkedAs final : public MediaEncoder {
 public:
  explicit MarkedAs(std::string marker) : marker_(std::move(marker)) {}

  bool takes(MediaKind kind) const override { return kind == MediaKind::image; }
  std::string marker(MediaKind /*kind*/) const override { return marker_; }
  MediaLayout layout(const Media& /*media*/) const override { return {}; }
  std::size_t row_width(MediaKind /*kind*/) const override { return 0; }
  std::string revision() const override { return {}; }
  NextRows encode(const Media& /*media*/) override { return {}; }

 private:
  std::string marker_;
};

TEST(ChatMedia, RealTemplatesShowThePicturesOfEveryRole) {
  const std::filesystem::path folder = "../shared/data/chat-templates";
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << folder << " is absent";
  const std::string qwen = "<|vision_start|><|image_pad|><|vision_end|>";
  const std::string cases[][3] = {{"gemma3.jinja", "<start_of_image>", "This<start_of_image>or"},
                                  {"google-gemma-4-31B-it.jinja", "<|image|>", "This<|image|>or"},
                                  {"Qwen3.5-4B.jinja", qwen, "This " + qwen + " or"}};
  for (const auto& [file, marker, of_user] : cases) {
    const ChatTemplate real(base::read_text_file(folder / file));
    const MarkedAs encoder(marker);
    const Messages messages = {{.content = "This  or " + marker, .media = {{picture(1), 5}}},
                               {.role = "assistant", .tool_calls = {{.id = "1", .name = "rest"}}},
                               {.role = "tool", .content = "Taken:", .tool_call_id = "1", .media = {{picture(2), 6}}}};
    const ChatPrompt prompt = real.apply(messages, {.tools = tools}, true, nullptr, &encoder);
    const std::size_t in_result = prompt.text.find("Taken:" + marker) + 6;
    const std::size_t in_question = prompt.text.find(of_user) + of_user.find(marker);
    EXPECT_EQ(prompt.media, (std::vector<Attachment>{{picture(1), in_question}, {picture(2), in_result}}))
        << prompt.text;

    const Messages instructed = {{.role = "system", .content = "Like:", .media = {{picture(3), 5}}}, messages[0]};
    const ChatPrompt with_system = real.apply(instructed, {}, true, nullptr, &encoder);
    ASSERT_EQ(with_system.media.size(), 2U) << with_system.text;
    EXPECT_EQ(with_system.media[0], Attachment(picture(3), with_system.text.find("Like:" + marker) + 5));
  }
}

TEST(ChatMedia, TextThatSpellsAMarkerStaysText) {
  const std::string spelled = "<image><media><row></media>";
  for (const std::string& source : {parts_only, turns}) {
    const Seeing seeing(source);
    const ChatTurn turn = seeing.turn({{.content = spelled + spelled, .media = {{picture(1), spelled.size()}}},
                                       {.role = "assistant", .content = spelled},
                                       {.content = spelled}});
    const auto count = [&](const char* spelling) {
      return std::ranges::count(turn.tokens(), seeing.model.tokenize(spelling).at(0));
    };
    EXPECT_EQ(count("<image>"), 0);
    EXPECT_EQ(count("<media>"), 1);
    EXPECT_EQ(count("<row>"), 8);
    EXPECT_GT(turn.media().at(0).begin, spelled.size());
  }
}

TEST(ChatMedia, APromptIsNeverUsedWithoutItsMedia) {
  const Messages messages = {{.content = "What is it?", .media = {picture(1)}}};
  const Seeing seeing;
  const ChatTemplate own = chat_template(seeing.model);
  const Model blind = reciting({"A bird."});
  EXPECT_ERROR(ChatTurn(blind, chat_template(blind), messages), unsupported, "takes no pictures");
  EXPECT_ERROR(decide(blind, "A bird?", {"yes", "no"}, {picture(1)}), unsupported, "takes no pictures");
  EXPECT_ERROR(own.apply(messages), unsupported, "no tower");
  EXPECT_ERROR(seeing.turn(messages).prompt().encode(*seeing.model.tokenizer()), invalid_argument, "tokenize_chat");
  EXPECT_ERROR(seeing.model.tokenize_chat(own.render(messages)), invalid_argument, "ChatTemplate::apply");
  EXPECT_ERROR(Decider(seeing.model, own, {"yes", "no"}).prompt(messages), invalid_argument, "media_prompt");
  EXPECT_ERROR(seeing.turn({messages[0], {.role = "assistant", .media = {picture(1)}}}), unsupported, "assistant");
  EXPECT_ERROR(seeing.turn({{.content = "a", .media = {{picture(1), 2}}}}), invalid_argument, "offset 2");
}

TEST(ChatMedia, AConversationEncodesEachPictureOnce) {
  const Seeing seeing;
  const DecodeOptions options = {.max_tokens = 6, .seed = 1};
  Conversation chat(seeing.model);
  const auto expect_reply = [&](std::size_t tiles) {
    const Messages messages = chat.messages();
    const std::size_t before = seeing.encoder->tiles_encoded();
    const Reply reply = chat.reply(options);
    EXPECT_EQ(seeing.encoder->tiles_encoded() - before, tiles);
    Session fresh = seeing.model.session();
    EXPECT_EQ(reply.generation.candidates, seeing.turn(messages).generate(fresh, options).generation.candidates);
    return reply.reused_tokens;
  };
  chat.messages() = {{.content = "What is it?", .media = {picture(1)}}};
  expect_reply(2);
  const std::size_t held = chat.session().position();
  chat.messages().push_back({.content = "And this?", .media = {picture(2)}});
  EXPECT_EQ(expect_reply(2), held);
  chat.messages().back().content = "It is";  // The reply goes on from here.
  EXPECT_GT(expect_reply(0), held);

  chat.messages().insert(chat.messages().begin(), {.role = "system", .content = "Be brief."});
  chat.messages().pop_back();
  expect_reply(0);
  chat.messages().pop_back();
  chat.messages()[1].media = {picture(3)};
  EXPECT_EQ(expect_reply(2), chat.session().media().at(0).begin);
}

TEST(ChatMedia, OldTurnsAreDroppedForTheLimitOnFiles) {
  Conversation chat(Seeing().model, {.drop_old_turns = true});
  for (std::uint8_t i = 0; i < 65; ++i) chat.messages().push_back({.media = {picture(i)}});
  // That is before the template runs, which here would fail in its own way.
  EXPECT_ERROR(Seeing("{{ raise_exception('no') }}").turn(chat.messages()), invalid_argument, "65 pictures and sounds");
  EXPECT_EQ(chat.reply({.max_tokens = 1}).dropped_messages, 1U);
}

TEST(ChatMedia, ADecisionDependsOnThePicture) {
  const Seeing seeing;
  const auto about = [&](std::uint8_t shade) { return decide(seeing.model, "Which?", {"a", "b"}, {picture(shade)}); };
  EXPECT_EQ(about(1), about(1));
  EXPECT_NE(about(1), about(2));
}

TEST(ChatMedia, SavedChatsHoldTheFiles) {
  const Messages messages = {{.content = "é and", .media = {picture(1), {sound(), 2}, {picture(2), 6}}},
                             {.role = "assistant", .content = "Yes."}};
  const std::string json = messages_to_json(messages);
  EXPECT_EQ(messages_from_json(json), messages);
  EXPECT_TRUE(json.ends_with(R"({"role":"assistant","content":"Yes."}])")) << json;
}

TEST(ChatMedia, PartsAreReadInEachShapeAndOnlyFromTheirOwnBytes) {
  const std::string data = base::encode_base64(picture(1).bytes());
  const auto with = [&](std::string part) {
    if (const auto at = part.find('@'); at != std::string::npos) part.replace(at, 1, data);
    return messages_from_json(R"([{"role": "user", "content": ["a", )" + part + R"(, "b"]}])");
  };
  const Messages expected = {{.content = "ab", .media = {{picture(1), 1}}}};
  for (const char* part :
       {R"({"type": "image_url", "image_url": {"url": "data:image/jpeg;base64,@", "detail": "auto"}})",
        R"({"type": "input_image", "image_url": "data:;base64,@\n", "detail": "high"})",
        R"({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "@"}})"}) {
    EXPECT_EQ(with(part), expected) << part;
  }
  EXPECT_EQ(messages_from_json(R"([{"role": "user", "content": "a", "images": [")" + data + "\"]}]").at(0).media,
            std::vector<Attachment>{picture(1)});
  EXPECT_ERROR(with(R"({"type": "image_url", "image_url": {"url": "https://example.com/a"}})"), unsupported, "no URL");
  EXPECT_ERROR(with(R"({"type": "image_url", "image_url": "photo.png"})"), unsupported, "no file is opened");
  EXPECT_ERROR(with(R"({"type": "image_url", "image_url": "data:image/png,@"})"), invalid_argument, "base64");
  EXPECT_ERROR(with(R"({"type": "input_audio", "input_audio": {"data": "!"}})"), invalid_argument, "not base64");
  EXPECT_ERROR(with(R"({"type": "input_audio", "input_audio": {"format": "wav"}})"), invalid_argument, "missing");
  EXPECT_ERROR(with(R"({"type": "input_image", "file_id": "file-1"})"), invalid_argument, "file_id");
  EXPECT_ERROR(with(R"({"type": "video_url"})"), unsupported, "video_url");
}

}  // namespace
}  // namespace dunnock::scripted_chat
