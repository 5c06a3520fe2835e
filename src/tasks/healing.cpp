#include "tasks/healing.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/token_mask.h"
#include "base/utf8.h"
#include "tasks/answers.h"

namespace dunnock::tasks {
namespace {

constexpr std::size_t most_tokens_cut = 8;

bool is_text(const Runtime& runtime, Token token) {
  return runtime.in_vocabulary(token) && !runtime.tokenizer->is_control(token) && !runtime.is_end(token) &&
         !runtime.tokenizer->bytes(token).empty();
}

class HealingState final : public ConstraintState {
 public:
  HealingState(const Runtime& runtime, std::string missing, std::unique_ptr<ConstraintState> rest)
      : runtime_(runtime), missing_(std::move(missing)), rest_(std::move(rest)) {}

  void allow(std::span<std::uint32_t> mask) override {
    if (!missing_.empty()) {
      allow_spelling(mask);
    } else if (rest_) {
      rest_->allow(mask);
    } else {
      std::ranges::fill(mask, ~0U);
    }
  }

  bool complete() override { return missing_.empty() && (!rest_ || rest_->complete()); }

  void advance(Token token) override {
    if (missing_.empty()) {
      if (rest_) rest_->advance(token);
      return;
    }
    const std::string_view bytes = runtime_.tokenizer->bytes(token);
    const std::size_t spelled = std::min(bytes.size(), missing_.size());
    missing_.erase(0, spelled);
    if (!rest_) return;
    for (const Token part : encode(bytes.substr(spelled))) rest_->advance(part);
  }

  std::unique_ptr<ConstraintState> clone() const override {
    std::unique_ptr<ConstraintState> rest = rest_ ? rest_->clone() : nullptr;
    if (rest_ && !rest) return nullptr;
    return std::make_unique<HealingState>(runtime_, missing_, std::move(rest));
  }

  std::string forced_text() override { return missing_.empty() && rest_ ? rest_->forced_text() : std::string(); }

 private:
  std::vector<Token> encode(std::string_view bytes) const {
    if (bytes.empty()) return {};
    return runtime_.tokenizer->encode(bytes, {.control_tokens = false, .at_start = false});
  }

  void allow_spelling(std::span<std::uint32_t> mask) {
    std::vector<std::uint32_t> first(mask.size());
    if (rest_) rest_->allow(first);
    for (Token token = 0; std::cmp_less(token, runtime_.tokenizer->size()); ++token) {
      const std::string_view bytes = runtime_.tokenizer->bytes(token);
      const bool fits = missing_.starts_with(bytes) ||
                        (bytes.starts_with(missing_) && rest_may_start_with(bytes.substr(missing_.size()), first));
      if (fits && is_text(runtime_, token)) base::set_allowed(mask, token);
    }
  }

  /// A constraint knows only tokens, so it is shown the new bytes as tokens of their own.
  bool rest_may_start_with(std::string_view bytes, std::span<const std::uint32_t> first) const {
    if (!rest_) return true;
    if (base::valid_utf8_prefix(bytes) < bytes.size()) return false;
    const std::vector<Token> parts = encode(bytes);
    std::string spelled;
    for (const Token part : parts) spelled += runtime_.tokenizer->bytes(part);
    if (spelled != bytes || !permits(first, parts.front())) return false;
    if (parts.size() == 1) return true;

    const std::unique_ptr<ConstraintState> ahead = rest_->clone();
    if (!ahead) return false;
    for (std::size_t i = 1; i < parts.size(); ++i) {
      std::vector<std::uint32_t> mask(first.size());
      ahead->advance(parts[i - 1]);
      ahead->allow(mask);
      if (!permits(mask, parts[i])) return false;
    }
    return true;
  }

  const Runtime& runtime_;
  std::string missing_;
  std::unique_ptr<ConstraintState> rest_;
};

bool starts_a_longer_token(const Runtime& runtime, std::string_view bytes) {
  for (Token token = 0; std::cmp_less(token, runtime.tokenizer->size()); ++token) {
    const std::string_view longer = runtime.tokenizer->bytes(token);
    if (longer.size() > bytes.size() && longer.starts_with(bytes) && is_text(runtime, token)) return true;
  }
  return false;
}

}  // namespace

Healing heal(const Runtime& runtime, std::span<const Token> prompt, std::size_t fixed, const DecodeOptions& options) {
  Healing healing = {prompt.size()};
  if (!options.token_healing || options.max_tokens == 0) return healing;
  const Tokenizer& tokenizer = runtime.require_tokenizer();
  std::string end;
  // One token has to stay, for the model to go on from.
  for (std::size_t cut = 1; cut <= most_tokens_cut && cut < prompt.size() && cut + fixed <= prompt.size(); ++cut) {
    const Token token = prompt[prompt.size() - cut];
    if (!is_text(runtime, token)) break;
    end.insert(0, tokenizer.bytes(token));
    if (starts_a_longer_token(runtime, end)) healing = {prompt.size() - cut, end};
  }
  return healing;
}

std::unique_ptr<ConstraintState> healing_state(const Runtime& runtime, std::string bytes,
                                               std::unique_ptr<ConstraintState> rest) {
  return std::make_unique<HealingState>(runtime, std::move(bytes), std::move(rest));
}

}  // namespace dunnock::tasks
