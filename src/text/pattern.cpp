#include "text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>

#include "base/fail.h"
#include "base/utf8.h"
#include "text/unicode.h"

namespace dunnock::text {
namespace {

constexpr std::size_t max_pattern_bytes = 16384;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

[[noreturn]] void refuse(std::string_view source, std::string_view why) {
  fail(ErrorKind::unsupported, "unsupported tokenizer pattern '{}': {}", base::printable(source), why);
}

std::string error_text(int code) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

/// Rewrites what Oniguruma and PCRE2 spell differently, and refuses what they would read differently.
class Translator {
 public:
  explicit Translator(std::string_view source) : source_(source), rest_(source) {}

  std::string run() {
    while (!rest_.empty()) {
      if (rest_.starts_with('\\')) {
        escape();
      } else if (depth_ > 0) {
        inside_class();
      } else {
        outside_class();
      }
    }
    return std::move(result_);
  }

  /// The most times that one item must repeat.
  std::size_t longest_repeat() const { return longest_repeat_; }

 private:
  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void refuse_any(std::initializer_list<std::string_view> parts) const {
    for (const std::string_view part : parts) {
      if (rest_.starts_with(part)) refuse(source_, fmt::format("it uses {}", part));
    }
  }

  void escape() {
    refuse_any({"\\w", "\\W", "\\b", "\\B", "\\h", "\\H", "\\K", "\\C", "\\c", "\\Q"});
    const std::string_view head = take(2);
    if (head == "\\u") {
      result_ += fmt::format("\\x{{{}}}", take(4));
    } else if (head == "\\v") {
      result_ += "\\x0B";
    } else if ((head == "\\p" || head == "\\P") && rest_.starts_with('{')) {
      // A longer name is a script, and PCRE2 would by default count the characters that several scripts share.
      const std::size_t length = rest_.find('}') - 1;
      take(1);
      result_ += fmt::format("{}{{{}{}", head, length > 2 ? "sc:" : "", take(length + 1));
    } else if (head == "\\x" && rest_.starts_with('{')) {
      result_ += fmt::format("\\x{}", take(rest_.find('}') + 1));
    } else {
      result_ += head;
    }
  }

  /// A class inside a class is a union.
  void inside_class() {
    refuse_any({"&&", "[^", "[:"});
    const std::string_view next = take(1);
    if (next == "[") {
      ++depth_;
    } else if (next != "]" || --depth_ == 0) {
      result_ += next;
    }
  }

  void outside_class() {
    refuse_any({"}+", "{,", "(?m", "(?im", "(*"});
    if (rest_.starts_with('[')) depth_ = 1;
    if (std::uint16_t count = 0; rest_.starts_with('{')) {
      std::from_chars(rest_.data() + 1, rest_.data() + rest_.size(), count);
      longest_repeat_ = std::max<std::size_t>(longest_repeat_, count);
    }
    result_ += take(1);
  }

  std::string_view source_;
  std::string_view rest_;
  std::string result_;
  int depth_ = 0;
  std::size_t longest_repeat_ = 0;
};

/// Pays for each item that a search tries. PCRE2's own limit starts afresh at each place in the text.
struct StepCounter {
  Effort& effort;
  std::size_t steps_per_item;
  std::size_t position = 0;

  static int count(pcre2_callout_block* block, void* data) {
    auto& self = *static_cast<StepCounter*>(data);
    const std::size_t moved =
        std::max(block->current_position, self.position) - std::min(block->current_position, self.position);
    self.position = block->current_position;
    return self.effort.try_spend(self.steps_per_item + moved) ? 0 : PCRE2_ERROR_CALLOUT;
  }
};

std::uint32_t property_of(const pcre2_code* code, std::uint32_t what) {
  std::uint32_t value = 0;
  pcre2_pattern_info(code, what, &value);
  return value;
}

/// A thread's working memory for matching.
struct Matcher {
  Owned<pcre2_match_data> data{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
  /// Repeated groups need stack for each repeat. Only the pages that get used take memory.
  Owned<pcre2_jit_stack> stack{pcre2_jit_stack_create(32 << 10, 64 << 20, nullptr), pcre2_jit_stack_free};

  Matcher() {
    if (!data || !context) throw std::bad_alloc();
    pcre2_set_match_limit(context.get(), UINT32_MAX);
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
    pcre2_set_heap_limit(context.get(), 256 << 10);  // In KiB, for a pattern that is interpreted.
  }

  int match(const pcre2_code* code, std::string_view text, std::size_t from, StepCounter& counter) const {
    pcre2_set_callout(context.get(), StepCounter::count, &counter);
    return pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from, PCRE2_NO_UTF_CHECK,
                       data.get(), context.get());
  }

