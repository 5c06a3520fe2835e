"""Chat templates against transformers, and the Jinja language against Jinja2 as transformers sets it up."""

import json
import random

import pytest
from transformers.utils.chat_template_utils import render_jinja_template

RAISES = "(raises)"

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore:invalid escape")


@pytest.fixture(scope="module")
def render(driver):
    program = driver("tests/chat/chat_driver")
    return lambda cases: json.loads(program(stdin=json.dumps(cases)).stdout)


def reference(case):
    variables = {"bos_token": "<s>", "eos_token": "</s>"} | case.get("variables", {})
    if "thinking" in case:
        variables |= {"enable_thinking": case["thinking"], "thinking": case["thinking"]}
    try:
        texts, _ = render_jinja_template(
            [case.get("messages", [])],
            tools=case.get("tools"),
            chat_template=case["template"],
            add_generation_prompt=case.get("open_reply", True),
            **variables,
        )
    except Exception:
        return RAISES
    return texts[0]


def compare(render, cases):
    """Fails on any difference, and returns the right results."""
    expected = [reference(case) for case in cases]
    wrong = [
        f"{case.get('name', case['template'])!r}\n  expected {right!r}\n  got      {ours.get('text', ours)!r}"
        for case, right, ours in zip(cases, expected, render(cases), strict=True)
        if ours.get("text", RAISES) != right
    ]
    assert not wrong, f"{len(wrong)} differ:\n" + "\n".join(wrong[:60])
    return expected


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(identifier, name, **arguments):
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool(name, description, required=(), **properties):
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


TOOLS = [
    tool(
        "weather",
        'The "weather" in <a> city',
        ["city"],
        city={"type": "string", "description": "Such as Zürich"},
        unit={"type": "string", "enum": ["C", "F"], "description": "The unit"},
        days={"type": "array", "items": {"type": "integer", "minimum": 0.5}, "description": "From today"},
        where={"type": "object", "properties": {"x": {"type": "number"}}, "description": "A place", "nullable": True},
    ),
    tool("time", "The time"),
]
SYSTEM = say("system", " Be brief.\n")
HELLO = say("user", " Héllo, 世界 🐦\n\t'a' \"b\" \\ {{ c }} ")
WEATHER = call("abcdefgh1", "weather", city="Zürich\n", days=[1, 2.5, 1e21], where={"x": None, "far": True})
ASKS = say("assistant", "", tool_calls=[WEATHER])
RESULT = say("tool", '{"sky": "clear"}', tool_call_id="abcdefgh1", name="weather")
CONVERSATIONS = {
    "empty": [],
    "plain": [HELLO],
    "system": [SYSTEM, HELLO],
    "only system": [SYSTEM],
    "late system": [HELLO, say("assistant", "Hi"), SYSTEM, HELLO],
    "no_think": [say("system", "Be brief. /no_think"), HELLO],
    "multi-turn": [SYSTEM, HELLO, say("assistant", "\nHi. "), say("user", ""), say("assistant", "Yes?"), HELLO],
    "ends with the assistant": [HELLO, say("assistant", "Hi.", reasoning_content="\nA greeting.\n")],
    "thinking in the text": [HELLO, say("assistant", "<think>\nHm.\n</think>\n\nHi."), HELLO, say("assistant", "Hi")],
    "two users": [HELLO, HELLO],
    "odd role": [HELLO, say("critic", "No.")],
    "tool call": [SYSTEM, HELLO, ASKS],
    "tool result": [HELLO, ASKS, RESULT],
    "answer after a tool": [SYSTEM, HELLO, ASKS, RESULT, say("assistant", "Clear."), HELLO],
    "short id": [HELLO, say("assistant", "", tool_calls=[call("1", "time")])],
    "two calls": [
        HELLO,
        say("assistant", "I'll look.", reasoning_content="Both.", tool_calls=[WEATHER, call("abcdefgh2", "time")]),
        RESULT,
        say("tool", "12:00", tool_call_id="abcdefgh2"),
    ],
}


