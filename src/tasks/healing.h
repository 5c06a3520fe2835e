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

/// A constraint by which the text starts with `bytes`, and what follows keeps to `rest`, which may be null.
std::unique_ptr<ConstraintState> healing_state(const Runtime& runtime, std::string bytes,
                                               std::unique_ptr<ConstraintState> rest);

}  // namespace dunnock::tasks
