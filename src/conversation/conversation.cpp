#include "dunnock/conversation.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/utf8.h"
#include "chat/history.h"
#include "chat/tools/notation.h"
#include "conversation/reply_stream.h"
#include "media/files.h"

namespace dunnock {
namespace {

const std::string* find_template_source(const Model& model, bool with_tools) {
  const auto& templates = model.chat_sources().templates;
  auto found = with_tools ? templates.find("tool_use") : templates.end();
  // A template for tools that teaches a notation we cannot read is of less use than the plain one.
  const bool is_of_use = found != templates.end() && (chat::detect_tool_format(found->second) != ToolFormat::none ||
                                                      !templates.contains("default"));
  if (!is_of_use) found = templates.find("default");
  return found == templates.end() ? nullptr : &found->second;
}

const std::string& template_source(const Model& model, bool with_tools) {
  const std::string* source = find_template_source(model, with_tools);
  if (source == nullptr) fail(ErrorKind::unsupported, "{} has no chat template", base::printable(model.name()));
  return *source;
}

/// A turn is a user's message and all that follows before the next.
std::vector<std::size_t> turn_starts(const std::vector<Message>& messages) {
  std::vector<std::size_t> starts = {0};
  bool after_turn = false;
  for (std::size_t i = 0; i < messages.size(); ++i) {
    if (messages[i].role == "user" && after_turn) starts.push_back(i);
    after_turn |= !chat::is_system(messages[i]);
  }
  return starts;
}

std::vector<Message> keep_from(const std::vector<Message>& messages, std::size_t start) {
  std::vector<Message> kept;
  for (std::size_t i = 0; i < messages.size(); ++i) {
    if (i >= start || chat::is_system(messages[i])) kept.push_back(messages[i]);
  }
  return kept;
}

}  // namespace

bool has_chat_template(const Model& model) { return find_template_source(model, false) != nullptr; }

ChatTemplate chat_template(const Model& model, bool with_tools) {
  return ChatTemplate(template_source(model, with_tools), model.chat_sources().special_tokens);
}

ChatTemplate chat_template(const Model& model, const ConversationOptions& options) {
  if (!options.template_source) return chat_template(model, !options.chat.tools.empty());
  return ChatTemplate(*options.template_source, model.chat_sources().special_tokens);
}

void refuse_if_far_too_long(const Model& model, std::span<const Message> messages) {
  // A template may leave out what the assistant has said, such as its thinking.
  std::string said;
  for (const Message& message : messages) {
    if (message.role != "assistant") said += message.content;
  }
  model.refuse_if_far_too_long(said, "the conversation");
}

Conversation::Conversation(const Model& model, ConversationOptions options)
    : Conversation(model.session(), std::move(options)) {}

Conversation::Conversation(Session session, ConversationOptions options)
    : session_(std::move(session)), options_(std::move(options)) {
  current_template();
}

const ChatTemplate& Conversation::current_template() {
  const Model& model = session_.model();
  const std::string& source =
      options_.template_source ? *options_.template_source : template_source(model, !options_.chat.tools.empty());
  if (!template_ || template_->source() != source)
    template_ = ChatTemplate(source, model.chat_sources().special_tokens);
  return *template_;
}

Reply Conversation::send(std::string text, const DecodeOptions& options, const ReplyCallback& on_piece) {
  messages_.push_back({.content = std::move(text)});
  try {
    return reply(options, on_piece);
  } catch (...) {
    messages_.pop_back();
    throw;
  }
}

Reply Conversation::reply(const DecodeOptions& options, const ReplyCallback& on_piece) {
  return stream(options).finish(on_piece);
}

ReplyStream Conversation::stream(const DecodeOptions& options) {
  // Older messages may yet be dropped, and a template may leave out what the assistant has said.
  if (!messages_.empty() && messages_.back().role != "assistant") {
    session_.model().refuse_if_far_too_long(messages_.back().content, "the last message");
  }
  const std::size_t start = options_.drop_old_turns ? first_to_keep(options.max_tokens) : 0;
  std::vector<Message> kept = start > 0 ? keep_from(messages_, start) : std::vector<Message>();
  const ChatTurn turn(session_.model(), current_template(), start > 0 ? kept : messages_, options_.chat);
  auto append = [this, turn, start, kept = std::move(kept)](Reply& reply) mutable {
    if (start > 0) {
      reply.dropped_messages = messages_.size() - kept.size();
      messages_ = std::move(kept);
    }
    if (turn.prompt().continued) messages_.pop_back();
    messages_.push_back(turn.whole_message(reply.message()));
  };
  return conversation::reply_stream(turn, session_, options, options_.progress, std::move(append));
}

std::size_t Conversation::first_to_keep(std::size_t max_tokens) {
  const std::size_t limit = session_.context_limit();
  const std::size_t room = std::max<std::size_t>(1, std::min(max_tokens, limit / 4));
  const auto is_too_long = [&](std::size_t start) {
    const std::vector<Message> kept = keep_from(messages_, start);
    std::size_t files = 0;
    for (const Message& message : kept) files += message.media.size();
    if (files > media::max_files) return true;
    const ChatTurn turn(session_.model(), current_template(), kept, options_.chat);
    return turn.tokens().size() + room > limit;
  };
  if (!is_too_long(0)) return 0;
  const std::vector<std::size_t> starts = turn_starts(messages_);
  return *std::partition_point(starts.begin(), starts.end() - 1, is_too_long);
}

}  // namespace dunnock
