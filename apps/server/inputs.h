#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "dunnock/model.h"
#include "dunnock/options.h"

// Text and ids from a request, and the bounds on turning one into the other.
namespace dunnock::server {

std::vector<Token> read_ids(const base::Json& list);

/// A string, or a list of ids.
Input read_input(const base::Json& value);

/// Throws if a long text is far over the context limit, in a time that grows with that limit and not with the text.
/// What passes may still be too long. `what` names it in the message.
void refuse_if_far_too_long(const Model& model, std::string_view text, std::string_view what);

/// Text gets the beginning-of-text token where the model asks for it. Ids stay as they are.
std::vector<Token> prompt_tokens(const Model& model, const Input& prompt);

/// Turns the ids of one request into text. A few digits can stand for a token of hundreds of bytes, so there is a
/// limit.
class Speller {
 public:
  explicit Speller(const Model& model) : model_(model) {}

  std::string text_of(const Input& input);

 private:
  const Model& model_;
  std::size_t bytes_ = 0;
};

}  // namespace dunnock::server
