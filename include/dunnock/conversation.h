#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "dunnock/chat.h"
#include "dunnock/model.h"
#include "dunnock/options.h"
#include "dunnock/results.h"
#include "dunnock/session.h"

namespace dunnock {

bool has_chat_template(const Model& model);

/// The model's own template. Some models have another one for conversations with tools. Throws if it has none.
ChatTemplate chat_template(const Model& model, bool with_tools = false);

struct ConversationOptions {
  ChatOptions chat = {};
  std::optional<std::string> template_source = {};  ///< Jinja to use in place of the model's own template.
  /// Makes room in a full context by removing the oldest turns, but never system messages or the newest turn.
  /// Otherwise a conversation that does not fit is an error.
  bool drop_old_turns = false;
  Progress progress = {};  ///< Of each prefill.
};

struct Reply {
  std::vector<Message> candidates = {};  ///< Each candidate of `generation`, split into thinking, answer and calls.
  Generation generation = {};
  std::size_t reused_tokens = 0;     ///< How many of the prompt's tokens were in the session already.
  std::size_t dropped_messages = 0;  ///< How many were removed to make room.

  // Of candidate 0, which the conversation goes on from.
  const Message& message() const { return candidates.at(0); }
  const std::string& text() const { return message().content; }
  FinishReason finish_reason() const { return generation.candidates.at(0).finish_reason; }
};

/// Messages in, a streamed reply out.
///
///     dunnock::Conversation chat(model);
///     chat.send("Name a small bird.", {}, [](const dunnock::ReplyPiece& piece) { std::cout << piece.text; });
///
/// Each reply renders all messages, and computes only what follows the tokens that the session holds already. So
/// messages and options may be edited freely between replies. A call that throws leaves the messages as they were.
/// `DecodeOptions::cancel` ends a reply early, and throws if the prompt is still being read.
class Conversation {
 public:
  explicit Conversation(const Model& model, ConversationOptions options = {});

  /// Takes over a session, such as a saved one, and reuses what it can of its tokens.
  explicit Conversation(Session session, ConversationOptions options = {});

  /// Appends a user's message, and then replies.
  Reply send(std::string text, const DecodeOptions& options = {}, const ReplyCallback& on_piece = {});

  /// Generates the assistant's next message and appends it. A constraint applies to what follows the thinking.
  Reply reply(const DecodeOptions& options = {}, const ReplyCallback& on_piece = {});

  std::vector<Message>& messages() { return messages_; }
  const std::vector<Message>& messages() const { return messages_; }
  ConversationOptions& options() { return options_; }
  const Session& session() const { return session_; }

 private:
  const ChatTemplate& current_template();

  Session session_;
  ConversationOptions options_;
  std::vector<Message> messages_;
  std::optional<ChatTemplate> template_;
};

}  // namespace dunnock
