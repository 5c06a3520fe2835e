#include "text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <cstdint>

#include "base/fail.h"
#include "base/utf8.h"
#include "text/unicode.h"

namespace dunnock::text {
namespace {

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
    refuse_any({"\\w", "\\W", "\\b", "\\B", "\\h", "\\H", "\\K", "\\C", "\\Q"});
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
    result_ += take(1);
  }

  std::string_view source_;
  std::string_view rest_;
  std::string result_;
  int depth_ = 0;
};

/// A thread's working memory for matching.
struct Matcher {
  Owned<pcre2_match_data> data{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
  /// Repeated groups need stack for each repeat. Only the pages that get used take memory.
  Owned<pcre2_jit_stack> stack{pcre2_jit_stack_create(32 << 10, 64 << 20, nullptr), pcre2_jit_stack_free};

  Matcher() {
    if (!data || !context) throw std::bad_alloc();
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
  }

  int match(const pcre2_code* code, std::string_view text, std::size_t from) const {
    // Enough steps for any search that is linear in the text, and soon spent by one that explodes.
    const std::uint64_t steps = 10'000'000 + 16 * std::uint64_t{text.size()};
    pcre2_set_match_limit(context.get(), static_cast<std::uint32_t>(std::min<std::uint64_t>(steps, UINT32_MAX)));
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

Pattern Pattern::literal(std::string text) { return {std::move(text), nullptr}; }

Pattern Pattern::regex(std::string source) {
  const std::string translated = Translator(source).run();
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                                   PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &offset, nullptr);
  if (code == nullptr) refuse(source, error_text(error));
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // Where this fails, PCRE2 interprets the pattern.
  return {std::move(source), Owned<pcre2_code>(code, pcre2_code_free)};
}

void Pattern::find_all(std::string_view text, const std::function<void(TextRange)>& found) const {
  if (is_regex()) {
    const auto copy = with_stand_ins(text);
    find_regex(copy ? *copy : text, found);
  } else if (!source_.empty()) {
    for (auto at = text.find(source_); at != std::string_view::npos; at = text.find(source_, at + source_.size())) {
      found({at, at + source_.size()});
    }
  }
}

void Pattern::find_regex(std::string_view text, const std::function<void(TextRange)>& found) const {
  if (text.empty()) return;
  const Matcher& matcher = this_threads_matcher();
  std::size_t last_end = std::string_view::npos;
  for (std::size_t from = 0; from <= text.size();) {
    const int status = matcher.match(static_cast<const pcre2_code*>(code_.get()), text, from);
    if (status == PCRE2_ERROR_NOMATCH) return;
    if (status < 0) refuse(source_, error_text(status));
    const TextRange match = matcher.found();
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