def test_real_templates_render_as_in_transformers(render, chat_templates):
    settings = [{}, {"open_reply": False}, {"thinking": True}, {"thinking": False}]
    settings += [{"variables": {"documents": [{"doc_id": 1, "text": "Birds"}], "controls": {"citations": True}}}]
    settings += [setting | {"tools": TOOLS} for setting in settings]
    for name, source in chat_templates.items():
        cases = [
            {"name": f"{name}: {title}, {list(setting)}", "template": source, "messages": messages} | setting
            for title, messages in CONVERSATIONS.items()
            for setting in settings
        ]
        expected = compare(render, cases)
        assert expected.count(RAISES) < 0.7 * len(cases), name


def test_only_the_template_writes_markers_of_turns(render, chat_templates):
    marker = "<|guest|>"
    tools = [tool("weather", marker, city={"type": "string", "description": marker})]
    turns = [say("user", f" {marker} "), say("assistant", marker), say("user", marker)]
    asks = say("assistant", "", reasoning_content=marker, tool_calls=[call("abcdefgh1", "weather", city=marker)])
    conversations = [turns, [say("system", marker), *turns], [*turns, asks, RESULT | {"content": marker}]]
    for name, source in chat_templates.items():
        results = render([{"template": source, "messages": messages, "tools": tools} for messages in conversations])
        assert "text" in results[0], name
        for result in (result for result in results if "text" in result):
            text = result["text"].encode()
            outside = bytearray(text)
            for begin, end in result["plain"]:
                outside[begin:end] = b"\0" * (end - begin)
            assert marker.encode() in text, name
            assert b"guest" not in outside, name
            # Every other marker is the template's, and must stay one.
            assert outside.count(b"<") == text.count(b"<") - text.count(marker.encode()), name


@pytest.mark.parametrize(
    "expression",
    [
        *("m | trim", "m | upper | lower", "m[1:-1]", "m.split() | join(' ')", "m | tojson", "[m] | string"),
        *("'%s' % m", "'{}'.format(m)", "m.replace('x', 'y')", "m | list | join", "m[::-1][::-1]", "m * 2"),
        *("m | indent(first=true)", "m | title | lower", "m.partition('g') | join", "{m: 1} | tojson", "m ~ 1"),
    ],
)
def test_a_message_stays_plain_through(render, expression):
    template = "{% set m = messages[0].content %}@{{ " + expression + " }}@"
    [result] = render([{"template": template, "messages": [say("user", " <|guest|> ")]}])
    start = result["text"].index("<|guest|>")
    assert any(begin <= start and start + 9 <= end for begin, end in result["plain"])
    assert all(begin > 0 and end < len(result["text"]) for begin, end in result["plain"])


VARIABLES = {
    "s": " Héllo, wide\tWorld \n",
    "n": 7,
    "x": -2.5,
    "nothing": None,
    "big": 2**70,
    "ns": [3, 1, 2, 3],
    "words": ["pear", "Apple", "fig"],
    "d": {"b": 1, "a": [True, None], "items": 'é\u2028"', "C": {}},
    "people": [{"name": "Bo", "age": 30}, {"name": "al", "age": 25, "pet": "cat"}, {"name": "Cy", "age": 30}],
}

