#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "dunnock/executor.h"
#include "dunnock/model.h"
#include "dunnock/token.h"
#include "dunnock/tokenizer.h"

namespace dunnock::tasks {

/// Asked between steps whether the caller has given up. An empty one never has.
using Cancelled = std::function<bool()>;

inline bool is_set(CancelFlag flag) { return flag != nullptr && flag->load(); }

inline Cancelled when_set(CancelFlag flag) {
  return [flag] { return is_set(flag); };
}

/// Throws if the flag is set. `what` names the work in the message.
inline void check_cancel(CancelFlag flag, std::string_view what) {
  if (is_set(flag)) fail(ErrorKind::cancelled, "{} was cancelled", what);
}

/// All that the tasks know of a model.
struct Runtime {
  Executor* executor = nullptr;
  std::shared_ptr<const Tokenizer> tokenizer = {};  ///< May be null.
  std::vector<Token> end_tokens = {};
  GenerationDefaults defaults = {};
  std::size_t context_limit = 0;
  std::string context_advice = {};                   ///< See `Model`.
  std::size_t chunk = 0;                             ///< The most tokens of one sequence to run at once.
  std::shared_ptr<const Adapter> adapter = {};       ///< May be null.
  std::shared_ptr<MediaEncoder> media_encoder = {};  ///< May be null.
  std::string why_no_media = {};                     ///< See `ModelParts`.
  /// Calls a function while the executor is idle, and no other thread does the same.
  std::function<void(const std::function<void()>&)> exclusively = {};

  std::unique_ptr<Sequence> new_sequence() const {
    return adapter ? adapter->new_sequence() : executor->new_sequence();
  }

  std::size_t vocabulary_size() const { return executor->info().vocabulary_size; }
  bool in_vocabulary(Token token) const { return token >= 0 && static_cast<std::size_t>(token) < vocabulary_size(); }
  bool is_end(Token token) const { return std::ranges::count(end_tokens, token) > 0; }

  /// Throws unless every token is in the vocabulary. `what` names them in the message.
  void check_tokens(std::span<const Token> tokens, std::string_view what) const;

  /// Throws unless ids mean the same to `other`, which `role` names in the message.
  void require_same_vocabulary(const Runtime& other, std::string_view role) const;

  /// Throws if there is no tokenizer.
  const Tokenizer& require_tokenizer() const;

  /// Throws, with the reason, unless the model takes this kind of media.
  void require_media(MediaKind kind) const;

  /// The token that the model wants at position 0, if any.
  std::optional<Token> wanted_begin() const;

  /// The ids of `text`, after the beginning-of-text token where one is due.
  std::vector<Token> encode_prompt(std::string_view text, const EncodeOptions& options) const;

  /// The same for a text with pictures or sounds in it.
  MediaPrompt encode_prompt(std::string_view text, std::span<const Attachment> media,
                            const EncodeOptions& options) const;

  /// Throws if a long text at `position` is far past the context limit, and tokenizes only enough of it to know.
  void refuse_if_far_too_long(std::string_view text, std::string_view what, std::size_t position) const;
};

}  // namespace dunnock::tasks
