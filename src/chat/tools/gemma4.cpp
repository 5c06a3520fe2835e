// <|tool_call>call:NAME{KEY:<|"|>VALUE<|"|>}<tool_call|>, with lists and objects in the same style at every depth.

#include <algorithm>

#include "chat/tools/call_grammar.h"
#include "chat/tools/cursor.h"

namespace dunnock::chat {
namespace {

constexpr Frame frame = {
    .before_name = "call:", .after_name = "{", .after_key = ":", .comma = ",", .end = "}", .sorted = true};

void read(Cursor& in, const ReplyFormat& /*reply*/, CallTexts& calls) {
  in.expect(frame.before_name);
  const std::string_view name = in.name();
  read_value(in, begin_call(calls, name));
  calls.back().is_whole = true;
}

std::string write_value(const base::Json& value) {
  if (value.is_string()) return fmt::format("{0}{1}{0}", gemma_quote, value.as_string());
  if (value.is_object()) return "{" + write_members(frame, value, write_value);
  if (!value.is_array()) return value.dump();
  std::string items;
  for (const base::Json& item : value.items()) items += (items.empty() ? "" : ",") + write_value(item);
  return "[" + items + "]";
}

std::string write(std::string_view name, const base::Json& arguments) {
  return fmt::format("{}{}{}", frame.before_name, name, write_value(arguments));
}

void link_items(CallGrammar& call, const constraint::ArrayShape& shape, Place from, Place to) {
  using constraint::unbounded;
  if (shape.unique && shape.max > 1) call.refuse("uniqueItems cannot be enforced");
  if (!shape.contains.empty()) call.refuse("contains cannot be enforced");
  constraint::Grammar& grammar = call.grammar;
  const auto leading = static_cast<std::uint32_t>(std::max<std::size_t>(shape.prefix.size(), 1));
  Place place = grammar.extend(from, call.text("["));
  for (std::uint32_t i = 0; i < leading; ++i) {
    if (i >= shape.min) grammar.link(place, call.text("]"), to);
    if (i == shape.max) return;
    place = grammar.extend(grammar.extend(place, call.text(i == 0 ? "" : ",")), call.value(shape.item(i)));
  }
  const Symbol further = grammar.add_rule();
  grammar.set_final(
      grammar.extend(grammar.extend(constraint::start_of(further), call.text(",")), call.value(shape.rest)));
  const std::uint32_t most = shape.max == unbounded ? unbounded : shape.max - leading;
  const Symbol rest = grammar.repeat(further, std::max(shape.min, leading) - leading, most);
  grammar.link(grammar.extend(place, rest), call.text("]"), to);
}

void add_rules(CallGrammar& call) {
  const auto quoted = [&](const constraint::StringShape& shape, std::optional<std::string_view> /*key*/) {
    const Regex with_quote =
        call.pool.sequence({constraint::any_text, call.pool.literal(gemma_quote), constraint::any_text});
    return call.framed(gemma_quote, call.verbatim(shape, with_quote), gemma_quote);
  };
  call.append_call(frame, quoted, link_items);
}

}  // namespace

const Notation gemma4 = {.format = ToolFormat::gemma4,
                         .open = "<|tool_call>",
                         .close = "<tool_call|>",
                         .inner = {gemma_quote},
                         .read = read,
                         .write = write,
                         .add_rules = add_rules};

}  // namespace dunnock::chat