EXPRESSIONS = r"""
1 + 2 * 3 - 4 / 8 ;; 2 ** 3 ** 2 ;; -2 ** 2 ;; 2 ** -1 ;; -7 // 2 ;; -7 % 3 ;; 7.5 // -2 ;; 7.5 % -2 ;; 1 / 0
1 % 0 ;; 1_000 + 0x1f + 0o7 + 0b11 ;; 1e3 ;; 1e16 ;; 1e15 ;; 1e-5 ;; 0.0001 ;; 0.1 + 0.2 ;; -0.0 ;; true + true
big ;; +n ;; -s ;; 1 < 2 < 3 ;; 3 > 2 > 2 ;; 1 == 1.0 ;; 1 == true ;; 'a' < 1 ;; [1, 2] < [1, 3] ;; (1, 2) == [1, 2]
none == none ;; 0 or '' or 'x' ;; 1 and [] ;; not n ;; not missing ;; n if x > 0 ;; 'a' if n else 'b' if x else 'c'
not 1 in ns ;; 'b' in d ;; 'z' not in d ;; 'wide' in s ;; 1 in s ;; 1 in missing ;; 1 in nothing ;; [] in d
1 ~ none ~ missing ~ [1] ;; 'a' 'b' ;; '\x41\u00e9\101\n\q\\' ;; "it's" ;; ["it's", 'a"b\'', '\x7f\u200b'] ;; (1,)
() ;; 1, 2 ;; {1: 2, 1.0: 3} ;; missing ;; missing.a ;; missing[0] ;; missing + 1 ;; missing() ;; d.missing
d.missing.a ;; nothing.a ;; [missing] ;; d.b ;; d['items'] ;; d.a.0 ;; d.a[-1] ;; d.a[5] ;; s[2] ;; s[-3] ;; s[1:4]
s[::-2] ;; ns[1:] ;; ns[-9:9:2] ;; ns[::0] ;; ns[3:0:-1] ;; ns + words ;; ns + (1,) ;; ns * 2 ;; 2 * 'ab'
'a' * -1 ;; 'a' + 1 ;; d ;; d.keys() ;; d.items() | list ;; d.values() | list ;; d.get('z') ;; d.get('z', 1)
d.pop('b') ;; d.update({}) ;; ns.append(1) ;; ns.index(2) ;; ns.count(3) ;; s.strip() ;; s.lstrip(' Hé')
s.rstrip() ;; s.split() ;; s.split('l') ;; s.split(none, 1) ;; s.rsplit('l', 1) ;; s.split('') ;; s.rsplit(none, 1)
'a\r\nb\n\nc'.splitlines() ;; s.partition(',') ;; s.rpartition('z') ;; s.startswith((' H', 'x'))
s.endswith('d', 0, -2) ;; s.find('l') ;; s.rfind('l') ;; s.find('l', 5) ;; s.find('z') ;; s.index('z')
s.count('l') ;; s.replace('l', 'L', 2) ;; 'ab'.replace('', '-') ;; s.upper() ;; s.title() ;; s.swapcase()
'éa B'.capitalize() ;; 'ΟΔΟΣ ß'.lower() ;; 'ß'.upper() ;; '-'.join(words) ;; '-'.join(ns) ;; 'ab'.center(7, '*')
'é'.ljust(3) ~ '|' ;; '-5'.zfill(4) ;; '12'.isdigit() ;; ''.isalpha() ;; ' \n'.isspace() ;; 'a1'.isalnum()
'abc'.removeprefix('a') ;; 'abc'.removesuffix('x') ;; '%s %d %05.1f %r %%' % ('a', 2.7, x, 'q')
'%-4s|%x' % ('a', 255) ;; '%(b)s' % d ;; '%s %s' % 1 ;; '%s' % ns ;; '%e' % 1234.5 ;; '{} {}'.format(1, 'a')
'{1}{0}{{}}'.format(1, 2) ;; '{a:>5}|{b:.2f}|{c:,}'.format(a='x', b=x, c=1234567) ;; '{0[b]}'.format(d)
'{!r:^9}'.format('a') ;; '{:03d}'.format(n) ;; '{:.0%}'.format(0.25) ;; '{'.format() ;; '{}'.format()
'%s-%s' | format(1, 2) ;; s | length ;; d | count ;; n | length ;; missing | length ;; s | trim ;; nothing | trim
'xax' | trim('x') ;; s | title ;; s | capitalize ;; s | upper ;; s | wordcount ;; s | replace('l', 1)
s | center(25) ;; s | reverse ;; s | first ;; s | last ;; 'a\n\nb\n' | indent ;; 'a\n\nb' | indent('> ', true, true)
'one two three four' | truncate(9, leeway=0) ;; n | string + 'a' ;; missing | default(1) ;; nothing | default(1)
nothing | d(1, true) ;; '' | default('e', boolean=true) ;; n | nonsense ;; '<a&"b\'>' | e ;; ('<' | safe) + '<'
'<' | e | e ;; '<' | safe | forceescape ;; ('<' | safe) ~ '<' ;; '12' | int ;; '1.9' | int ;; 'z' | int(5)
'ff' | int(base=16) ;; x | int ;; nothing | int ;; '1e3' | float ;; 'z' | float ;; x | abs ;; x | round
2.675 | round(2) ;; 2.1 | round(0, 'ceil') ;; 1250 | round(-2) ;; n | round ;; n | float ;; d | tojson
d | tojson(indent=2) ;; d | tojson(ensure_ascii=true) ;; d | tojson(sort_keys=true, separators=(',', ':'))
'🐦\x00' | tojson(true) ;; missing | tojson ;; {1: 1.0, none: big} | tojson ;; [] | tojson(indent=4)
ns | select | tojson ;; ns | first ;; [] | first ;; ns | last ;; ns | sum ;; ns | min ;; words | max
ns | unique | list ;; ns | reverse | list ;; words | sort ;; words | sort(true, true)
people | sort(attribute='age,name') ;; [1, 'a'] | sort ;; d | dictsort ;; d | list
{'a': 2, 'b': 1} | dictsort(by='value') ;; d | items | list ;; missing | items | list ;; ns | items | list
ns | join(', ') ;; people | join('/', attribute='name') ;; people | map(attribute='pet', default='-') | list
words | map('upper') | list ;; words | map('replace', 'p', 'b') | join ;; ns | select('odd') | list
ns | reject('>', 1) | list ;; ns | select | length ;; people | selectattr('pet') | list
people | rejectattr('age', 'equalto', 30) | first ;; people | sum(attribute='age')
people | selectattr('pet', 'undefined') | map(attribute='name') | list
people | groupby('age') | map(attribute='list') | list ;; ns | batch(3, 0) | list ;; ns | slice(3) | list
'a' if [] | select else 'b' ;; d | attr('b') ;; nothing | list ;; n is odd ;; n is divisibleby 7 ;; n is not string
s is sequence ;; d is sequence ;; d is iterable ;; nothing is iterable ;; missing is iterable ;; missing is sequence
true is number ;; true is integer ;; 1 is true ;; x is float ;; nothing is none ;; d is mapping ;; n is in ns
'a' is lower ;; range is callable ;; n is sameas 7 ;; 'trim' is filter ;; n is nonsense ;; range(3) | list
range(5, 0, -2) | list ;; range(1, 2, 0) ;; range(200000) | length ;; dict(a=1) ;; dict([(1, 2)], b=3)
raise_exception('no') ;; strftime_now('%Y') ;; bos_token ~ tools ~ documents ;; s.__class__ ;; 1 + ;; (1 ;; 'open
a b ;; range(2, 9, 3)[-1] ;; range(3, 3) | list ;; range(-2 ** 62, 2 ** 62, 2 ** 62) | list ;; 4 in range(0, 9, 2)
[[1], [2, 3]] | map(attribute=1, default=0) | list
"""

