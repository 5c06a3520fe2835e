#pragma once

#include <memory>
#include <span>

#include "chat/call_syntax.h"
#include "dunnock/constraint.h"

namespace dunnock::conversation {

/// The text is one call of any of `tools`, without its markers, in any notation but `json`. It is read back as
/// arguments that fit the tool's schema. Throws, with the tool's name, for what the notation cannot write or enforce.
std::shared_ptr<const Constraint> call_grammar(chat::Notation notation, std::span<const Tool> tools);

}  // namespace dunnock::conversation
