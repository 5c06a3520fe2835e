#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "chat/call_syntax.h"
#include "dunnock/chat.h"
#include "dunnock/constraint.h"

/// Constraints that put a reply's markers around another constraint.
namespace dunnock::chat {

/// The text is the markers of `syntax` around a sentence of `call`. No such sentence may be the start of another.
std::shared_ptr<const Constraint> call_constraint(const CallSyntax& syntax, std::shared_ptr<const Constraint> call);

/// The text is a sentence of `first` or of `second`.
std::shared_ptr<const Constraint> either_constraint(std::shared_ptr<const Constraint> first,
                                                    std::shared_ptr<const Constraint> second);

/// The model may think first, for at most `budget` tokens, and then writes a sentence of `answer`.
/// Without `answer`, any text may follow.
std::shared_ptr<const Constraint> thinking_constraint(ThinkingFormat format, std::optional<std::size_t> budget,
                                                      std::shared_ptr<const Constraint> answer);

}  // namespace dunnock::chat