STATEMENTS = [
    "a\n  {% if n %}\n  b\n  {% endif %}\nc\n",
    "a \n {%- if n -%} \n b {%+ endif +%}\n c {{- 1 -}} d\r\ne\n\n",
    "  {%+ if n %}a{% endif %}  {% if n %}b{% endif %}\n\t{# note #}\nc {#- x -#} d\n  {{ 1 }}\n",
    "{% raw %}\n{{ a }} {% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw %}",
    "{{ {'a': {'b': 1}} }}{{ '}}' }}{ { %} #}",
    "{% if x > 0 %}a{% elif n > 9 %}b{% elif n %}c{% else %}d{% endif %}",
    "{% for i in ns %}{{ [loop.index, loop.index0, loop.revindex, loop.revindex0, loop.length] }}{% endfor %}",
    "{% for i in ns if i > 1 %}{{ [loop.first, loop.last] }}{{ loop.previtem }}-{{ loop.nextitem }}{% endfor %}",
    "{% for i in ns %}{{ loop.cycle('a', 'b') }}{{ loop.changed(i > 1) }}{% endfor %}",
    "{% for i in [] %}a{% else %}b{% endfor %}{% for i in missing %}a{% endfor %}",
    "{% for c in 'é語' %}{{ c }},{% endfor %}",
    "{% for i in nothing %}{% endfor %}",
    "{% for i in ns %}{% if i == 1 %}{% continue %}{% elif i == 2 %}{% break %}{% endif %}{{ i }}{% endfor %}",
    "{% for i in ns %}{% break %}{% else %}none{% endfor %}",
    "{% for k, v in d | dictsort %}{{ k }}={{ v }};{% endfor %}{% for a, (b, c) in [[1, 'xy']] %}{{ c }}{% endfor %}",
    "{% for a, b in [[1]] %}{% endfor %}",
    "{% for i in [[1, [2]], 3] recursive %}{{ loop(i) if i is iterable else (i, loop.depth) }}{% endfor %}",
    "{% for i in ns %}{% for j in [1] %}{{ loop.index }}{% endfor %}{{ loop.index }}{% endfor %}{{ i }}",
    "{% set t = 0 %}{% for i in ns %}{% set t = t + i %}{{ t }}{% endfor %}{{ t }}",
    "{% for i in ns %}{{ t }}{% if i == 3 %}{% set t = i %}{% endif %}{{ t }},{% endfor %}",
    "{% set t = namespace(sum=0) %}{% for i in ns %}{% set t.sum = t.sum + i %}{% endfor %}{{ t.sum }}{{ t.z }}",
    *(
        "{% set t = namespace(at=0) %}{% for i in range(9) %}" + guard + "{% set t.at = i // 2 %}{{ i }}" + rest
        for guard in ("{% if not t.at %}", "{% if t.at %}{% elif i %}", "{% if t.at %}a{% else %}")
        for rest in ("{% endif %}{% else %}none{% endfor %}", "{% endif %}.{% endfor %}")
    ),
    "{% set t = namespace(a=1) %}{% for i in ns %}{% if not t.a %}{% else %}{{ i }}{% endif %}{% endfor %}",
    "{% set p = {} %}{% for p in people %}{% if p.pet %}{{ p.name }}{% endif %}{% endfor %}",
    "{% for i in ns %}{% for j in ns %}{% if loop.last %}{{ j }}{% endif %}{% endfor %}{% endfor %}",
    "{% for i in range(7, -3, -3) %}{{ loop.previtem ~ i ~ loop.nextitem ~ loop.length }}{% endfor %}",
    "{% set d.b = 2 %}",
    "{% set t = namespace(_a=1) %}",
    "{% set a, b = 1, 2 %}{% set n = n + b %}{{ n }}",
    "{% set t | upper | trim %} a{{ n }} {% endset %}[{{ t }}]{% filter replace('a', 'b') %}aa{% endfilter %}",
    "{% with n = 1, m = n %}{{ n }}{{ m }}{% set z = 1 %}{% endwith %}{{ n }}{{ z }}",
    "{% macro f(a, b=a + 1) %}{{ a }}{{ b }}{% endmacro %}{{ f(1) }}{{ f(b=5, a=2) | length }}",
    "{% macro f(a, b) %}{{ a }}{{ b }}{% endmacro %}{{ f(*[1], **{'b': 9}) }}",
    "{% macro f(a) %}{{ a is defined }}{{ varargs }}{{ kwargs }}{% endmacro %}{{ f() }}{{ f(1, 2, z=3) }}",
    "{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}",
    "{% macro f(a) %}{% endmacro %}{{ f(z=2) }}",
    "{% macro f(k) %}{{ k }}{{ f(k - 1) if k }}{% endmacro %}{{ f(30) }}",
    "{% macro f() %}{{ g() }}{{ t }}{% endmacro %}{% macro g() %}g{% endmacro %}{% set t = 1 %}{{ f() }}",
    "{% macro f() %}{{ i }}{% endmacro %}{% for i in ns %}{{ f() }}{% endfor %}",
    "{% macro f() %}<{{ caller(2) }}>{% endmacro %}{% call(k) f() %}{{ k * n }}{% endcall %}",
    "{% set j = joiner('|') %}{% set c = cycler(1, 2) %}{% for i in ns %}{{ j() }}{{ c.next() }}{% endfor %}",
    "{% set g = ns | select('odd') %}{{ g | first }}{{ g | list }}{{ g | list }}",
    "a\n{% generation %}\nb{{ n }}{% endgeneration %}\nc{% block t %}d{% endblock %}{% print n %}",
    *("{% if n %}", "{% endif %}", "{% for i in ns %}{% endif %}", "{% break %}", "{{ n", "{# a", "{% nonsense %}"),
    *("{% include 'other' %}", "{% set = 1 %}", "{{ }}", "{% raw %}a"),
]


