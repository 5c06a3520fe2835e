// An input is a chat template.

#include <algorithm>
#include <cstdint>

#include "base/utf8.h"
#include "chat/jinja/syntax.h"
#include "chat/variables.h"
#include "dunnock/chat.h"
#include "dunnock/testing.h"
#include "fuzz/fuzz.h"

namespace dunnock::fuzz {
namespace {

/// Too long for a template to hit upon, so it can only come from the user's message.
constexpr std::string_view users_mark = "<|gu3st|>";

/// A template that runs away would take seconds to reach the real limit.
constexpr std::size_t trial_steps = 50'000;

const std::vector<Message>& messages() {
  static const std::vector<Message> all = {
      {.role = "system", .content = " Be brief.\n"},
      {.content = "Héllo, 語 'a' " + std::string(users_mark)},
      {.role = "assistant", .thinking = "Hm", .tool_calls = {{"abcdefghi", "f", R"({"a": [1, 2.5, null], "b": "x"})"}}},
      {.role = "tool", .content = "12", .tool_call_id = "abcdefghi", .name = "f"}};
  return all;
}

const ChatOptions& options() {
  static const ChatOptions all = {
      .tools = {{.name = "f", .parameters = R"({"type": "object", "properties": {"a": {"type": "array"}}})"}},
      .thinking = true,
      .variables = R"({"s": " Ab, ßΣ\tc\n", "n": 7, "x": -2.5, "big": 99999999999999999999, "ns": [3, 1, 2],
                       "d": {"b": 1, "a": [true]}, "people": [{"name": "Bo", "age": 3}, {"name": "al"}]})"};
  return all;
}

void check(const ChatPrompt& prompt, std::string_view source) {
  require(base::is_valid_utf8(prompt.text), "the prompt is not UTF-8");
  std::size_t end = 0;
  for (const TextRange range : prompt.plain) {
    require(range.begin >= end && range.begin < range.end && range.end <= prompt.text.size(), "a range is misplaced");
    end = range.end;
  }
  if (source.find("gu3st") != std::string_view::npos) return;
  for (auto at = prompt.text.find(users_mark); at != std::string::npos; at = prompt.text.find(users_mark, at + 1)) {
    const auto overlaps = [&](TextRange range) { return range.begin < at + users_mark.size() && at < range.end; };
    require(std::any_of(prompt.plain.begin(), prompt.plain.end(), overlaps), "a user's text is not plain");
  }
}

/// A template that takes the messages shows each picture, at a marker.
void check_media(const ChatTemplate& chat_template, std::string_view source) {
  std::vector<Message> with_media = messages();
  for (const std::uint8_t index : {0, 1, 3}) with_media[index].media = {{Media::from_pixels({&index, 1}, 1, 1, 1), 1}};
  const testing::ScriptedEncoder encoder({});
  const ChatPrompt prompt = chat_template.apply(with_media, {}, true, nullptr, &encoder);
  check(prompt, source);
  require(prompt.media.size() >= 3, "a picture is lost");
  for (const Attachment& attached : prompt.media) {
    require(std::string_view(prompt.text).substr(attached.offset).starts_with("<image>"), "a picture has no marker");
  }
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> inputs = {
      "{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>\n{{ m.content | trim }}{% endfor %}<think>",
      "{% for m in messages %}{% for p in m.content %}{{ '<image>' if p.type == 'image' else p.text }}{% endfor %}"
      "{% endfor %}",
      "{{ tools | tojson(indent=2) }}<tool_call>{% for c in messages[2].tool_calls %}{{ c.function }}{% endfor %}",
      R"({"bos_token": {"content": "<s>"}, "chat_template": [{"name": "default", "template": "{{ messages }}"}]})",
      "{{ tools }}<tool_call><function=<parameter={{ messages[2].content }}",
      "{{ tools }}<|tool_call><|channel>thought{{ messages[2].content }}",
      "a \n {%- if n -%} b {%+ elif x +%}\n{% else %}c{% endif %}{# d #}{% raw %}{{ e }}{% endraw %}",
      "{% for i in ns if i > 1 %}{{ loop.last, loop.previtem, loop.cycle(1, 2), loop.changed(i) }}{% else %}{% endfor "
      "%}",
      "{% for i in [[1, [2]], 3] recursive %}{{ loop(i) if i is iterable else loop.depth }}{% endfor %}",
      "{% set t = namespace(a=0) %}{% for i in range(9, 0, -2) %}{% if not t.a %}{% set t.a = i %}{% endif %}{% endfor "
      "%}",
      "{% for k, (v,) in [[1, 'a']] %}{% if k %}{% continue %}{% endif %}{% break %}{% endfor %}",
      "{% macro f(a, b=2) %}{{ varargs }}{{ kwargs }}{{ caller(a) }}{% endmacro %}{% call(k) f(*ns, z=1) %}{% endcall "
      "%}",
      "{% set t | upper %}a{% endset %}{% filter center(9) %}{{ t }}{% endfilter %}{% with a = 1 %}{{ a }}{% endwith "
      "%}",
      "{% set j = joiner('|') %}{% set c = cycler(1, 2) %}{{ j() ~ c.next() }}{% generation %}{% endgeneration %}"};
  for (const char* expression :
       {"1 + 2 * 3 - 4 / 8 ** 2 // 0.5 % -3, 0x1f < big <= 1e30, not n in ns and x or none",
        R"('\x41\u00e9\101\n' "b" * 2, {1: (2,), 'a': [1] * 2 + ns}, s[1:-1:2], ns[::-1][0], d.a.0)",
        "s.strip(' ').split(',', 1), s.rsplit(), s.partition('b'), s.splitlines(), s.rfind('b', 1, 9), s.zfill(20)",
        "s.title().swapcase().replace('', '-', 2).center(30, '*'), s.startswith(('a', ' ')), '-'.join(d.keys())",
        "'%s %-5d %+08.2f %r %#x' % (messages[1].content, n, x, s, 255), '%(b)s' % d",
        "'{0[b]:>5}|{a!r:*^9}|{1:,.2f}|{2:#06b}'.format(d, x, n, a=s), strftime_now('%Y')",
        "s | indent(2, true) | truncate(9) | title | wordcount, s | e + s | safe, '1_0' | int(base=16), x | round(1)",
        "people | sort(attribute='name') | groupby('name') | map(attribute='list') | list, d | dictsort, ns | max",
        "ns | batch(2, 0) | map('sum') | select('>', 1) | unique | reverse | list, ns | slice(2) | first",
        "people | selectattr('age', 'defined') | join(',', 'name'), d | items | list, dict(z=1, **d).get('z')",
        "messages | tojson(true, sort_keys=true, separators=(',', ':')), n is divisibleby 7, missing | default(1)"}) {
    inputs.push_back(std::string("{{ ") + expression + " }}");
  }
  return inputs;
}

void run(std::string_view input) {
  const std::map<std::string, std::string> tokens = {{"bos_token", "<s>"}, {"eos_token", "</s>"}};
  const ChatTemplate chat_template(input, tokens);
  const std::vector<Message> spelled = chat_template.spell_out_tools(messages(), options().tools);
  chat::jinja::render(chat::jinja::parse(chat_template.source()),
                      chat::template_variables(tokens, spelled, options(), true), trial_steps);

  const ChatPrompt prompt = chat_template.render(spelled, options());
  check(prompt, input);
  ReplyParser(chat_template.reply_format(prompt, options())).push({.text = "a", .finish_reason = FinishReason::stop});
  // One that most templates need adapted, and whose last message is continued.
  std::vector<Message> untidy = messages();
  untidy[2].tool_calls.push_back({"call_1", "f", R"({"b": "cu)"});
  untidy.insert(untidy.end(), {messages()[0], messages()[1], messages()[1], {.role = "assistant", .content = "So "}});
  try {
    check(chat_template.apply(messages(), {.tools = options().tools}), input);
    check_media(chat_template, input);
    check(chat_template.apply(untidy, {.tools = options().tools}), input);
  } catch (const Error& error) {
    // Most inputs leave out a message.
    require(std::string_view(error.what()).find('\n') == std::string_view::npos, "an error has several lines");
  }
}

}  // namespace dunnock::fuzz
