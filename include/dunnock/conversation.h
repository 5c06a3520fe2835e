#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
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
  /// Removes the oldest turns until the reply has room for `max_tokens`, or for a quarter of the context if that is
  /// less. System messages and the newest turn stay. Otherwise a conversation that does not fit is an error.
  bool drop_old_turns = false;
  Progress progress = {};  ///< Of each prefill.
};

/// The template that `options` give, or else the model's own.
ChatTemplate chat_template(const Model& model, const ConversationOptions& options);

/// Throws if what was said is so far past the context that it is not worth rendering.
void refuse_if_far_too_long(const Model& model, std::span<const Message> messages);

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

/// The reply to a raw prompt, whose messages are all text.
Reply plain_reply(Generation generation);

using ReplyStream = Stream<ReplyPiece, Reply>;

/// All that one reply needs, with no state: for callers that keep the messages themselves, as a server does.
///
///     const dunnock::ChatTurn turn(model, dunnock::chat_template(model), messages, {.tools = tools});
///     const dunnock::Reply reply = turn.generate(session, {.max_tokens = 256});
class ChatTurn {
 public:
  /// Renders and tokenizes the prompt. Throws if the template refuses the messages, or if the options ask for a call
  /// that cannot be made, or if a strict tool's schema cannot be enforced.
  ChatTurn(const Model& model, const ChatTemplate& chat_template, std::span<const Message> messages,
           ChatOptions options = {});

  const ChatPrompt& prompt() const { return prompt_; }
  const std::vector<Token>& tokens() const { return input_.tokens; }

  /// Which of the tokens stand for pictures and sounds. A request to a Scheduler needs both.
  const std::vector<MediaSpan>& media() const { return input_.media; }

  /// What is not enforced of the schemas of tools that are not strict: a line for each part, fit for a log.
  const std::vector<std::string>& unenforced() const { return unenforced_; }

  /// The message that a history keeps of `reply`. Where the prompt has `continued` a message, that with `reply`
  /// appended, to stand in its place.
  Message whole_message(const Message& reply) const;

  /// Rewinds `session` to what it shares with `tokens()`, prefills the rest, and decodes. `on_piece` gets one call for
  /// each piece of each candidate. A call that throws leaves the session as it was.
  Reply generate(Session& session, const DecodeOptions& options = {}, const ReplyCallback& on_piece = {},
                 const Progress& progress = {}) const;

  /// `generate` as a stream, which `session` must outlive.
  ReplyStream stream(Session& session, const DecodeOptions& options = {}, const Progress& progress = {}) const;

  // The steps of `generate`, for a caller that decodes by itself. Both take the caller's own options.

  /// `options` with calls and the thinking budget enforced, and with their constraint put after the thinking. Where a
  /// message is continued, token healing is on.
  DecodeOptions constrain(DecodeOptions options) const;
  ReplyParser parser(const DecodeOptions& options, std::size_t candidate = 0) const;

 private:
  struct Calls;

  bool requires_call() const;
  ReplyFormat format_under(const DecodeOptions& options) const;

  std::shared_ptr<const Tokenizer> tokenizer_;
  ChatOptions options_;
  ChatPrompt prompt_;
  MediaPrompt input_;
  ReplyFormat format_;
  std::shared_ptr<const Calls> calls_;  ///< None if the reply can make no call.
  std::vector<std::string> unenforced_;
};

/// Messages in, a streamed reply out.
///
///     dunnock::Conversation chat(model);
///     chat.send("Name a small bird.", {}, [](const dunnock::ReplyPiece& piece) { std::cout << piece.text; });
///
/// Each reply renders all messages, and computes only what follows the tokens that the session holds already. So
/// messages and options may be edited freely between replies. A call that throws changes nothing.
/// `DecodeOptions::cancel` ends a reply early, and throws if the prompt is still being read.
class Conversation {
 public:
  explicit Conversation(const Model& model, ConversationOptions options = {});

  /// Takes over a session, such as a saved one, and reuses what it can of its tokens.
  explicit Conversation(Session session, ConversationOptions options = {});

  /// Appends a user's message, and then replies.
  Reply send(std::string text, const DecodeOptions& options = {}, const ReplyCallback& on_piece = {});

  /// Generates the assistant's next message and appends it, or goes on with the last one: see
  /// `ChatOptions::continue_final_message`. A constraint applies to what follows the thinking.
  Reply reply(const DecodeOptions& options = {}, const ReplyCallback& on_piece = {});

  /// `reply` as a stream, which the conversation must outlive in place. The message is appended when the stream ends.
  ReplyStream stream(const DecodeOptions& options = {});

  std::vector<Message>& messages() { return messages_; }
  const std::vector<Message>& messages() const { return messages_; }
  ConversationOptions& options() { return options_; }
  const Session& session() const { return session_; }

 private:
  const ChatTemplate& current_template();
  std::size_t first_to_keep(std::size_t max_tokens);

  Session session_;
  ConversationOptions options_;
  std::vector<Message> messages_;
  std::optional<ChatTemplate> template_;  ///< The one that was last used.
};

}  // namespace dunnock
