#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dunnock/model.h"
#include "dunnock/results.h"
#include "dunnock/scheduler.h"

namespace dunnock::server {

/// One choice of `/v1/completions`. It gathers text and log-probabilities until they are taken.
class CompletionChoice {
 public:
  /// `prompt` is the prompt's text, from whose start offsets count.
  CompletionChoice(const Model& model, const std::string& prompt, bool with_logprobs);

  /// Puts the prompt first. `scores` are read only with log-probabilities.
  void echo(const std::string& prompt, std::span<const Token> tokens, std::span<const PromptScore> scores);

  void add(const Piece& piece);

  /// All since the last call, as JSON.
  std::string take(std::size_t index);

 private:
  struct Entry {
    Token token = 0;
    std::optional<PromptScore> score = {};  ///< The first token of a prompt has none.
    std::size_t offset = 0;                 ///< In characters.
  };

  std::string logprobs_json() const;

  const Tokenizer& tokenizer_;
  bool with_logprobs_;
  std::size_t offset_;  ///< Of the next generated token.
  std::string text_;
  std::vector<Entry> entries_;
  std::optional<FinishReason> finish_reason_;
};

}  // namespace dunnock::server
