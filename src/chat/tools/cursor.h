#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/json_writer.h"
#include "chat/markers.h"
#include "chat/tools/notation.h"

namespace dunnock::chat {

inline constexpr std::string_view gemma_quote = "<|\"|>";

/// Thrown where the text is no call, or not yet.
struct NoCall : std::exception {
  explicit NoCall(bool text_ran_out = false, std::size_t unread_bytes = 0)
      : ran_out(text_ran_out), unread(unread_bytes) {}

  bool ran_out;        ///< Whether more text could still make one.
  std::size_t unread;  ///< The bytes at the end that may hold the next call, if the notation can tell.
};

/// The text that a notation has yet to read. Each step throws NoCall if it does not fit, or if the text ends too soon
/// to tell.
class Cursor {
 public:
  Cursor(std::string_view text, bool is_whole, bool is_enforced)
      : rest_(text), is_whole_(is_whole), is_enforced_(is_enforced) {}

  std::string_view rest() const { return rest_; }
  /// Whether no more text will come.
  bool is_whole() const { return is_whole_; }
  /// Whether the text keeps to the notation's grammar.
  bool is_enforced() const { return is_enforced_; }

  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    if (taken.size() < count) throw NoCall(true);
    return taken;
  }

  std::string_view take_while_in(std::string_view bytes) { return take(rest_.find_first_not_of(bytes)); }

  /// Appends all before `end` to `text`. If `end` has not come, it appends all that cannot be a start of it.
  void take_until(std::string_view end, std::string& text) {
    const std::size_t at = rest_.find(end);
    text += take(at != std::string_view::npos ? at : rest_.size() - overlap(rest_, end));
    take(end.size());
  }

  bool accept_here(std::string_view text) {
    if (rest_.size() < text.size() && text.starts_with(rest_)) throw NoCall(true);
    if (!rest_.starts_with(text)) return false;
    take(text.size());
    return true;
  }

  bool accept(std::string_view text) {
    take_while_in(spaces);
    return accept_here(text);
  }

  void expect(std::string_view text) {
    if (!accept(text)) throw NoCall();
  }

  /// Empty if there is none.
  std::string_view take_name(std::string_view ends) {
    take_while_in(spaces);
    const std::string_view name = take(rest_.find_first_of(ends));
    return name.substr(0, name.find_last_not_of(' ') + 1);
  }

  std::string_view name(std::string_view ends = name_ends) {
    const std::string_view found = take_name(ends);
    if (found.empty()) throw NoCall();
    return found;
  }

  /// Calls `read` for each item of a list with commas, and takes its closing bracket.
  template <class Read>
  void items_until(std::string_view close, const Read& read) {
    while (!accept(close)) {
      read();
      if (accept(close)) return;
      expect(",");
    }
  }

 private:
  std::string_view rest_;
  bool is_whole_;
  bool is_enforced_;
};

/// Writes the string that `read` appends to its argument. Where an enforced text ends in it, it is left open.
void write_string(const Cursor& in, base::JsonWriter& out, const std::function<void(std::string&)>& read);

/// After the opening quote. With `ends`, a quote ends the string only where that agrees, given what follows.
void read_quoted(Cursor& in, char quote, std::string& text, bool (*ends)(Cursor) = nullptr);

/// A string in any kind of quotes, if one comes next.
std::optional<std::string> read_string(Cursor& in);

/// A value as JSON, Python or Gemma 4 writes it. Templates mix these.
void read_value(Cursor& in, base::JsonWriter& out, int depth = 0);

/// Starts a call, and returns the writer of its arguments.
inline base::JsonWriter& begin_call(CallTexts& calls, std::string_view name) {
  return calls.emplace_back(CallText{.name = std::string(name)}).arguments;
}

}  // namespace dunnock::chat
