#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include "dunnock/chat.h"
#include "dunnock/constraint.h"

/// Constraints that are made of other constraints.
namespace dunnock::chat {

/// The text is a sentence of `first` or of `second`.
std::shared_ptr<const Constraint> either_constraint(std::shared_ptr<const Constraint> first,
                                                    std::shared_ptr<const Constraint> second);

/// The text is a sentence of both. Neither may lead the other to where no token is left. Either may be null.
std::shared_ptr<const Constraint> both_constraint(std::shared_ptr<const Constraint> first,
                                                  std::shared_ptr<const Constraint> second);

/// What may follow `start` in a sentence of `constraint`. If none begins so, that is `constraint` itself.
std::shared_ptr<const Constraint> constraint_after(std::string_view start, std::shared_ptr<const Constraint> constraint,
                                                   const std::shared_ptr<const Tokenizer>& tokenizer);

/// The model may think first, for at most `budget` tokens, and then writes a sentence of `answer`.
/// Without `answer`, any text may follow.
std::shared_ptr<const Constraint> thinking_constraint(ThinkingFormat format, std::optional<std::size_t> budget,
                                                      std::shared_ptr<const Constraint> answer);

}  // namespace dunnock::chat
