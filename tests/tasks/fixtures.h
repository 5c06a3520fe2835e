#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/constraint.h"
#include "dunnock/model.h"
#include "dunnock/sampler.h"
#include "dunnock/testing.h"
#include "support/errors.h"

namespace dunnock {

// GoogleTest looks for this name.
void PrintTo(const Candidate& candidate, std::ostream* out);  // NOLINT(readability-identifier-naming)
void PrintTo(const Piece& piece, std::ostream* out);          // NOLINT(readability-identifier-naming)

}  // namespace dunnock

namespace dunnock::test {

using testing::babble;
using testing::PieceTokenizer;
using testing::Script;
using testing::ScriptedEncoder;
using testing::ScriptedExecutor;
using Tokens = std::vector<Token>;
using Strings = std::vector<std::string>;

inline constexpr Token begin_token = PieceTokenizer::begin_token;
inline constexpr Token end_token = PieceTokenizer::end_token;

struct Recipe {
  PieceTokenizer::Options tokenizer = {};
  ScriptedExecutor::Options executor = {};  ///< Its vocabulary grows to the tokenizer's.
  ModelParts parts = {};  ///< With a `media_encoder`, the tokenizer gets the control tokens of a ScriptedEncoder.
};

/// A scripted model, with its insides in view.
struct Scripted {
  std::shared_ptr<const PieceTokenizer> tokenizer;
  std::shared_ptr<ScriptedExecutor> executor;
  Model model;

  /// A session that holds `prompt`.
  Session after(std::string_view prompt = ">") const;
  Tokens ids(const Strings& pieces) const;
};

Scripted scripted(Script script, Recipe recipe = {});

/// Says `reply`, one token for each string, and then the end token.
Scripted reciting(const Strings& reply, Recipe recipe = {});

/// Like `babble`, but only over the letters a to h: it never ends, and its text is plain.
Script babble_letters(std::uint64_t seed = 0);

/// The same probabilities after any history, for the first ids. All others are banned.
Script with_probabilities(std::vector<double> probabilities);

struct CpuRecipe {
  std::size_t threads = 1;
  std::size_t chunk = 0;
  std::size_t window = 0;
  std::size_t context = 2048;
  std::size_t kv_budget = 0;
  bool quantize = false;
  bool hybrid = false;  ///< With recurrent layers, whose state cannot be cut.
  bool experts = false;
  std::shared_ptr<ScriptedEncoder> encoder = {};  ///< Its rows are 32 values, or a multiple of that.
};

/// A tiny Llama with random weights, on the real executor.
Model cpu_model(const CpuRecipe& recipe = {});

/// An executor as a user might write it, which keeps no state and answers as it is told.
Model stub_model(std::size_t vocabulary, std::function<void(Query&)> answer,
                 std::function<void(const Sequence::Writer&)> save = {});

/// Bytes that are all below 251, in no short cycle.
Tokens some_tokens(std::size_t count, std::size_t salt = 0);

/// One pixel of that shade.
Media picture(std::size_t shade);

Tokens joined(Tokens first, const Tokens& second);

/// The log-softmax of the script's logits after `history`, in double precision.
std::vector<double> exact_logprobs(const Script& script, const Tokens& history, double temperature = 1);

struct Streamed : Generation {
  std::vector<Piece> pieces = {};

  const Candidate& first() const { return candidates.at(0); }
  Strings texts() const;
};

/// Decodes in `session` with streaming, and in a fork without. Expects the two to agree, the pieces to add up to the
/// candidates, and the session to have grown by exactly candidate 0. The seed is 1 unless set.
Streamed decode_both_ways(Session& session, DecodeOptions options = {});
Streamed decode_both_ways(const Scripted& scripted, DecodeOptions options = {});

/// Whether `session` holds `tokens`, and scores and decodes with the same bits as a new session that is given them.
::testing::AssertionResult acts_as_fresh(const Session& session, const Tokens& tokens,
                                         const std::vector<MediaSpan>& media = {});

/// The text is one of a few sentences. What all that are left have in common is forced.
std::shared_ptr<const Constraint> one_of(Strings sentences, std::function<void(Token)> on_advance = {});

std::shared_ptr<Sampler> sampler_from(std::function<Token(std::span<float>, const Draw&)> sample);

/// A caller's own sampler that happens to do what the executor would.
std::shared_ptr<Sampler> imitating_sampler();

}  // namespace dunnock::test
