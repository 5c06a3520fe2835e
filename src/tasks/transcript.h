#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/options.h"
#include "tasks/matcher.h"
#include "tasks/runtime.h"
#include "text/utf8_stream.h"

namespace dunnock::tasks {

/// What ends a candidate.
struct Stops {
  /// Throws if a stop is empty or cannot be matched on this model.
  Stops(const Runtime& runtime, const DecodeOptions& options);

  Matcher strings;    ///< Over bytes.
  Matcher sequences;  ///< Over tokens. An end token is a sequence of one.
};

/// Turns one candidate's tokens into text that is safe to show: it holds back what may become a stop or is part of an
/// unfinished character, and never gives out a stop.
class Transcript {
 public:
  /// The first `to_heal` bytes spell the end of the prompt again, and are left out.
  Transcript(const Runtime& runtime, const Stops& stops, std::size_t to_heal)
      : runtime_(runtime), stops_(stops), to_heal_(to_heal) {}

  std::size_t healed_bytes() const { return healed_; }

  /// The stop string that has matched, if one has.
  const std::string& stop() const { return stop_; }

  /// How many tokens it has taken, apart from those that only spell the prompt.
  std::size_t new_tokens() const { return token_starts_.size(); }

  /// Takes a token, and appends to `text` what is now certain. Returns whether the token completed a stop.
  bool push(Token token, std::string& text);

  /// Appends all that was held back, short of a completed stop.
  void finish(std::string& text);

 private:
  std::string_view bytes_of(Token token) const;
  std::optional<std::size_t> find_stop(Token token, std::string_view bytes);
  std::size_t start_of_last_tokens(std::size_t count) const;
  void release(std::size_t end, std::string& text);

  const Runtime& runtime_;
  const Stops& stops_;
  std::size_t to_heal_;
  std::size_t healed_ = 0;
  std::string bytes_;
  std::string stop_;
  std::vector<std::size_t> token_starts_;  ///< Offsets in `bytes_`.
  std::size_t released_ = 0;
  Matcher::State string_state_ = Matcher::start;
  Matcher::State sequence_state_ = Matcher::start;
  text::Utf8Stream utf8_;
};

}  // namespace dunnock::tasks
