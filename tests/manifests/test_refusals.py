"""Anything wrong or ambiguous is refused, with its file, line, resource, field and cure."""

import gc
import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from hotseat.model.errors import InvalidInput
from hotseat.model.manifest import MAX_MANIFEST_BYTES, read
from hotseat.model.text import decode_text
from hotseat.model.values import to_json, to_plain

POOL = "apiVersion: hotseat.dev/v1\nkind: Pool\nmetadata: {name: p}\nspec:\n"
FUNCTION = "apiVersion: hotseat.dev/v1\nkind: Function\nmetadata: {name: hello}\nspec:\n  pool: p\n"


def refusal(text, source="app.yaml", folder=Path("/project")):
    with pytest.raises(InvalidInput) as raised:
        read(text if isinstance(text, bytes) else text.encode(), source, folder)
    return str(raised.value)


def test_a_misspelt_field_is_named_with_its_line_and_the_likely_one():
    assert refusal(FUNCTION + "  idelTimeout: 5s") == (
        'app.yaml:6: Function "hello": unknown field "idelTimeout"; did you mean "idleTimeout"?'
    )


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("handler: [a]", "spec.handler: found a list; write text"),
        ("pool: q", 'spec.pool: repeated key "pool", first on line 5; keep one'),
        ("env: {A: 1, 'A': 2}", 'spec.env.A: repeated key "A"'),
        ("env: {A: !secret b}", 'spec.env.A: unknown tag "!secret"'),
        ("env: !!python/object:os.system {}", 'spec.env: unknown tag "!!python/object:os.system"'),
        ('env: {A: "\\0"}', "spec.env.A: NUL"),
        ("env: {A: {{ value }}}", "spec.env.A: a key must be text"),
        ("env: {A: {b: c}}", "spec.env.A: found a mapping"),
        ("env: {<<: a}", "spec.env.<<: only mappings can be merged"),
        ("env: {<<: {}, <<: {}}", 'spec.env.<<: repeated key "<<"'),
        ("env: [A=1]", "spec.env[0]: write NAME: value"),
        ("env: [{name: A}, {name: A}]", 'spec.env[1]: repeated name "A"'),
        ("env: [{name: A, valueFrom: {}}]", 'spec.env[0]: unknown field "valueFrom"; use envFrom'),
        ("scale: {max: 010}", 'spec.scale.max: "010" is octal to some'),
        ("timeout: 010", 'spec.timeout: "010" is octal to some'),
        ("scale: {max: 0}", "spec.scale.max: 0 is too small; write 1 or more"),
        ("scale: {max: 1e9}", "spec.scale.max: 1e9 is too large"),
        ("scale: {max: 1.5}", 'spec.scale.max: "1.5" is not a whole number'),
        ("scale: {max: true}", 'spec.scale.max: "true" is not a number'),
        ("direct: maybe", 'spec.direct: "maybe" is not a boolean; write true or false'),
        ("timeout: soon", 'spec.timeout: "soon" is not a duration'),
        ('timeout: "1\\n2"', 'spec.timeout: "1\\n2" is not a duration'),
        ("state: nome", 'spec.state: unknown value "nome"; did you mean "none"?'),
        ("auth: basic", 'spec.auth: unknown value "basic"; use one of none, token'),
        ("code: ./app", "spec.code: found a single value; write a mapping with fields from path"),
        ("routes: {host: a}", "spec.routes: found a mapping; write a list"),
        ("routes: [null]", "spec.routes[0]: this entry is empty"),
        ("inline: x", 'unknown field "inline"; move it to spec.code'),
        (
            "command: sh -c 'a b'",
            'spec.command: one string is not split into words; write a list, such as ["sh", "-c", '
            '"a b"]',
        ),
    ],
)
def test_a_wrong_value_gives_one_line_that_says_where_and_why(line, expected):
    (message,) = refusal(f"{FUNCTION}  {line}").splitlines()
    assert message.startswith(f'app.yaml:6: Function "hello": {expected}')


