#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>

#include "dunnock/options.h"
#include "tasks/runtime.h"

// What embedding and reranking share: many separate texts, each with one query.
namespace dunnock::tasks {

struct TokenizedText {
  WrappedTokens input = {};
  /// The tokens whose mean hidden state is wanted. If there are none, the logits after the last token are.
  std::size_t first_pooled = 0;
  std::size_t pooled = 0;
};

struct TextRunOptions {
  const Progress& progress;
  CancelFlag cancel;
  /// Gets each text's hidden state or logits, in any order.
  std::function<void(std::size_t index, std::span<const float> result)> take;
};

/// Runs the texts in batches of bounded size, between which others can use the executor and the caller can cancel. In a
/// causal model, what all of them start with is computed once.
void run_texts(const Runtime& runtime, std::span<const TokenizedText> texts, const TextRunOptions& options);

/// Throws unless `text` is valid UTF-8. `what` names it in the message.
void require_utf8(std::string_view text, std::string_view what);

/// Makes a text fit a model's length, or says by how much it does not.
class LengthLimit {
 public:
  LengthLimit(Runtime runtime, std::size_t max_tokens, bool truncate);

  /// The part of `text` that is worth tokenizing: all, unless it is far too long. That throws, unless it is to be cut.
  std::string_view useful_part(std::string_view text, std::string_view what) const;

  /// Whether so many tokens fit. If not, it throws unless they are to be cut.
  bool fits(std::size_t tokens, std::string_view what) const;

  /// What is left for text beside so many of the model's own tokens. Throws if nothing is.
  std::size_t room_beside(std::size_t own_tokens) const;

 private:
  Runtime runtime_;  ///< With the model's length as its context limit.
  bool truncate_;
};

}  // namespace dunnock::tasks
