// <|tool_call_start|>[NAME(KEY="VALUE")]<|tool_call_end|>, which is a list of calls in Python.

#include "chat/tools/call_grammar.h"
#include "chat/tools/cursor.h"
#include "constraint/schema/scalars.h"

namespace dunnock::chat {
namespace {

constexpr Frame frame = {.after_name = "(", .after_key = "=", .comma = ", ", .end = ")"};

/// Whether the next argument or the end of the call follows.
bool ends_argument(Cursor in) {
  const bool closes = in.accept(")");
  if (closes && in.accept("]")) return true;
  if (!in.accept(",")) return false;
  return in.take_name(name_ends).empty() ? in.accept(closes ? "]" : ")") : in.accept(closes ? "(" : "=");
}

void read(Cursor& in, const ReplyFormat& /*reply*/, CallTexts& calls) {
  in.expect("[");
  in.items_until("]", [&] {
    const std::string_view name = in.name();
    in.expect("(");
    base::JsonWriter& arguments = begin_call(calls, name).begin_object();
    in.items_until(")", [&] {
      arguments.key(in.name());
      in.expect("=");
      // LFM2.5's templates do not escape the quotes within a string.
      if (const bool single = in.accept("'"); single || in.accept("\"")) {
        write_string(in, arguments, [&](std::string& text) {
          read_quoted(in, single ? '\'' : '"', text, in.is_enforced() ? nullptr : ends_argument);
        });
      } else {
        read_value(in, arguments);
      }
    });
    arguments.end_object();
    calls.back().is_whole = true;
  });
}

std::string write(std::string_view name, const base::Json& arguments) {
  return fmt::format("{}{}{}", name, frame.after_name, write_members(frame, arguments, python_value));
}

void add_rules(CallGrammar& call) {
  call.append_call(frame, [&](const constraint::StringShape& shape, std::optional<std::string_view> /*key*/) {
    const Regex plain = call.strings_of(shape, whole_match(call.pool, R"([^'\\\x00-\x1f]*)"));
    return call.pool.any_of({scalar_lexeme(call.pool, shape), call.framed("'", plain, "'")});
  });
}

}  // namespace

const Notation lfm2 = {.format = ToolFormat::lfm2,
                       .open = "<|tool_call_start|>",
                       .close = "<|tool_call_end|>",
                       .list = true,
                       .read = read,
                       .write = write,
                       .add_rules = add_rules};

}  // namespace dunnock::chat
