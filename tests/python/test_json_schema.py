"""JSON Schema constraints against the official suite, real schemas, and the jsonschema package."""

import itertools
import json
import math
import operator
import random
import re
from fractions import Fraction

import jsonschema
import pytest

# jsonschema checks these formats with the standard library alone.
FORMATS = jsonschema.FormatChecker(["date", "email", "idn-email", "ipv4", "ipv6", "regex", "uuid"])


@pytest.fixture(scope="module")
def run(driver, shared_data):
    """Answers a list of (schema, instances), with `walks` random walks for each."""
    program = driver("tests/constraint/constraint_driver")

    def answers(cases, walks=0, vocabulary="gpt-2", **options):
        requests = [
            {"schema": json.dumps(schema), "texts": [json.dumps(i, ensure_ascii=False) for i in items], "walks": walks}
            | options
            for schema, items in cases
        ]
        path = shared_data / "vocabularies" / f"ggml-vocab-{vocabulary}.gguf"
        lines = program(path, stdin="".join(json.dumps(request) + "\n" for request in requests)).stdout.split("\n")[:-1]
        assert len(lines) == len(cases)
        return [json.loads(line) for line in lines]

    return answers


@pytest.fixture(scope="module")
def sample(shared_data):
    lines = (shared_data / "json-schema" / "maskbench_sample.jsonl").read_bytes().splitlines()
    return [json.loads(line) for line in lines]


@pytest.fixture(scope="module")
def suite(shared_data):
    files = sorted((shared_data / "json-schema" / "suite").glob("*.json"))
    return [group | {"file": path.stem} for path in files for group in json.loads(path.read_bytes())]


def cases_of(groups):
    return [(group["schema"], [test["data"] for test in group["tests"]]) for group in groups]


def spellings(value):
    """The value with its members in every order, and whole numbers as integers."""
    if isinstance(value, list):
        return [list(items) for items in itertools.product(*map(spellings, value))]
    if isinstance(value, dict):
        choices = itertools.product(*([(name, v) for v in spellings(member)] for name, member in value.items()))
        return [dict(order) for members in choices for order in itertools.permutations(members)]
    return [int(value) if isinstance(value, float) and value.is_integer() else value]


def exact_multiple_of(validator, step, value, _schema):
    """jsonschema divides in floating point, and so takes 0.07 for no multiple of 0.01."""
    if validator.is_type(value, "number") and (abs(value) == math.inf or Fraction(str(value)) % Fraction(str(step))):
        yield jsonschema.ValidationError(f"{value} is no multiple of {step}")


def validator_for(schema):
    draft = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    if isinstance(schema, dict):  # A reference to a root with $schema would bring the plain draft back.
        schema = {keyword: value for keyword, value in schema.items() if keyword != "$schema"}
    return jsonschema.validators.extend(draft, {"multipleOf": exact_multiple_of})(schema, format_checker=FORMATS)


def check_walks(schema, walks):
    validator = validator_for(schema)
    for text in walks:
        assert text == text.strip()
        assert validator.is_valid(json.loads(text)), f"{text} under {json.dumps(schema)}"
    return len(walks)


@pytest.fixture(scope="module")
def sample_answers(run, sample):
    """By whether the language is the tidy one."""
    return {tidy: run(cases_of(sample), tidy=tidy) for tidy in (False, True)}


@pytest.mark.parametrize(("tidy", "least"), [(False, 583), (True, 554)])
def test_real_schemas(sample, sample_answers, tidy, least):
    passed = 0
    for group, answer in zip(sample, sample_answers[tidy], strict=True):
        if "error" in answer:
            continue
        verdicts = [(test["valid"], taken) for test, taken in zip(group["tests"], answer["accepted"], strict=True)]
        assert (False, True) not in verdicts, group["name"]
        passed += (True, False) not in verdicts
    print(
        f"{passed} of {len(sample)} pass, and {sum('error' in answer for answer in sample_answers[tidy])} are refused"
    )
    assert passed >= least


# What the standard would ignore, though it was meant to restrict values.
MISTAKES = re.compile(r"is no keyword|is for another type|is unknown and cannot be enforced|has only definitions")


def test_tidying_only_narrows_real_schemas_and_empties_none(sample, sample_answers):
    mistakes = 0
    for group, full, tidy in zip(sample, sample_answers[False], sample_answers[True], strict=True):
        if "error" in full:
            continue
        if "error" in tidy:
            assert MISTAKES.search(tidy["error"]), group["name"]
            mistakes += 1
        else:
            assert all(map(operator.le, tidy["accepted"], full["accepted"])), group["name"]
    assert mistakes <= 15


