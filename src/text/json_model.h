#pragma once

#include <map>

#include "base/json.h"
#include "text/definition.h"

// The "model" of tokenizer.json: its vocabulary, and how a word becomes tokens.
namespace dunnock::text {

using AddedTokens = std::map<Token, AddedToken>;

Token read_id(const base::Json& id);
/// Throws if the model is of a type, or has an option, that is not implemented.
void check_model(const base::Json& model);
WordModel read_model(const base::Json& model, const AddedTokens& added, bool byte_level);

}  // namespace dunnock::text
