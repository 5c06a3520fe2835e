#include "text/detokenize.h"

#include "dunnock/model.h"
#include "session/state.h"

namespace dunnock {

std::string Model::detokenize(std::span<const Token> tokens) const {
  return text::detokenize(state_->runtime.require_tokenizer(), tokens);
}

}  // namespace dunnock