@pytest.mark.parametrize(
    ("right", "wrong", "expected"),
    [
        ("dev/v1", "dev/v2", ':1: Function "hello": apiVersion: unknown version'),
        ("apiVersion: hotseat.dev/v1\n", "", "add apiVersion: hotseat.dev/v1"),
        ("kind: Function\n", "", "add kind: Pool, Function, Hibernation or Group"),
        ("Function", "Funtion", ':2: Funtion "hello": kind: unknown kind "Funtion"; did you mean'),
        ("hello", "Hello.World", 'metadata.name: "Hello.World" is not a valid name'),
        ("hello", '"hello\\n"', "is not a valid name"),
        ("metadata: {name: hello}\n", "", "Function: metadata.name: this field is required"),
        ("pool: p", "pool:", ':5: Function "hello": spec.pool: this field is required'),
        ("pool: p", "pol: p", 'did you mean "pool"?'),
        ("  pool", "\tpool", "indent with spaces, not tabs"),
        ("kind: ", "kind:\xa0", "replace the no-break space"),
        ("apiVersion", "```yaml\napiVersion", "remove the Markdown fence"),
        ("pool: p", "pool: {tenant}.a", "has {tenant} in quotes"),
        ("pool: p", "pool: *p", ':5: "*p" names no anchor'),
        ("pool: p", "pool: &p [*p]", ':5: "*p" names no anchor'),
        ("pool: p", "pool: \x1b", ':5: YAML does not allow the character "\\x1b"'),
        ("{name: hello}", "{name: hello", "that begins on line 3"),
        (FUNCTION, "hello", ":1: not a resource"),
        (FUNCTION, "kind: List\nitmes: []", ':2: List: unknown field "itmes"; did you mean'),
    ],
)
def test_a_wrong_outline_is_explained(right, wrong, expected):
    (message,) = refusal(FUNCTION.replace(right, wrong)).splitlines()
    assert expected in message


def test_resources_without_a_separator_are_told_to_add_one():
    assert "put --- between resources" in refusal(POOL + FUNCTION)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{\n"kind": "Pool"\n"spec": {}}', ':3: invalid JSON: unexpected ""spec""; write ","'),
        ('{"kind":\n"Pool', ":2: invalid JSON: text is not closed"),
        ('{"kind": "C:\\work"}', ":1: invalid JSON: unknown escape"),
        ('{"kind": "Pool",\n', ":1: invalid JSON: unexpected end of the file"),
        ('{"kind": "Pool",\n"kind": "Pool"}', ':2: Pool: kind: repeated key "kind"'),
        ('{"items": [{"kind": "Pool",\n"a": "\\ud83d"}]}', ":2: Pool: a: NUL and half of a"),
        ('{"items": [],\n"items": []}', ':2: items: repeated key "items"'),
    ],
)
def test_wrong_json_names_its_line(text, expected):
    assert refusal(text, "app.json").startswith(f"app.json{expected}")


@pytest.mark.parametrize(
    "data",
    [
        "a\r\nb\r\ncafé".encode("cp1252"),
        b"a\nb\n\0",
        "a\nb\n\ud800c".encode("utf-16", "surrogatepass"),
    ],
)
def test_bytes_that_are_not_text_are_refused_with_their_line(data):
    assert re.fullmatch(r"app.yaml:3: .*; save the file as UTF-8", refusal(data))
    with pytest.raises(ValueError, match=r"^line 3: "):
        decode_text(data)


def test_mistakes_of_every_sort_are_reported_together():
    text = POOL + "  warm: {min: 3, max: 1}\n  imge: a\n---\n" + FUNCTION + "  timeout: x"
    lines = sorted(line.split(": ")[0] for line in refusal(text).splitlines())
    assert lines == ["app.yaml:13", "app.yaml:5", "app.yaml:6"]


def test_a_misread_field_causes_no_further_complaints():
    assert len(refusal(POOL + "  runtime: htp\n  command: [a]").splitlines()) == 1
    assert len(refusal(FUNCTION + "  code: {pth: a}").splitlines()) == 1


def test_a_flood_of_mistakes_is_cut_short():
    lines = refusal(FUNCTION + "".join(f"  f{n}: 1\n" for n in range(500))).splitlines()
    assert len(lines) == 21
    assert "only the first 20" in lines[-1]


def test_the_garbage_collector_runs_again_after_a_refusal():
    refusal("{")
    assert gc.isenabled()


def test_a_relative_path_is_a_mistake_where_there_is_no_folder():
    assert 'spec.code.path: "app" is relative' in refusal(
        FUNCTION + "  code: {path: app}", folder=None
    )


def test_a_function_is_checked_against_its_pool_in_the_same_namespace():
    text = POOL + "  runtime: exec\n---\n" + FUNCTION
    assert refusal(text).startswith('app.yaml:10: Function "hello": spec.command: pool "p" has')
    elsewhere = text.replace("name: p", "name: p, namespace: other")
    assert len(read(elsewhere.encode(), "app.yaml", None)) == 2


