#include <algorithm>
#include <deque>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "base/utf8.h"
#include "chat/channels/markers.h"
#include "chat/channels/reader.h"
#include "chat/markers.h"
#include "chat/messages.h"
#include "chat/thinking_splitter.h"
#include "chat/tools/parser.h"
#include "chat/tools/thought_calls.h"
#include "dunnock/chat.h"
#include "text/utf8_stream.h"

namespace dunnock {
namespace {

/// Puts the markers that are control tokens back into the text, at their places.
class MarkerRestorer {
 public:
  MarkerRestorer(const ReplyFormat& format, std::shared_ptr<const Tokenizer> tokenizer)
      : tokenizer_(std::move(tokenizer)) {
    if (!tokenizer_) return;
    const auto markers = chat::reply_markers(format.thinking, chat::notation_of(format.tools));
    markers_ = format.channel == Channel::none ? chat::control_markers(*tokenizer_, markers)
                                               : chat::control_markers(*tokenizer_, chat::channels::markers);
  }

  /// Some text, and the marker after it if there is one.
  struct Run {
    std::string_view text;
    std::string_view marker = {};
  };

  bool knows_markers() const { return !markers_.empty(); }

  /// A piece's text may lag behind its tokens, while it could be the start of a stop.
  std::vector<Run> restore(const Piece& piece) {
    if (markers_.empty()) return {{piece.text}};
    healed_ += piece.healed_bytes;
    for (const Token token : piece.tokens) place(token);
    std::vector<Run> runs;
    std::string_view rest = piece.text;
    while (!waiting_.empty() && waiting_.front().place <= received_ + rest.size()) {
      std::size_t before = std::max(waiting_.front().place, received_) - received_;
      while (before < rest.size() && base::is_utf8_continuation(rest[before])) ++before;
      runs.push_back({rest.substr(0, before), tokenizer_->bytes(waiting_.front().token)});
      rest.remove_prefix(before);
      received_ += before;
      waiting_.pop_front();
    }
    received_ += rest.size();
    runs.push_back({rest});
    return runs;
  }

 private:
  struct Marker {
    std::size_t place;  ///< In the candidate's text. Inside a character, it means after that one.
    Token token;
  };

  void place(Token token) {
    if (std::find(markers_.begin(), markers_.end(), token) != markers_.end()) {
      // An unfinished character has no text yet, but belongs before the marker.
      waiting_.push_back({spelled_ + (utf8_.waiting() ? 1 : 0), token});
    }
    if (tokenizer_->is_control(token)) return;
    std::string text;
    const std::string_view bytes = tokenizer_->bytes(token);
    const std::size_t healed = std::min(healed_, bytes.size());
    healed_ -= healed;
    utf8_.push(bytes.substr(healed), text);
    spelled_ += text.size();
  }

  std::shared_ptr<const Tokenizer> tokenizer_;
  std::vector<Token> markers_;
  std::deque<Marker> waiting_;
  text::Utf8Stream utf8_;
  std::size_t healed_ = 0;    ///< Bytes of the next tokens that belong to the prompt.
  std::size_t spelled_ = 0;   ///< The length of the text that the tokens so far make.
  std::size_t received_ = 0;  ///< The length of the pieces' text.
};

}  // namespace

struct ReplyParser::State {
  State(const ReplyFormat& format, std::shared_ptr<const Tokenizer> tokenizer, std::uint64_t id_seed)
      : markers(format, std::move(tokenizer)),
        thinking(format.thinking),
        thought_calls(format),
        calls(format, format.enforced),
        call_start(format.call_start),
        in_prompt(format.call_start.size()),
        random(id_seed) {
    if (format.channel != Channel::none) channels.emplace(format);
  }

  void take_channels(const Piece& piece, ReplyPiece& out) {
    for (const auto& [text, marker] : markers.restore(piece)) {
      markers.knows_markers() ? channels->push_text(text, out) : channels->push_spelled(text, out);
      if (!marker.empty()) channels->push_marker(marker, out);
    }
    if (piece.finish_reason) channels->finish(out);
  }

