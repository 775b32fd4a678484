import itertools
import re
from datetime import UTC, datetime

import pytest

from hotseat.decisions.control_paths import is_control_path
from hotseat.decisions.routes import RouteTable
from hotseat.model.functions import Route
from hotseat.model.keys import Key
from hotseat.model.path_templates import MAX_STEPS, PathTemplate
from hotseat.model.pools import Runtime

CONTROL = [
    (Runtime.FISSION, "/specialize"),
    (Runtime.FISSION, "/v2/specialize"),
    (Runtime.SKIPPER, "/__skipper/assign"),
]
RESPELLINGS = [
    str.upper,
    lambda path: path.replace("/", "//"),
    lambda path: path.replace("/", "/./"),
    lambda path: path.replace("/", "/%2e/"),
    lambda path: "/" + path[1:].replace("/", "\\"),
    lambda path: "/" + path[1:].replace("/", ";a=b/"),
    lambda path: "/" + "".join(f"%{ord(c):02x}" for c in path[1:]),
    lambda path: path.replace("s", "%C5%BF"),
    lambda path: path.replace("p", "%09p"),
    *(lambda path, a=a: a + path for a in ("/a/..", "/a/%2E%2e", "/a/..;", "//host", "/\\host")),
    *(lambda path, z=z: path + z for z in ("/", "/a", ".json", ";a", "#a", "%00a", "%20", "%3Fa")),
]


@pytest.mark.parametrize(("runtime", "path"), CONTROL)
def test_no_spelling_hides_a_control_path(runtime, path):
    for first, second in itertools.product([str, *RESPELLINGS], repeat=2):
        spelled = second(first(path))
        assert is_control_path(runtime, spelled.encode()), spelled
    assert not is_control_path(Runtime.HTTP, path.encode())


@pytest.mark.parametrize(
    "path", ["/", "/specialized", "/doctors/specialize", "/?to=/specialize", "/100%", "/__skippers"]
)
def test_a_path_that_only_resembles_one_is_let_through(path):
    assert not any(is_control_path(runtime, path.encode()) for runtime, _ in CONTROL)


@pytest.mark.parametrize(
    "expression",
    [".*", ".+?", "[^/]+", "(a|ab)(b|)", "(?:a/?){2,3}", "a{2}b?", r"\w+\b", "(?i:A)+", "(a*)*b"],
)
def test_an_expression_matches_as_it_would_in_re(expression):
    template = PathTemplate(f"/{{x:{expression}}}{{y:[b/]*}}")
    oracle = re.compile(f"/(?P<x>{expression})(?P<y>[b/]*)")
    for length in range(6):
        for letters in itertools.product("ab/", repeat=length):
            found = oracle.fullmatch(path := "/" + "".join(letters))
            assert template.match(path) == (found and found.groupdict()), path


def test_an_expression_that_would_hang_re_is_answered():
    assert PathTemplate("/{x:(a+)+b}").match("/" + "a" * 60_000) is None
    assert PathTemplate("/{x:(a+)+b|a*c}").match("/" + "a" * 200 + "c")
    assert PathTemplate("/{x:.*}").match("/" + "a" * MAX_STEPS) is None


@pytest.mark.parametrize(
    "expression", ["(", r"(a)\1", "(?=a)a", "[[:alpha:]]", "(a{99}){99}", "(){999999999}"]
)
def test_an_expression_that_cannot_be_bounded_or_read_is_refused(expression):
    with pytest.raises(ValueError, match=r"; (write|use) "):
        PathTemplate(f"/{{x:{expression}}}")


def test_a_literal_path_beats_a_variable_which_beats_a_prefix():
    table = RouteTable()
    routes = {
        "prefix": Route(prefix="/a/b"),
        "variable": Route(path="/a/{x}"),
        "renamed": Route(path="/a/{y}"),
        "literal": Route(path="/a/b"),
        "slashed": Route(path="/a/b/"),
    }
    for age, (name, route) in enumerate(routes.items()):
        table.put(Key("default", name), datetime.fromtimestamp(age, UTC), (route,))

    names = [match.entry.function.name for match in table.for_any_host(b"/a/b")]

    assert names == ["literal", "variable", "renamed", "prefix"]
    rivals = {name: [r.name for _, r, _ in table.rivals(Key("default", name))] for name in routes}
    assert {name: found for name, found in rivals.items() if found} == {
        "variable": ["renamed"],
        "renamed": ["variable"],
    }
