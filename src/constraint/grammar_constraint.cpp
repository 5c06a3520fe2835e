#include "constraint/grammar_constraint.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/token_mask.h"
#include "constraint/automaton.h"
#include "constraint/distinct_entries.h"
#include "constraint/json_layout.h"
#include "constraint/string_loop.h"

namespace dunnock::constraint {
namespace {

constexpr std::size_t max_forced_bytes = 256;

std::optional<char> only_byte(const std::bitset<256>& bytes) {
  if (bytes.count() != 1) return {};
  std::size_t byte = 0;
  while (!bytes[byte]) ++byte;
  return static_cast<char>(byte);
}

class GrammarState final : public ConstraintState {
 public:
  GrammarState(std::shared_ptr<const Tokenizer> tokenizer, std::shared_ptr<Automaton> automaton, bool is_json,
               bool has_distinct, bool ends_loops)
      : tokenizer_(std::move(tokenizer)), automaton_(std::move(automaton)) {
    if (is_json) layout_.emplace();
    if (ends_loops) loop_.emplace();
    if (has_distinct) distinct_.emplace(*automaton_, *tokenizer_);
  }

  void allow(std::span<std::uint32_t> mask) override {
    const std::size_t needed = automaton_->vocabulary().mask_words();
    if (mask.size() < needed) {
      fail(ErrorKind::invalid_argument, "the mask has {} words, and the vocabulary needs {}", mask.size(), needed);
    }
    try {
      automaton_->allow(state_, mask);
      if (distinct_) distinct_->remove_repeats(mask);
      if (loop_ && loop_->is_stuck()) end_string(mask);
    } catch (const TooComplex&) {
      give_up();
    }
  }

  bool complete() override { return automaton_->accepts(state_); }

  void advance(Token token) override {
    const bool is_text = token >= 0 && std::cmp_less(token, tokenizer_->size()) && !tokenizer_->is_control(token);
    if (is_text && read_or_give_up(tokenizer_->bytes(token))) return;
    fail(ErrorKind::invalid_argument, "the constraint does not allow token {} here", token);
  }

  bool read_or_give_up(std::string_view bytes) {
    try {
      return read(bytes);
    } catch (const TooComplex&) {
      give_up();
    }
  }

  std::unique_ptr<ConstraintState> clone() const override { return std::make_unique<GrammarState>(*this); }

  std::string forced_text() override {
    GrammarState ahead = *this;
    std::string text;
    try {
      while (text.size() < max_forced_bytes && !ahead.complete()) {
        const std::string piece = ahead.likely_next();
        if (piece.empty() || !ahead.read(piece)) break;
        text += piece;
      }
    } catch (const TooComplex&) {
      return text;  // A hint must not fail a text that would have ended before.
    }
    return text;
  }

 private:
  [[noreturn]] void give_up() const {
    fail(ErrorKind::unsupported, "the constraint is too ambiguous or complex to follow past {} bytes of text", length_);
  }

  /// Leaves only the tokens that start with a quote, if there are any.
  void end_string(std::span<std::uint32_t> mask) const {
    if (!automaton_->next_bytes(state_)['"']) return;
    std::vector<std::uint32_t> closing(mask.size());
    for (Token token = 0; std::cmp_less(token, tokenizer_->size()); ++token) {
      if (tokenizer_->bytes(token).starts_with('"')) base::set_allowed(closing, token, base::is_allowed(mask, token));
    }
    if (std::ranges::any_of(closing, [](std::uint32_t word) { return word != 0; })) {
      std::ranges::copy(closing, mask.begin());
    }
  }

  /// Changes nothing if the bytes are not allowed.
  bool read(std::string_view bytes) {
    const Automaton::State next = automaton_->after(state_, bytes);
    if (next == Automaton::dead || (distinct_ && !distinct_->read(bytes))) return false;
    state_ = next;
    length_ += bytes.size();
    if (layout_) layout_->read(bytes);
    if (loop_) loop_->read(bytes);
    return true;
  }

  /// The one byte that can come next, leaving aside escapes and whitespace, with the usual whitespace before it.
  std::string likely_next() const {
    std::bitset<256> bytes = automaton_->next_bytes(state_);
    const bool between_tokens = layout_ && !layout_->in_string();
    const bool may_pause = between_tokens && (bytes[' '] || bytes['\n']);
    if (between_tokens) bytes[' '] = bytes['\t'] = bytes['\r'] = bytes['\n'] = false;
    if (layout_ && bytes.count() == 2) bytes['\\'] = false;
    const std::optional<char> byte = only_byte(bytes);
    if (!byte) return {};
    const std::optional<std::string> gap = may_pause ? layout_->gap_before(*byte) : "";
    return gap ? *gap + *byte : "";
  }

  std::shared_ptr<const Tokenizer> tokenizer_;
  std::shared_ptr<Automaton> automaton_;
  Automaton::State state_ = Automaton::start;
  std::size_t length_ = 0;
  std::optional<JsonLayout> layout_;
  std::optional<StringLoop> loop_;
  std::optional<DistinctEntries> distinct_;
};

class GrammarConstraint final : public Constraint {
 public:
  GrammarConstraint(Grammar grammar, bool is_json, std::size_t steps, bool ends_loops)
      : grammar_(std::move(grammar)), is_json_(is_json), ends_loops_(ends_loops), steps_(steps) {}

  std::unique_ptr<ConstraintState> start(const std::shared_ptr<const Tokenizer>& tokenizer) const override {
    if (!tokenizer) fail(ErrorKind::invalid_argument, "a constraint needs a tokenizer");
    const std::shared_ptr<Automaton> automaton = automaton_for(Vocabulary::of(tokenizer));
    std::shared_ptr<Automaton> lent(automaton.get(), Loan{shared_, automaton});
    return std::make_unique<GrammarState>(tokenizer, std::move(lent), is_json_, !grammar_.distinct_lexemes().empty(),
                                          ends_loops_);
  }

 private:
  /// One automaton serves all texts, so that each finds the masks that the others have computed.
  struct Shared {
    std::mutex mutex;
    std::shared_ptr<Automaton> automaton;
  };

  /// Runs when a text is over. A cached constraint must not hold on to an automaton that has grown large.
  struct Loan {
    std::shared_ptr<Shared> from;
    std::shared_ptr<Automaton> automaton;

    void operator()(Automaton*) const {
      if (!automaton->is_worn()) return;
      const std::lock_guard lock(from->mutex);
      if (from->automaton == automaton) from->automaton.reset();
    }
  };

  std::shared_ptr<Automaton> automaton_for(std::shared_ptr<const Vocabulary> vocabulary) const {
    const std::lock_guard lock(shared_->mutex);
    std::shared_ptr<Automaton>& latest = shared_->automaton;
    if (!latest || &latest->vocabulary() != vocabulary.get() || latest->is_worn()) {
      latest = std::make_shared<Automaton>(grammar_, std::move(vocabulary), steps_);
    }
    return latest;
  }

  Grammar grammar_;
  bool is_json_;
  bool ends_loops_;
  std::size_t steps_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace

std::shared_ptr<const Constraint> make_constraint(Grammar grammar, bool is_json, std::size_t steps, bool ends_loops) {
  return std::make_shared<GrammarConstraint>(std::move(grammar), is_json, steps, ends_loops);
}

bool read_bytes(ConstraintState& state, std::string_view bytes) {
  return dynamic_cast<GrammarState&>(state).read_or_give_up(bytes);
}

}  // namespace dunnock::constraint
