#pragma once

#include <vector>

#include "dunnock/conversation.h"
#include "dunnock/option_table.h"

// The `options` of each call, read from JSON. A name that the call does not take is an error.
namespace dunnock::c {

LoadOptions load_options(const char* json);
std::vector<Lora> lora_options(const char* json);
SessionOptions session_options(const char* json);
bool control_tokens_option(const char* json);
ScoreOptions score_options(const char* json);
EmbedOptions embed_options(const char* json);
RerankOptions rerank_options(const char* json);

/// The options of the table.
class TableOptions {
 public:
  enum class Call { decode, chat, decide };

  TableOptions(const char* json, Call call);

  DecodeOptions decode() const { return reader_.decode_options(); }
  const ChatOptions& chat() const { return conversation_.chat; }
  ChatTemplate template_for(const Model& model) const { return chat_template(model, conversation_); }

 private:
  OptionReader reader_;
  ConversationOptions conversation_;
};

}  // namespace dunnock::c
