#include <algorithm>
#include <deque>
#include <random>

#include "base/utf8.h"
#include "chat/markers.h"
#include "chat/thinking_splitter.h"
#include "chat/tools/parser.h"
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
    for (const std::string_view marker : chat::reply_markers(format.thinking, chat::notation_of(format.tools))) {
      for (const Token token : chat::spell(*tokenizer_, marker)) {
        if (tokenizer_->is_control(token)) markers_.push_back(token);
      }
    }
  }

  /// A piece's text may lag behind its tokens, while it could be the start of a stop.
  std::string restore(const Piece& piece) {
    if (markers_.empty()) return piece.text;
    healed_ += piece.healed_bytes;
    for (const Token token : piece.tokens) place(token);
    std::string text;
    std::string_view rest = piece.text;
    while (!waiting_.empty() && waiting_.front().place <= received_ + rest.size()) {
      std::size_t before = std::max(waiting_.front().place, received_) - received_;
      while (before < rest.size() && base::is_utf8_continuation(rest[before])) ++before;
      text.append(rest.substr(0, before)).append(tokenizer_->bytes(waiting_.front().token));
      rest.remove_prefix(before);
      received_ += before;
      waiting_.pop_front();
    }
    received_ += rest.size();
    return text.append(rest);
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

/// Mistral's templates refuse any other kind of id.
std::string draw_id(std::mt19937_64& random) {
  constexpr std::string_view alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  std::string id(9, ' ');
  for (char& letter : id) letter = alphabet[random() % alphabet.size()];
  return id;
}

}  // namespace

struct ReplyParser::State {
  MarkerRestorer markers;
  chat::ThinkingSplitter thinking;
  chat::ToolCallParser calls;
  std::mt19937_64 random;
  Message message = {.role = "assistant"};
};

ReplyParser::ReplyParser(const ReplyFormat& format, std::shared_ptr<const Tokenizer> tokenizer, std::uint64_t id_seed)
    : state_(std::make_unique<State>(State{MarkerRestorer(format, std::move(tokenizer)),
                                           chat::ThinkingSplitter(format.thinking), chat::ToolCallParser(format),
                                           std::mt19937_64(id_seed)})) {}

ReplyParser::ReplyParser(ReplyParser&& other) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&& other) noexcept = default;
ReplyParser::~ReplyParser() = default;

ReplyPiece ReplyParser::push(const Piece& piece) {
  State& state = *state_;
  chat::ThinkingSplitter::Parts parts;
  state.thinking.push(state.markers.restore(piece), parts);
  if (piece.finish_reason) state.thinking.finish(parts);

  ReplyPiece out{.thinking = std::move(parts.thinking), .raw = piece};
  state.calls.push(parts.answer, out);
  if (piece.finish_reason) state.calls.finish(out);

  state.message.content += out.text;
  state.message.thinking += out.thinking;
  for (ToolCall& call : out.tool_calls) {
    call.id = draw_id(state.random);
    state.message.tool_calls.push_back(call);
  }
  return out;
}

const Message& ReplyParser::message() const { return state_->message; }

}  // namespace dunnock
