#include "reply_start.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <utility>

#include "base/utf8.h"
#include "dunnock/constraint.h"
#include "fields.h"

namespace dunnock::server {
namespace {

/// Forces some tokens, and then either ends or leaves the rest to `after`, which may be null.
class ForcedState final : public ConstraintState {
 public:
  ForcedState(std::span<const Token> forced, bool ends, std::unique_ptr<ConstraintState> after)
      : forced_(forced), ends_(ends), after_(std::move(after)) {}

  void allow(std::span<std::uint32_t> mask) override {
    if (!forced_.empty()) {
      mask[forced_.front() / 32] = 1U << (forced_.front() % 32);
    } else if (!ends_) {
      after_ ? after_->allow(mask) : std::fill(mask.begin(), mask.end(), ~0U);
    }
  }

  bool complete() override { return forced_.empty() && (!after_ || after_->complete()); }

  void advance(Token token) override {
    if (!forced_.empty()) {
      forced_ = forced_.subspan(1);
    } else if (after_) {
      after_->advance(token);
    }
  }

  std::unique_ptr<ConstraintState> clone() const override {
    return std::make_unique<ForcedState>(forced_, ends_, after_ ? after_->clone() : nullptr);
  }

  std::string forced_text() override { return forced_.empty() && after_ ? after_->forced_text() : std::string(); }

 private:
  std::span<const Token> forced_;
  bool ends_;
  std::unique_ptr<ConstraintState> after_;
};

class ForcedStart final : public Constraint {
 public:
  ForcedStart(std::vector<Token> forced, bool ends, std::shared_ptr<const Constraint> own,
              std::unique_ptr<ConstraintState> after)
      : own_(std::move(own)), forced_(std::move(forced)), state_(forced_, ends, std::move(after)) {}

  std::unique_ptr<ConstraintState> start(const std::shared_ptr<const Tokenizer>& /*tokenizer*/) const override {
    return state_.clone();
  }

 private:
  std::shared_ptr<const Constraint> own_;  ///< The request's, to which its state may refer.
  std::vector<Token> forced_;
  ForcedState state_;
};

/// Where `constraint` stands after the tokens. Null if there is none.
std::unique_ptr<ConstraintState> state_after(const Model& model, const Constraint* constraint,
                                             std::span<const Token> tokens, bool ends) {
  if (constraint == nullptr) return nullptr;
  const auto refuse_token = [](std::size_t index) {
    refuse("reply_start", fmt::format("has a token at index {} that the tools or the format do not allow", index));
  };
  std::unique_ptr<ConstraintState> state = constraint->start(model.tokenizer());
  std::vector<std::uint32_t> mask((std::max(model.info().vocabulary_size, model.tokenizer()->size()) + 31) / 32);
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    std::ranges::fill(mask, 0);
    state->allow(mask);
    if ((mask[tokens[i] / 32] >> (tokens[i] % 32) & 1U) == 0) refuse_token(i);
    state->advance(tokens[i]);
  }
  if (ends && !state->complete()) refuse_token(tokens.size());
  return state;
}

bool ends_inside_a_character(std::string_view bytes) {
  for (std::size_t last = 1; last <= std::min<std::size_t>(3, bytes.size()); ++last) {
    if (base::decode_utf8(bytes.substr(bytes.size() - last)).status == base::Utf8Status::unfinished) return true;
  }
  return false;
}

template <class T>
void drop_first(std::vector<T>& items, std::size_t count) {
  items.erase(items.begin(), items.begin() + static_cast<std::ptrdiff_t>(std::min(count, items.size())));
}

}  // namespace

ReplyStart::ReplyStart(const ServedModel& served, Request& request) {
  const Model& model = served.model;
  DecodeOptions& decode = request.decode;
  if (request.prompts.size() > 1 || decode.candidates > 1) refuse("reply_start", "needs one prompt and one choice");
  if (decode.token_healing) refuse("reply_start", "cannot be combined with token healing or a continued message");

  std::vector<Token> tokens = request.reply_start;
  Prompt& prompt = request.prompts.front();
  prompt.tokens.insert(prompt.tokens.end(), tokens.begin(), tokens.end());
  reading("reply_start", [&] { served.scheduler.check(prompt.tokens, prompt.media); });

  const auto is_end = [&](Token token) { return std::ranges::count(model.end_tokens(), token) > 0; };
  const bool ends = !decode.ignore_stops && is_end(tokens.back());
  if (ends) tokens.pop_back();
  if (std::ranges::any_of(tokens, is_end)) refuse("reply_start", "goes on after an end token");
  std::unique_ptr<ConstraintState> after = state_after(model, decode.constraint.get(), tokens, ends);

  const Tokenizer& tokenizer = *model.tokenizer();
  const auto bytes_of = [&](Token token) {
    return tokenizer.is_control(token) ? std::string_view() : tokenizer.bytes(token);
  };
  std::string bytes;
  for (const Token token : tokens) bytes += bytes_of(token);
  auto cut = tokens.end();
  while (ends_inside_a_character(bytes)) bytes.resize(bytes.size() - bytes_of(*--cut).size());
  piece_ = {.text = base::repair_utf8(bytes), .tokens = {tokens.begin(), cut}};
  std::vector<Token> forced(cut, tokens.end());

  to_hide_ = tokens.size();
  prompt.tokens.resize(prompt.tokens.size() - request.reply_start.size() + piece_.tokens.size());
  decode.max_tokens += std::min(forced.size(), std::numeric_limits<std::size_t>::max() - decode.max_tokens);
  if (after || ends || !forced.empty()) {
    decode.constraint = std::make_shared<ForcedStart>(std::move(forced), ends, decode.constraint, std::move(after));
  }
}

void ReplyStart::hide_tokens(Piece& piece) {
  const std::size_t count = std::min(to_hide_, piece.tokens.size());
  to_hide_ -= count;
  drop_first(piece.tokens, count);
  drop_first(piece.logprobs, count);
  drop_first(piece.top_logprobs, count);
}

}  // namespace dunnock::server