# Why a group of the suite may be refused, by the words of the error.
REFUSALS = re.compile(
    r": /\S*(\$dynamicRef: .* not supported|\$ref: .* outside this document|unevaluated\w+: .* beside"
    r"|uniqueItems: |minProperties: |multipleOf: )"
)


def test_official_suite(run, suite):
    cases = [(g["schema"], [s for t in g["tests"] for s in [t["data"], *spellings(t["data"])]]) for g in suite]
    compiled = 0
    for group, answer in zip(suite, run(cases, tidy=False), strict=True):
        name = f"{group['file']}: {group['description']}"
        if "error" in answer:
            if "no text can satisfy" in answer["error"]:
                assert not any(test["valid"] for test in group["tests"]), name
            else:
                assert REFUSALS.search(answer["error"]), name
            continue
        compiled += 1
        verdicts = iter(answer["accepted"])
        for test in group["tests"]:
            accepted = any(list(itertools.islice(verdicts, 1 + len(spellings(test["data"])))))
            # These instances are valid only because a format, or every keyword, counts as an annotation.
            if "only an annotation" in test["description"] or "no validation: invalid" in test["description"]:
                assert not accepted, f"{name}: {test['description']}"
            else:
                assert accepted == test["valid"], f"{name}: {test['description']}"
    print(f"{compiled} of {len(suite)} compile")
    assert compiled >= 290


def test_tidying_only_narrows_the_official_suite_and_empties_nothing(run, suite):
    cases = cases_of(suite)
    for group, full, tidy in zip(suite, run(cases, tidy=False), run(cases), strict=True):
        if "error" in full or MISTAKES.search(tidy.get("error", "")):
            continue
        assert "error" not in tidy, group["description"]
        assert all(map(operator.le, tidy["accepted"], full["accepted"])), group["description"]


@pytest.mark.parametrize(("vocabulary", "start", "tidy"), [("gpt-2", 0, True), ("llama-spm", 1, False)])
def test_walks_through_real_schemas(run, sample, suite, vocabulary, start, tidy):
    # Python's re lacks \p.
    schemas = [group["schema"] for group in (sample + suite)[start::2] if "\\\\p{" not in json.dumps(group["schema"])]
    answers = run([(schema, []) for schema in schemas], walks=4, vocabulary=vocabulary, tidy=tidy)
    assert sum(check_walks(s, a.get("walks", [])) for s, a in zip(schemas, answers, strict=True)) > 1500


def number_schemas():
    bounds = [None, 0, 1, -1, 0.5, 100, 1e-25, -1e-25, 1e30, -1e30, 10**25 + 1, 1e300]
    for kind, low, high in itertools.product(["number", "integer"], bounds, bounds):
        for keywords in [("minimum", "maximum"), ("exclusiveMinimum", "exclusiveMaximum")]:
            yield {"type": kind} | {k: v for k, v in zip(keywords, (low, high), strict=True) if v is not None}
    for step in [3, 0.01, 1e-25]:
        yield from ({"type": "number", "multipleOf": step, "minimum": low} for low in [-1, 10**25])


def test_a_walk_that_favours_digits_ends_every_number(run):
    schemas = list(number_schemas())
    cases = [(schema, []) for schema in schemas]
    ended = 0
    for schema, full, tidy in zip(schemas, run(cases, tidy=False), run(cases, walks=4, digits=True), strict=True):
        assert tidy.get("error") == full.get("error"), schema
        if "error" not in tidy:
            assert len(tidy["walks"]) == 4, schema
            # The bounds are decimals, which an integer can pass without passing the nearest double.
            exact = json.loads(json.dumps(schema), parse_float=Fraction)
            for text in tidy["walks"]:
                value = Fraction(text) if schema["type"] == "number" else int(text)
                assert jsonschema.Draft202012Validator(exact).is_valid(value), f"{text} under {schema}"
            ended += 1
    assert ended > 250
    assert "endless number" in run([({"type": "number"}, [])], walks=4, digits=True, tidy=False)[0]["error"]


def test_a_walk_that_favours_digits_ends_the_numbers_of_real_schemas(run, sample):
    schemas = [group["schema"] for group in sample if re.search('"(number|integer)"', json.dumps(group["schema"]))]
    answers = run([(schema, []) for schema in schemas], walks=1, digits=True)
    assert not [answer for answer in answers if "endless number" in answer.get("error", "")]
    assert sum(len(answer.get("walks", [])) for answer in answers) > 200