@pytest.mark.parametrize(
    ("field", "line"),
    [
        ("spec.routes[1].host", 9),
        ("spec.routes[1].tenant", 8),
        ("spec.routes[7].host", 6),
        ("spec.env.a.b", 11),
        ("spec.code.path", 4),
    ],
)
def test_a_later_mistake_points_at_the_field_or_its_nearest_parent(field, line):
    text = FUNCTION + "  routes:\n  - host: a\n  - prefix: /b\n    host: b\n  env:\n    a.b: c"
    (declared,) = read(text.encode(), "app.yaml", None)
    assert declared.mistake(field, "no") == f'app.yaml:{line}: Function "hello": {field}: no'


def test_a_file_may_have_four_mebibytes_and_no_more():
    largest = (POOL + "#").ljust(MAX_MANIFEST_BYTES, "x")
    assert len(read(largest.encode(), "app.yaml", None)) == 1
    assert "limit of 4 MiB" in refusal(largest + "x")


@pytest.mark.parametrize("form", ["[{0}, {0}, {0}, {0}]", "{{<<: [{0}, {0}, {0}, {0}]}}"])
def test_aliases_count_towards_the_size(form):
    levels = "".join(f"x-{n + 1}: &a{n + 1} {form.format(f'*a{n}')}\n" for n in range(25))
    assert "4 MiB with aliases expanded" in refusal("x-0: &a0 {a: b}\n" + levels + POOL)


def test_a_document_may_have_thirty_two_levels_and_no_more():
    def nested(levels, inner=""):
        return "[" * levels + inner + "]" * levels

    assert read(f"x-a: {nested(31)}".encode(), "app.yaml", None) == []
    assert "32 levels" in refusal(f"x-a: {nested(32)}")
    assert "32 levels" in refusal(f"x-a: &a {nested(16)}\nx-b: {nested(16, '*a')}")
    assert "32 levels" in refusal("[" * 1_000_000)
    assert "32 levels" in refusal("a: " + "[" * 1_000_000)


RICH = (
    POOL
    + "  podTemplate: {a: [1]}\n  python: a/b\n---\n"
    + FUNCTION
    + "  code: {path: a, pythonPath: [b]}\n  envFrom: [{file: a}]\n  env: &e {A: b}\n"
    + "  routes: [{host: a, methods: [GET]}]\nx-a: {<<: *e}"
)
AWKWARD = st.sampled_from(
    [
        *"{}[]:,-?&*!|>'\"%#~\\\t\n\0",
        *("<<", "---", "!!", "!%ff", '"\\ud800"', '"\\Uffffffff"', "1e999", "9" * 5000, "~x\0"),
        *("(", "::", "[::", "http://[", "{tenant}", "never", "List", "٣", "\u2028", "\x85"),
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | AWKWARD,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(AWKWARD, inner, max_size=2),
    max_leaves=3,
)
SPELT_OUT = to_json([d.resource for d in read(RICH.encode(), "app.yaml", Path("/project"))])


def slots(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def assert_read_back_or_refused(data):
    try:
        resources = [d.resource for d in read(data, "app.yaml", Path("/project"))]
    except InvalidInput as error:
        lines = str(error).split("\n")
    else:
        again = [d.resource for d in read(to_json(resources), "request", None)]
        assert to_plain(again) == to_plain(resources)
        return
    assert all(re.match(r"app.yaml:\d+: |and more", ln) and ln.isprintable() for ln in lines)


@settings(max_examples=120, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, len(RICH)), AWKWARD.map(str.encode) | st.binary())))
def test_damaged_text_raises_only_invalid_input(edits):
    data = RICH.encode()
    for index, insertion in edits:
        data = data[:index] + insertion + data[index + 1 :]
    assert_read_back_or_refused(data)


@settings(max_examples=120, deadline=None, database=None)
@given(st.data(), VALUES, st.sampled_from(["", "# YAML\n"]))
def test_any_value_in_any_field_raises_only_invalid_input(data, value, heading):
    plain = json.loads(SPELT_OUT)
    places = list(slots(plain))
    holder, key = places[data.draw(st.integers(0, len(places) - 1))]
    holder[key] = value
    assert_read_back_or_refused((heading + json.dumps(plain)).encode())