  TextRange found() const {
    const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(data.get());
    return {ends[0], ends[1]};
  }
};

const Matcher& this_threads_matcher() {
  thread_local const Matcher matcher;
  return matcher;
}

}  // namespace

Pattern::Pattern(std::string source) : source_(std::move(source)) {
  if (source_.size() > max_pattern_bytes) {
    refuse(source_, fmt::format("it is longer than the limit of {} bytes", max_pattern_bytes));
  }
}

Pattern Pattern::literal(std::string text) { return Pattern(std::move(text)); }

Pattern Pattern::character(bool (*test)(char32_t)) {
  Pattern pattern("");
  pattern.test_ = test;
  return pattern;
}

Pattern Pattern::regex(std::string source) { return compile(std::move(source), true); }
Pattern Pattern::linear_regex(std::string source) { return compile(std::move(source), false); }

Pattern Pattern::compile(std::string source, bool counted) {
  Pattern pattern(std::move(source));
  Translator translator(pattern.source_);
  const std::string translated = translator.run();
  const std::uint32_t options =
      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C | (counted ? PCRE2_AUTO_CALLOUT : 0);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(), options, &error,
                                   &offset, nullptr);
  if (code == nullptr) refuse(pattern.source_, error_text(error));
  pattern.code_ = Owned<pcre2_code>(code, pcre2_code_free);
  // An item that fails does not tell how far it has read, so the most that it can read must be known.
  if (property_of(code, PCRE2_INFO_BACKREFMAX) > 0) refuse(pattern.source_, "it uses a back reference");
  pattern.steps_per_item_ += (translator.longest_repeat() + property_of(code, PCRE2_INFO_MAXLOOKBEHIND)) / 64;
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // Where this fails, PCRE2 interprets the pattern.
  return pattern;
}

void Pattern::find_all(std::string_view text, Effort& effort, const std::function<void(TextRange)>& found) const {
  if (is_regex()) {
    const auto copy = with_stand_ins(text);
    find_regex(copy ? *copy : text, effort, found);
  } else if (test_ != nullptr) {
    for (std::size_t at = 0; at < text.size();) {
      const base::Utf8Char character = base::decode_utf8(text.substr(at));
      if (test_(character.code)) found({at, at + character.length});
      at += character.length;
    }
  } else if (!source_.empty()) {
    for (auto at = text.find(source_); at != std::string_view::npos; at = text.find(source_, at + source_.size())) {
      found({at, at + source_.size()});
    }
  }
}

void Pattern::find_regex(std::string_view text, Effort& effort, const std::function<void(TextRange)>& found) const {
  if (text.empty()) return;
  const Matcher& matcher = this_threads_matcher();
  StepCounter counter{effort, steps_per_item_};
  std::size_t last_end = std::string_view::npos;
  for (std::size_t from = 0; from <= text.size();) {
    const int status = matcher.match(static_cast<const pcre2_code*>(code_.get()), text, from, counter);
    if (status == PCRE2_ERROR_NOMATCH) return;
    if (status == PCRE2_ERROR_CALLOUT) effort.refuse();
    if (status < 0) refuse(source_, error_text(status));
    const TextRange match = matcher.found();
    if (match.begin < from || match.end < match.begin) refuse(source_, "a match starts out of order");
    from = match.end;
    if (match.begin == match.end) {
      from += from < text.size() ? base::decode_utf8(text.substr(from)).length : 1;
      if (match.end == last_end) continue;
    }
    last_end = match.end;
    found(match);
  }
}

}  // namespace dunnock::text
