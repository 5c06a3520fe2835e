#pragma once

#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/options.h"
#include "dunnock/results.h"
#include "dunnock/token.h"

namespace dunnock {

/// A sequence of tokens with its KV cache. `Model::session` makes one, and it keeps its model alive.
///
///     session.prefill("The capital of France is");
///     auto scores = session.score({" Paris", " Lyon"});
///     auto generation = session.decode({.max_tokens = 32, .stop = {"\n"}});
///
/// A call that throws leaves the session as it was. One thread uses a session at a time, and different sessions may be
/// used from different threads. `cancel` is the only method for another thread, or for a callback of the same session.
class Session {
 public:
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();  ///< Cancels an asynchronous prefill.

  /// Appends text. At position 0 the beginning-of-text token goes first, if the model asks for it and the text lacks
  /// it. Empty input is an error, and so is input that leaves no room for one more token. Cancelling throws.
  void prefill(std::string_view text, const PrefillOptions& options = {});

  /// Appends exactly these tokens.
  void prefill(std::span<const Token> tokens, const PrefillOptions& options = {});
  void prefill(std::initializer_list<Token> tokens, const PrefillOptions& options = {});

  /// Prefills on another thread, where `options.progress` also runs. The next call waits for it and throws its error.
  void prefill_async(Input input, PrefillOptions options = {});

  /// Does only that: waits for an asynchronous prefill, and throws its error.
  void wait() const;

  /// Generates candidates, streams them to `on_piece` on the calling thread, and appends the tokens of candidate 0.
  /// Cancelling returns what there is so far.
  Generation decode(const DecodeOptions& options = {}, const PieceCallback& on_piece = {});

  /// Goes on from another candidate of the last decode. Possible until the next prefill, decode or rewind.
  void choose(std::size_t candidate);

  /// Scores each target as a continuation, in the order given. The session stays as it is. Cancelling throws.
  std::vector<Score> score(const std::vector<Input>& targets, const ScoreOptions& options = {}) const;
  std::vector<Score> score(std::span<const std::string> targets, const ScoreOptions& options = {}) const;
  std::vector<Score> score(std::span<const std::vector<Token>> targets, const ScoreOptions& options = {}) const;

  /// Cancels the call or asynchronous prefill in progress, within one step or chunk. Later calls are not affected.
  /// Safe from any thread, a callback or a signal handler.
  void cancel() noexcept;

  /// The number of tokens, the last generated one included.
  std::size_t position() const;

  /// Valid until the session next changes.
  const std::vector<Token>& tokens() const;

  std::size_t context_limit() const;
  const Model& model() const;

  /// Keeps the first `position` tokens.
  void rewind(std::size_t position);

  /// An independent copy, which shares KV memory until either side writes.
  Session fork() const;

  /// Writes the tokens and the KV cache for `Model::load_session`. The file appears only when it is whole.
  void save(const std::filesystem::path& path) const;

 private:
  friend class ChatTurn;
  friend class Model;
  struct State;

  explicit Session(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace dunnock
