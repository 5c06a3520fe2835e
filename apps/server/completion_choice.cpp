#include "completion_choice.h"

#include <algorithm>

#include "base/json_writer.h"
#include "base/utf8.h"
#include "envelope.h"

namespace dunnock::server {
namespace {

std::size_t characters(std::string_view bytes) {
  return bytes.size() - static_cast<std::size_t>(std::ranges::count_if(bytes, base::is_utf8_continuation));
}

/// The alternatives by their text, and the token itself if it is not among them.
void write_top(base::JsonWriter& out, const Tokenizer& tokenizer, Token token, const PromptScore& score) {
  std::vector<std::string> written;
  const auto write = [&](const TokenLogprob& entry) {
    std::string label = token_label(tokenizer, entry.token);
    // Two ids may have one text. A repeated key would hide the likelier.
    if (std::ranges::find(written, label) != written.end()) return;
    out.field(label, entry.logprob);
    written.push_back(std::move(label));
  };
  out.begin_object();
  for (const TokenLogprob& entry : score.top) write(entry);
  write({token, score.logprob});
  out.end_object();
}

}  // namespace

CompletionChoice::CompletionChoice(const Model& model, const std::string& prompt, bool with_logprobs)
    : tokenizer_(*model.tokenizer()), with_logprobs_(with_logprobs), offset_(characters(prompt)) {}

void CompletionChoice::echo(const std::string& prompt, std::span<const Token> tokens,
                            std::span<const PromptScore> scores) {
  text_ = prompt;
  if (!with_logprobs_) return;
  // Counted back from the end, since a beginning token or a space that the tokenizer put first is not in the text.
  entries_.resize(tokens.size());
  std::size_t offset = offset_;
  for (std::size_t i = tokens.size(); i-- > 0;) {
    offset -= std::min(offset, characters(tokenizer_.bytes(tokens[i])));
    entries_[i] = {tokens[i], i == 0 ? std::nullopt : std::optional(scores[i - 1]), offset};
  }
}

void CompletionChoice::add(const Piece& piece) {
  text_ += piece.text;
  finish_reason_ = piece.finish_reason;
  for (std::size_t i = 0; with_logprobs_ && i < piece.tokens.size(); ++i) {
    const Token token = piece.tokens[i];
    PromptScore score = {piece.logprobs[i]};
    if (!piece.top_logprobs.empty()) score.top = piece.top_logprobs[i];
    entries_.push_back({token, std::move(score), offset_});
    if (!tokenizer_.is_control(token)) offset_ += characters(tokenizer_.bytes(token));
  }
}

std::string CompletionChoice::logprobs_json() const {
  base::JsonWriter out;
  out.begin_object().key("tokens").begin_array();
  for (const Entry& entry : entries_) out.value(token_label(tokenizer_, entry.token));
  out.end_array().key("token_logprobs").begin_array();
  for (const Entry& entry : entries_) entry.score ? out.value(entry.score->logprob) : out.null();
  out.end_array().key("top_logprobs").begin_array();
  for (const Entry& entry : entries_) {
    if (entry.score) {
      write_top(out, tokenizer_, entry.token, *entry.score);
    } else {
      out.null();
    }
  }
  out.end_array().key("text_offset").begin_array();
  for (const Entry& entry : entries_) out.value(entry.offset);
  return out.end_array().end_object().text();
}

std::string CompletionChoice::take(std::size_t index) {
  base::JsonWriter out;
  out.begin_object().field("index", index).field("text", text_);
  out.key("logprobs").raw(with_logprobs_ ? logprobs_json() : "null");
  out.key("finish_reason").raw(finish_reason_ ? base::json_quote(openai_reason(*finish_reason_)) : "null");
  text_.clear();
  entries_.clear();
  return out.end_object().text();
}

}  // namespace dunnock::server
