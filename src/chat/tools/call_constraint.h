#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "dunnock/chat.h"
#include "dunnock/constraint.h"

// Each takes the `grammar` of a CallRules, and the format by which the reply is parsed.
namespace dunnock::chat {

/// The text is one or more calls, with their markers.
std::shared_ptr<const Constraint> required_calls(std::shared_ptr<const Constraint> grammar, const ReplyFormat& format);

/// The text is any thinking and any answer, in which each call that opens is valid.
std::shared_ptr<const Constraint> optional_calls(std::shared_ptr<const Constraint> grammar, const ReplyFormat& format);

struct CallStart {
  std::string text = {};
  bool is_open = false;  ///< Otherwise the text may yet turn out to be no call.
};

/// The end of an unfinished `answer` that is the start of a valid call.
CallStart find_call_start(std::string_view answer, std::shared_ptr<const Constraint> grammar, const ReplyFormat& format,
                          const std::shared_ptr<const Tokenizer>& tokenizer);

}  // namespace dunnock::chat
