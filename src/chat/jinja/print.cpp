#include "chat/jinja/print.h"

#include <algorithm>
#include <cmath>

#include "chat/jinja/operators.h"

namespace dunnock::chat::jinja {
namespace {

std::string number_text(const Value& value) {
  if (value.is_integer()) return std::to_string(value.integer());
  if (!value.long_digits().empty()) return std::string(value.long_digits());
  if (std::isnan(value.number())) return "nan";
  std::string text = fmt::format("{}", value.number());
  if (text.find_first_of(".ei") == std::string::npos) text += ".0";
  return text;
}

/// Writes `text` between quotes. `escape` gives what stands for a character, or nothing to keep it.
template <class Escape>
void quote(Text& out, const Text& text, std::string_view mark, const Escape& escape) {
  out.append(mark);
  std::size_t copied = 0;
  for (const Character& character : Characters(text.view())) {
    const bool needs_backslash = character.code == '\\' || character.code == static_cast<char32_t>(mark[0]);
    const std::string escaped =
        needs_backslash ? std::string{'\\', static_cast<char>(character.code)} : escape(character.code);
    if (escaped.empty()) continue;
    out.append(text, copied, character.begin).append(escaped, text.is_plain(character.begin));
    copied = character.end;
  }
  out.append(text, copied).append(mark);
}

std::string python_escape(std::uint32_t code) {
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  if (is_printable(code)) return "";
  if (code < 0x100) return fmt::format("\\x{:02x}", code);
  return code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

std::string json_escape(std::uint32_t code, bool ascii) {
  if (code >= '\b' && code <= '\r' && code != '\v') return {'\\', "btn fr"[code - '\b']};
  if (code >= ' ' && (!ascii || code <= '~')) return "";
  if (code < 0x10000) return fmt::format("\\u{:04x}", code);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF));
}

void write_repr(Text& out, const Value& value);

void write_items(Text& out, const Items& items, std::string_view open, std::string_view close) {
  out.append(open);
  for (const Value& item : items) {
    if (&item != items.data()) out.append(", ");
    write_repr(out, item);
  }
  out.append(close);
}

void write_dict(Text& out, const Dict& dict) {
  out.append("{");
  for (const Dict::Entry& entry : dict.entries()) {
    if (&entry != dict.entries().data()) out.append(", ");
    write_repr(out, entry.first);
    write_repr(out.append(": "), entry.second);
  }
  out.append("}");
}

void write_repr(Text& out, const Value& value) {
  Sandbox::spend();
  if (value.is(Kind::undefined) || value.is(Kind::none)) {
    out.append(value.is(Kind::none) ? "None" : "Undefined");
  } else if (value.is(Kind::boolean)) {
    out.append(value.truthy() ? "True" : "False");
  } else if (value.is_number()) {
    out.append(number_text(value));
  } else if (value.is(Kind::string)) {
    const bool doubled = value.view().find('\'') != Text::npos && value.view().find('"') == Text::npos;
    quote(out, value.text(), doubled ? "\"" : "'", python_escape);
  } else if (value.is(Kind::dict)) {
    write_dict(out, value.dict());
  } else if (value.is(Kind::object) || value.flavor() == Flavor::generator) {
    out.append("<").append(value.type_name()).append(">");
  } else if (value.is_tuple()) {
    write_items(out, value.items(), "(", value.items().size() == 1 ? ",)" : ")");
  } else if (value.is_indexable()) {
    write_items(out, value.items(), "[", "]");
  } else {
    write_items(out.append(value.type_name()), value.items(), "([", "])");
  }
}

class JsonWriter {
 public:
  explicit JsonWriter(const JsonStyle& style) : style_(style) {}

  Text take() { return std::move(out_); }

  void write(const Value& value) {
    Sandbox::spend();
    if (value.is(Kind::string)) {
      write_string(value.text());
    } else if (value.is(Kind::dict)) {
      write_object(value.dict().entries());
    } else if (value.is_indexable()) {
      write_each(value.items(), "[", "]", [&](const Value& item) { write(item); });
    } else {
      out_.append(scalar(value));
    }
  }

 private:
  static std::string scalar(const Value& value) {
    if (value.is(Kind::none)) return "null";
    if (value.is(Kind::boolean)) return value.truthy() ? "true" : "false";
    if (!value.is_number()) value.reject("something that JSON can hold");
    if (std::isnan(value.number())) return "NaN";
    if (std::isinf(value.number())) return value.number() < 0 ? "-Infinity" : "Infinity";
    return number_text(value);
  }

  void write_string(const Text& text) {
    quote(out_, text, "\"", [&](std::uint32_t code) { return json_escape(code, style_.ascii); });
  }

  void write_object(std::vector<Dict::Entry> entries) {
    if (style_.sort_keys) {
      std::stable_sort(entries.begin(), entries.end(), [](auto& a, auto& b) { return less(a.first, b.first); });
    }
    write_each(entries, "{", "}", [&](const Dict::Entry& entry) {
      write_string(entry.first.is(Kind::string) ? entry.first.text() : Text(scalar(entry.first)));
      out_.append(style_.key_separator);
      write(entry.second);
    });
  }

  template <class Item, class Write>
  void write_each(const std::vector<Item>& items, std::string_view open, std::string_view close, const Write& one) {
    out_.append(open);
    ++level_;
    for (const Item& item : items) {
      if (&item != items.data()) out_.append(style_.item_separator);
      break_line();
      one(item);
    }
    --level_;
    if (!items.empty()) break_line();
    out_.append(close);
  }

  void break_line() {
    if (style_.indent) out_.append("\n").append(repeat(*style_.indent, level_));
  }

  const JsonStyle& style_;
  Text out_;
  std::int64_t level_ = 0;
};

}  // namespace

Text to_text(const Value& value) {
  if (value.is(Kind::string)) return value.text().slice(0);
  return value.is(Kind::undefined) ? Text() : to_repr(value);
}

Text to_repr(const Value& value) {
  Text out;
  write_repr(out, value);
  return out;
}

Value to_markup(const Value& value) {
  return value.flavor() == Flavor::markup ? value : Value(escape_html(to_text(value)), Flavor::markup);
}

Text join_texts(const Items& items, const Text& separator) {
  Text out;
  for (const Value& item : items) {
    if (&item != items.data()) out.append(separator);
    out.append(to_text(item));
  }
  return out;
}

Text to_json(const Value& value, const JsonStyle& style) {
  JsonWriter writer(style);
  writer.write(value);
  return writer.take();
}

}  // namespace dunnock::chat::jinja
