#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "dunnock/constraint.h"
#include "dunnock/options.h"
#include "tasks/runtime.h"

// Token healing. A prompt that ends inside a token is cut back, and the candidates spell the missing bytes again. So
// the model can choose the token that would really stand there.
namespace dunnock::tasks {

struct Healing {
  std::size_t prompt_size = 0;  ///< How many of the prompt's tokens stay.
  std::string bytes = {};       ///< Those of the tokens that go.
};

/// Cuts the longest end of `prompt` that is the start of a longer token, if the options ask for that. The first
/// `fixed` tokens stay.
Healing heal(const Runtime& runtime, std::span<const Token> prompt, std::size_t fixed, const DecodeOptions& options);

/// The text starts with `bytes`, and what follows is in the language of `rest`, which may be null.
std::shared_ptr<const Constraint> healing_constraint(const Runtime& runtime, std::string bytes,
                                                     std::shared_ptr<const Constraint> rest);

}  // namespace dunnock::tasks
