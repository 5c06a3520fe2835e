#include "tasks/transcript.h"

#include <algorithm>

#include "base/fail.h"

namespace dunnock::tasks {
namespace {

/// A control token adds nothing to the text, so a stop that spells one has to be matched as a token.
std::optional<Token> control_token_spelled(const Tokenizer& tokenizer, std::string_view text) {
  const std::vector<Token> tokens = tokenizer.encode(text, {.at_start = false});
  if (tokens.size() == 1 && tokenizer.is_control(tokens[0]) && tokenizer.bytes(tokens[0]) == text) return tokens[0];
  return std::nullopt;
}

}  // namespace

Stops::Stops(const Runtime& runtime, const DecodeOptions& options) {
  if (options.ignore_stops) return;
  std::vector<Matcher::Pattern> byte_patterns;
  std::vector<Matcher::Pattern> token_patterns;
  for (const std::string& stop : options.stop) {
    if (stop.empty()) fail(ErrorKind::invalid_argument, "a stop string is empty");
    byte_patterns.emplace_back(stop.begin(), stop.end());
    if (const auto token = control_token_spelled(runtime.require_tokenizer(), stop)) token_patterns.push_back({*token});
  }
  for (const std::vector<Token>& stop : options.stop_tokens) {
    if (stop.empty()) fail(ErrorKind::invalid_argument, "a stop sequence is empty");
    runtime.check_tokens(stop, "a stop sequence");
    token_patterns.push_back(stop);
  }
  for (const Token token : runtime.end_tokens) token_patterns.push_back({token});
  strings = Matcher(byte_patterns);
  sequences = Matcher(token_patterns);
}

bool Transcript::push(Token token, std::string& text) {
  std::string_view bytes = bytes_of(token);
  const std::size_t healed = std::min(bytes.size(), to_heal_ - healed_);
  healed_ += healed;
  bytes.remove_prefix(healed);
  if (healed > 0 && bytes.empty()) return false;

  if (const std::optional<std::size_t> stop_start = find_stop(token, bytes)) {
    bytes_.resize(*stop_start);
    return true;
  }
  release(std::min(bytes_.size() - stops_.strings.partial_length(string_state_),
                   start_of_last_tokens(stops_.sequences.partial_length(sequence_state_))),
          text);
  return false;
}

void Transcript::finish(std::string& text) {
  release(bytes_.size(), text);
  utf8_.finish(text);
}

std::string_view Transcript::bytes_of(Token token) const {
  const bool silent = !runtime_.tokenizer || runtime_.tokenizer->is_control(token) || runtime_.is_end(token);
  return silent ? std::string_view() : runtime_.tokenizer->bytes(token);
}

/// Appends the token's bytes, and tells where a stop starts if one ends among them. The stop that ends first wins,
/// and of those that end together the longest.
std::optional<std::size_t> Transcript::find_stop(Token token, std::string_view bytes) {
  token_starts_.push_back(bytes_.size());
  bytes_ += bytes;

  std::optional<std::size_t> start;
  for (std::size_t end = token_starts_.back() + 1; end <= bytes_.size(); ++end) {
    string_state_ = stops_.strings.next(string_state_, bytes_[end - 1]);
    if (const std::size_t length = stops_.strings.match_length(string_state_)) {
      start = end - length;
      stop_ = bytes_.substr(*start, length);
      if (end < bytes_.size()) return start;
    }
  }
  sequence_state_ = stops_.sequences.next(sequence_state_, token);
  if (const std::size_t length = stops_.sequences.match_length(sequence_state_)) {
    start = std::min(start.value_or(bytes_.size()), start_of_last_tokens(length));
  }
  return start;
}

std::size_t Transcript::start_of_last_tokens(std::size_t count) const {
  return count == 0 ? bytes_.size() : token_starts_[token_starts_.size() - count];
}

void Transcript::release(std::size_t end, std::string& text) {
  utf8_.push(std::string_view(bytes_).substr(released_, end - released_), text);
  released_ = end;
}

}  // namespace dunnock::tasks
