#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/media.h"
#include "dunnock/options.h"
#include "dunnock/results.h"
#include "dunnock/stream.h"
#include "dunnock/token.h"

namespace dunnock {

using DecodeStream = Stream<Piece, Generation>;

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

  /// Appends text with pictures or sounds in it. The text may be empty.
  void prefill(std::string_view text, std::span<const Attachment> media, const PrefillOptions& options = {});
  void prefill(std::string_view text, std::initializer_list<Attachment> media, const PrefillOptions& options = {});
  void prefill(const Media& media, const PrefillOptions& options = {});

  /// Appends exactly these tokens, with their media. The spans count from the first of them.
  void prefill(const MediaPrompt& prompt, const PrefillOptions& options = {});

  /// Prefills on another thread, where `options.progress` also runs. The next call waits for it and throws its error.
  void prefill_async(Input input, PrefillOptions options = {});
  void prefill_async(MediaPrompt prompt, PrefillOptions options = {});

  /// Does only that: waits for an asynchronous prefill, and throws its error.
  void wait() const;

  /// Generates candidates, streams them to `on_piece` on the calling thread, and appends the tokens of candidate 0.
  /// Cancelling returns what there is so far.
  Generation decode(const DecodeOptions& options = {}, const PieceCallback& on_piece = {});

  /// `decode` as a stream. The session takes the tokens when the stream ends, and refuses changes until then.
  DecodeStream stream(const DecodeOptions& options = {});

  /// The same after a prefill of `prompt`. Cancelling throws while the prompt is being read.
  DecodeStream stream(const Input& prompt, const DecodeOptions& options, const PrefillOptions& prefill = {});
  DecodeStream stream(const MediaPrompt& prompt, const DecodeOptions& options, const PrefillOptions& prefill = {});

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

  /// Which of the tokens stand for pictures and sounds.
  std::vector<MediaSpan> media() const;

  /// How many tokens the session and a prompt start with alike, media included. It never ends inside a span.
  std::size_t common_prefix(const MediaPrompt& prompt) const;

  std::size_t context_limit() const;
  const Model& model() const;

  /// Keeps the first `position` tokens. A position inside a picture or a sound is an error.
  void rewind(std::size_t position);

  /// An independent copy, which shares KV memory until either side writes.
  Session fork() const;

  /// All that a session holds at one moment, to undo several calls with.
  class Checkpoint {
    friend Session;
    struct Saved;
    std::shared_ptr<const Saved> saved_;
  };

  /// It holds the KV of at most the first `cached` tokens. After `restore`, the rest is computed again when needed.
  Checkpoint checkpoint(std::size_t cached = SIZE_MAX) const;

  /// Goes back to a checkpoint of this session.
  void restore(const Checkpoint& checkpoint);

  /// Writes the tokens, media and KV cache for `Model::load_session`. The file appears only when it is whole.
  void save(const std::filesystem::path& path) const;

 private:
  friend class Model;
  struct State;

  explicit Session(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;  ///< An open stream shares it.
};

}  // namespace dunnock
