#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "dunnock/executor.h"
#include "dunnock/media_encoder.h"
#include "dunnock/model.h"
#include "dunnock/token.h"
#include "dunnock/tokenizer.h"

/// Aids for testing code that uses dunnock, with no weights.
///
///     auto model = dunnock::testing::scripted_model({"Hello", ",", " world"});
///     assert(model.generate("Say hello").text() == "Hello, world");
namespace dunnock::testing {

/// Ids 0 to 255 are the bytes, `<s>` and `</s>` follow, then the pieces, then any further control tokens.
/// It encodes by taking the longest match at each place.
class PieceTokenizer final : public Tokenizer {
 public:
  static constexpr Token begin_token = 256;
  static constexpr Token end_token = 257;

  struct Options {
    std::vector<std::string> pieces = {};
    std::vector<std::string> control = {};
    bool add_begin = false;
    bool prefix_space = false;  ///< Puts a space before text that starts a sequence, as SentencePiece does.
  };

  explicit PieceTokenizer(const Options& options);

  /// The id of a byte, piece or control token. Throws if there is none.
  Token id(std::string_view spelling) const;

  std::size_t size() const override { return spellings_.size(); }
  std::vector<Token> encode(std::string_view text, const EncodeOptions& options) const override;
  std::string_view bytes(Token token) const override;
  bool is_control(Token token) const override;
  const SpecialTokens& special() const override { return special_; }
  bool has_prefix_space() const override { return prefix_space_; }

 private:
  Token longest_match(std::string_view text, std::size_t at, const EncodeOptions& options) const;

  std::vector<std::string> spellings_;
  std::size_t first_control_ = 0;
  bool prefix_space_;
  SpecialTokens special_;
};

/// Fills in the logits, which arrive as zeros, of the token after `history`. It must depend on nothing else.
/// In place of a placeholder of media, `history` has a negative number that is a hash of the rows that it sees.
using Script = std::function<void(std::span<const Token> history, std::span<float> logits)>;

/// Says `reply` after any prompt that does not end with a start of it, and then `end`. Any other token has a logit
/// that is 50 lower.
Script recite(std::vector<Token> reply, Token end = PieceTokenizer::end_token);

/// Logits from 0 to `spread` that are a hash of the seed and the whole history, so that any wrong token shows.
Script babble(std::uint64_t seed = 0, float spread = 8);

/// An executor whose logits come from a script. It samples as the real executors do.
class ScriptedExecutor final : public Executor {
 public:
  struct Options {
    std::size_t vocabulary_size = PieceTokenizer::end_token + 1;
    std::size_t trained_context = 0;
    bool half_logits = false;  ///< Rounds the logits to fp16, and hands them over so.
    bool logits_only = false;  ///< Answers every query with logits alone.
    std::size_t window = 0;    ///< If not 0, cutting more tokens than this from a sequence empties it.
    std::string arithmetic = "scripted";
    /// Sees each batch first. It may throw, or block.
    std::function<void(std::span<const Run> batch)> before_forward = {};
  };

  ScriptedExecutor(Script script, Options options);

  const ExecutorInfo& info() const override { return info_; }
  std::unique_ptr<Sequence> new_sequence() override;
  void forward(std::span<Run> batch) override;

  /// Four bytes for each token of each sequence. Forks share nothing.
  std::size_t state_bytes() const override { return *state_bytes_; }

  std::size_t forward_calls() const { return forward_calls_; }
  std::size_t tokens_computed() const { return tokens_computed_; }

 private:
  void answer(Query& query, std::span<const Token> history) const;

  Script script_;
  Options options_;
  ExecutorInfo info_;
  std::shared_ptr<std::atomic<std::size_t>> state_bytes_;
  std::atomic<std::size_t> forward_calls_ = 0;
  std::atomic<std::size_t> tokens_computed_ = 0;
};

/// A tower whose rows are a hash of the file. It writes any picture or sound as `<media>`, tiles of `<row>` with
/// `<tile>` between them, and `</media>`, so a tokenizer needs `control_tokens()`.
class ScriptedEncoder final : public MediaEncoder {
 public:
  struct Options {
    std::size_t row_width = 4;
    std::size_t tiles = 2;
    std::size_t tile_rows = 4;
    MediaAttention attention = MediaAttention::causal;
    bool grid = false;  ///< Gives a tile's rows the RoPE positions of a grid that is two wide.
    bool hears = true;
    std::string revision = "scripted";
    std::function<void()> before_tile = {};  ///< It may throw, or block.
  };

  explicit ScriptedEncoder(Options options) : options_(std::move(options)) {}

  static std::vector<std::string> control_tokens() {
    return {"<image>", "<audio>", "<media>", "<row>", "<tile>", "</media>"};
  }

  bool takes(MediaKind kind) const override { return kind == MediaKind::image || options_.hears; }
  std::string marker(MediaKind kind) const override { return kind == MediaKind::image ? "<image>" : "<audio>"; }
  MediaLayout layout(const Media& media) const override;
  std::size_t row_width(MediaKind /*kind*/) const override { return options_.row_width; }
  std::string revision() const override { return options_.revision; }
  NextRows encode(const Media& media) override;

  std::size_t tiles_encoded() const { return tiles_encoded_; }

 private:
  Options options_;
  std::atomic<std::size_t> tiles_encoded_ = 0;
};

/// The parts of a model that recites `reply`, one token for each string, on a PieceTokenizer that has those pieces.
ModelParts scripted_parts(const std::vector<std::string>& reply, PieceTokenizer::Options tokenizer = {});

Model scripted_model(const std::vector<std::string>& reply);

}  // namespace dunnock::testing
