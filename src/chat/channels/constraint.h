#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "dunnock/chat.h"
#include "dunnock/constraint.h"

namespace dunnock::chat {

struct ChannelRules {
  std::optional<std::size_t> thinking_budget = {};
  std::shared_ptr<const Constraint> answer = {};  ///< For the final channel. If null, any text fits.
  std::shared_ptr<const Constraint> calls = {};   ///< The grammar of a CallRules. If null, there is no call.
  bool requires_call = false;
};

/// The text is messages with sound headers, of which the last is the answer or a valid call. It serves only
/// `tokenizer`, and throws if that lacks the markers.
std::shared_ptr<const Constraint> channel_constraint(const ReplyFormat& format, ChannelRules rules,
                                                     std::shared_ptr<const Tokenizer> tokenizer);

}  // namespace dunnock::chat