  void take_thinking_and_answer(const Piece& piece, ReplyPiece& out) {
    using Phase = chat::ThinkingSplitter::Phase;
    chat::ThinkingSplitter::Parts parts;
    for (const auto& [text, marker] : markers.restore(piece)) {
      thinking.push(text, parts);
      thinking.push(marker, parts);
    }
    const bool stops_in_thinking = piece.finish_reason == FinishReason::stop && thinking.phase() == Phase::thinking;
    if (piece.finish_reason) thinking.finish(parts);
    take_thinking(parts.thinking, thinking.phase() > Phase::thinking, stops_in_thinking, out);
    take_answer(parts.answer, piece.finish_reason.has_value(), out);
  }

  bool has_cut_call() const { return channels ? channels->has_cut_call() : calls.has_cut_call(); }

  void take_thinking(std::string_view text, bool has_ended, bool ends_reply, ReplyPiece& out) {
    if (!thought_calls) return;
    thought_calls->push(text, out);
    if (!has_ended) return;
    thought_calls->finish(ends_reply, out);
    thought_calls.reset();
  }

  void take_answer(std::string_view text, bool has_ended, ReplyPiece& out) {
    const std::string all = std::exchange(call_start, {}).append(text);
    std::string_view rest = all;
    for (; in_prompt > 0 && !rest.empty(); rest.remove_prefix(1)) {
      calls.push(rest.substr(0, 1), out);
      drop_what_the_prompt_has(out);
    }
    calls.push(rest, out);
    if (has_ended) calls.finish(out);
    drop_what_the_prompt_has(out);
  }

  /// The prompt's start of a call may turn out to be text.
  void drop_what_the_prompt_has(ReplyPiece& out) {
    if (!out.call_deltas.empty()) in_prompt = 0;
    const std::size_t count = std::min(in_prompt, out.text.size());
    out.text.erase(0, count);
    in_prompt -= count;
  }

  MarkerRestorer markers;
  std::optional<chat::ChannelReader> channels;  ///< If there is one, it does the work of the next five.
  chat::ThinkingSplitter thinking;
  std::optional<chat::ThoughtCalls> thought_calls;  ///< None once the thinking is over.
  chat::ToolCallParser calls;
  std::string call_start;  ///< Until `calls` has read it.
  std::size_t in_prompt;   ///< How much of that has yet to come out again.
  std::mt19937_64 random;
  std::vector<std::string> ids;
  Message message = {.role = "assistant"};
};

ReplyParser::ReplyParser(const ReplyFormat& format, std::shared_ptr<const Tokenizer> tokenizer, std::uint64_t id_seed)
    : state_(std::make_unique<State>(format, std::move(tokenizer), id_seed)) {}

ReplyParser::ReplyParser(ReplyParser&& other) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&& other) noexcept = default;
ReplyParser::~ReplyParser() = default;

ReplyPiece ReplyParser::push(const Piece& piece) {
  State& state = *state_;
  ReplyPiece out{.raw = piece};
  state.channels ? state.take_channels(piece, out) : state.take_thinking_and_answer(piece, out);
  if (piece.finish_reason == FinishReason::stop && state.has_cut_call()) out.raw.finish_reason = FinishReason::length;

  state.message.content += out.text;
  state.message.thinking += out.thinking;
  for (ToolCallDelta& delta : out.call_deltas) {
    if (delta.index == state.ids.size()) delta.id = state.ids.emplace_back(chat::draw_call_id(state.random));
  }
  for (ToolCall& call : out.tool_calls) {
    call.id = state.ids[state.message.tool_calls.size()];
    state.message.tool_calls.push_back(call);
  }
  return out;
}

const Message& ReplyParser::message() const { return state_->message; }

}  // namespace dunnock