def test_walks_through_formats(run):
    schemas = [{"type": "string", "format": name} for name in FORMATS.checkers]
    for schema, answer in zip(schemas, run([(schema, []) for schema in schemas], walks=200), strict=True):
        assert check_walks(schema, answer["walks"]) > 150


NAMES = ["a", "b", "ab", "é"]
STRINGS = ["", "a", "b", "ab", "ba", "abb", "é", "a\n", '"', "1", "😀a"]
NUMBERS = [-10, -1.5, -1, 0, 0.25, 0.5, 1, 2, 2.5, 3, 6, 12, 100]
PATTERNS = ["a", "^a", "b$", "^[ab]*$", "^.$", r"^\w+$", r"\d", "^(?!a)", "^(ab)+$", r"^\S*$"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def random_value(rng, depth=2):
    kind = rng.randrange(7 if depth else 3)
    if kind < 3:
        return rng.choice([[None, True, False], NUMBERS, STRINGS][kind])
    if kind < 5:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return {name: random_value(rng, depth - 1) for name in rng.sample(NAMES, rng.randrange(3))}


def random_schema(rng, depth=3, in_member=False):
    def same():
        return random_schema(rng, depth - 1, in_member)

    def member():
        return random_schema(rng, depth - 1, True)

    def several(make):
        return [make() for _ in range(rng.randint(1, 3))]

    def some(items):
        return rng.sample(items, rng.randint(1, 2))

    if rng.random() < 0.06:
        return rng.random() < 0.6
    if in_member and rng.random() < 0.08:
        return {"$ref": "#"}
    makers = [
        lambda: {"type": rng.choice(TYPES)},
        lambda: {"type": rng.sample(TYPES, 3)},
        lambda: {"const": random_value(rng, 1)},
        lambda: {"enum": several(lambda: random_value(rng, 1))},
        lambda: {rng.choice(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]): rng.choice(NUMBERS)},
        lambda: {"multipleOf": rng.choice([2, 3, 0.5])},
        lambda: {rng.choice(["min", "max"]) + rng.choice(["Length", "Items", "Properties"]): rng.randrange(3)},
        lambda: {"pattern": rng.choice(PATTERNS)},
        lambda: {"required": some(NAMES)},
        lambda: {"dependentRequired": {rng.choice(NAMES): some(NAMES)}},
        lambda: {"items": {"enum": several(lambda: random_value(rng, 0))}, "uniqueItems": True},
    ]
    if depth:
        makers += 2 * [
            lambda: {"properties": {name: member() for name in some(NAMES)}},
            lambda: {"patternProperties": {rng.choice(PATTERNS): member()}},
            lambda: {rng.choice(["additionalProperties", "items", "propertyNames", "contains"]): member()},
            lambda: {
                rng.choice(["additionalProperties", "items", "unevaluatedItems", "unevaluatedProperties"]): member()
            },
            lambda: {"prefixItems": several(member)},
            lambda: {"contains": member(), rng.choice(["minContains", "maxContains"]): rng.randrange(3)},
            lambda: {rng.choice(["allOf", "anyOf", "oneOf"]): several(same)},
            lambda: {"not": same()},
            lambda: {"if": same()} | {branch: same() for branch in some(["then", "else"])},
            lambda: {"dependentSchemas": {rng.choice(NAMES): same()}},
        ]
    return {keyword: value for make in several(lambda: rng.choice(makers)) for keyword, value in make().items()}


def test_random_schemas(run):
    rng = random.Random(1)
    schemas = [random_schema(rng) for _ in range(600)]
    values = [[spellings(random_value(rng)) for _ in range(30)] for _ in schemas]
    answers = run([(s, list(itertools.chain(*v))) for s, v in zip(schemas, values, strict=True)], walks=5, tidy=False)
    valid = accepted = walks = 0
    for schema, instances, answer in zip(schemas, values, answers, strict=True):
        if "error" in answer and "no text can satisfy" not in answer["error"]:
            continue
        walks += check_walks(schema, answer.get("walks", []))
        validator, verdicts = validator_for(schema), iter(answer.get("accepted", []))
        for orders in instances:
            is_valid, is_accepted = validator.is_valid(orders[0]), any(list(itertools.islice(verdicts, len(orders))))
            assert is_valid or not is_accepted, f"{json.dumps(orders[0])} under {json.dumps(schema)}"
            valid, accepted = valid + is_valid, accepted + is_accepted
    assert walks > 2000
    # Negations of containers may be narrowed, so a few valid values cannot be written.
    assert accepted > 0.99 * valid > 8000