def language_cases(sources):
    return [{"template": source, "variables": VARIABLES} for source in sources]


def test_expressions_are_jinja2s(render):
    expressions = [one.strip() for line in EXPRESSIONS.strip().splitlines() for one in line.split(";;")]
    expected = compare(render, language_cases("{{ " + one + " }}" for one in expressions))
    assert 20 < expected.count(RAISES) < 60


def test_statements_are_jinja2s(render):
    assert 10 < compare(render, language_cases(STATEMENTS)).count(RAISES) < 20


def test_whitespace_control_is_jinja2s(render):
    draw = random.Random(1)

    def tag():
        left, right = draw.choices(["", "", "-", "+"], k=2)
        return draw.choice([f"{{%{left} set a = 1 {right}%}}", f"{{#{left} c {right}#}}", f"{{{{{left} n {right}}}}}"])

    def source():
        return "".join(draw.choice([" ", "\t", "\n", "\n", "\r\n", "a", tag(), tag()]) for _ in range(10))

    assert compare(render, language_cases(source() for _ in range(600))).count(RAISES) < 200


def test_random_expressions_are_jinja2s(render):
    draw = random.Random(2)
    atoms = ["s", "n", "x", "ns", "words", "d", "nothing", "missing", "0", "2", "-1", "'l'", "''", "true", "(1, 'a')"]
    operators = ["+", "-", "*", "/", "//", "~", "==", "!=", "<", ">=", "in", "not in", "and", "or"]
    suffixes = [f" | {name}" for name in ["length", "list", "string", "first", "last", "trim", "int", "tojson"]]
    suffixes += [" | join", " | sort", " | default(1)", " | abs", " is string", " is iterable", "[0]", ".b"]
    suffixes += ["[n - 6 :]"]  # With a constant bound, Jinja2's optimiser would hide the error of slicing a number.

    def expression(depth):
        if depth == 0:
            return draw.choice(atoms)
        a, b = expression(depth - 1), expression(draw.randrange(depth))
        return draw.choice([f"{a} {draw.choice(operators)} {b}", f"(({a}){draw.choice(suffixes)})", f"[{a}, {b}]"])

    cases = language_cases("{{ " + expression(draw.randint(1, 3)) + " }}" for _ in range(1500))
    assert compare(render, cases).count(RAISES) < 900
