#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/json.h"
#include "dunnock/model.h"
#include "dunnock/options.h"

// Text and ids from a request, and the bounds on turning one into the other.
namespace dunnock::server {

std::vector<Token> read_ids(const base::Json& list);

/// A string, or a list of ids.
Input read_input(const base::Json& value);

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