def test_leaving_out_what_cannot_be_enforced_only_widens(run, suite):
    rng = random.Random(3)
    spoilers = [{"pattern": r"(a)\1"}, {"uniqueItems": True}, {"patternProperties": {r"\ba": {"type": "null"}}}]

    def spoil(schema):
        """Puts parts that cannot be enforced into some of the schemas within `schema`."""
        if not isinstance(schema, dict):
            return schema
        spoiled = dict(schema)
        for keyword in sorted(
            schema.keys() & {"not", "if", "then", "else", "items", "contains", "additionalProperties"}
        ):
            spoiled[keyword] = spoil(schema[keyword])
        for keyword in sorted(schema.keys() & {"allOf", "anyOf", "oneOf", "prefixItems"}):
            spoiled[keyword] = [spoil(part) for part in schema[keyword]]
        return spoiled | rng.choice(spoilers) if rng.random() < 0.4 else spoiled

    def instances():
        # Python's patterns take in more than ECMAScript's, on a newline and beyond ASCII.
        return [value for value in (random_value(rng, 1) for _ in range(30)) if "\\" not in json.dumps(value)]

    cases = [(spoil(random_schema(rng)), instances()) for _ in range(400)]
    cases += [(g["schema"], [t["data"] for t in g["tests"] if t["valid"]]) for g in suite if "uneval" in g["file"]]
    spelled = [(schema, [s for value in values for s in spellings(value)]) for schema, values in cases]
    answers = zip(cases, run(spelled, tidy=False), run(spelled, tidy=False, lenient=True), strict=True)
    mended = valid = refused = 0
    for (schema, values), strict, lenient in answers:
        if "error" not in strict:
            continue
        validator = validator_for(schema)
        if "error" in lenient:
            assert "no text can satisfy" in lenient["error"], json.dumps(schema)
            assert not any(map(validator.is_valid, values)), json.dumps(schema)
            continue
        mended += 1
        verdicts = iter(lenient["accepted"])
        for value in values:
            accepted = any(list(itertools.islice(verdicts, len(spellings(value)))))
            valid += validator.is_valid(value)
            refused += not accepted
            assert accepted or not validator.is_valid(value), f"{json.dumps(value)} under {json.dumps(schema)}"
    assert mended > 150
    assert valid > 2000
    assert refused > 500


def test_walks_through_sets(run):
    items = [
        {"type": "string", "maxLength": 1, "pattern": "^[ab\\né😀]*$"},
        {"type": "string", "pattern": "^a{0,3}$"},
        {"type": "integer", "minimum": -2, "maximum": 11},
        {"type": "number", "minimum": 0, "maximum": 2, "multipleOf": 0.5},
        {"type": ["boolean", "null"]},
        {"enum": [1, 10, 100, 1.5, "1", "", "é", None]},
    ]
    schemas = [{"type": "array", "items": i, "uniqueItems": True, "minItems": n} for i in items for n in (0, 3)]
    for vocabulary in ["gpt-2", "llama-spm"]:
        answers = run([(schema, []) for schema in schemas], walks=20, vocabulary=vocabulary)
        assert [check_walks(s, a["walks"]) for s, a in zip(schemas, answers, strict=True)] == [20] * len(schemas)


def test_tidying_random_schemas_keeps_them_valid_and_empties_none(run):
    rng = random.Random(2)
    schemas = [random_schema(rng) for _ in range(300)]
    for _ in range(300):  # An object has no other type to fall back on.
        members = {name: random_schema(rng, 1, True) for name in rng.sample(NAMES, 2)}
        base = {"type": "object", "properties": members, "minProperties": rng.randrange(4)}
        schemas.append(base | {"allOf": [random_schema(rng, 2)]})
    cases = [(schema, [random_value(rng) for _ in range(10)]) for schema in schemas]
    walks = 0
    for schema, full, tidy in zip(schemas, run(cases, tidy=False), run(cases, walks=3), strict=True):
        if "error" in full or MISTAKES.search(tidy.get("error", "")):
            continue
        assert "error" not in tidy, json.dumps(schema)
        assert all(map(operator.le, tidy["accepted"], full["accepted"])), json.dumps(schema)
        walks += check_walks(schema, tidy["walks"])
    assert walks > 1000
