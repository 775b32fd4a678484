"""What a resource must satisfy beyond the types of its fields."""

import json

import pytest
import yaml

from hotseat.model import rules
from hotseat.model.functions import Function, Program
from hotseat.model.pools import Pool, PoolSpec
from hotseat.model.rules.functions import mismatches
from hotseat.model.values import from_json

DIGEST = "a" * 64


def build(kind, text):
    spec = yaml.safe_load(f"{{{text}}}") | ({"pool": "p"} if kind is Function else {})
    plain = {"kind": kind.__name__, "metadata": {"name": "a"}, "spec": spec}
    return from_json(json.dumps(plain), kind)


def fields(mistakes):
    return " ".join(field.removeprefix("spec.") for field, _ in mistakes)


@pytest.mark.parametrize(
    ("text", "wrong"),
    [
        ("warm: {min: 0, max: 0}, preload: [django.db], python: a, network: none, image: a", ""),
        ("runtime: http, command: [a], readinessPath: '/ready?deep=1'", ""),
        ("runtime: exec, readinessPath: /, warm: {min: 5}, maxInstances: 5", ""),
        ("warm: {max: 1}", "warm.max"),
        ("maxInstances: 1", "warm.min"),
        ("startTimeout: 0", "startTimeout"),
        ("runtime: http", "command"),
        ("runtime: http, command: ['']", "command[0]"),
        ("command: [a]", "command"),
        ("runtime: exec, command: [a], python: a, preload: [a]", "command python preload"),
        ("preload: [a, scikit-learn]", "preload[1]"),
        ("readinessPath: /a", "readinessPath"),
        ("runtime: exec, readinessPath: a", "readinessPath"),
        ("runtime: exec, readinessPath: /a b", "readinessPath"),
        ("env: {PORT: a, A=B: c, '': d, HOTSEAT_OTHER: e}", "env.PORT env env"),
    ],
)
def test_a_pool_is_faulted_for_exactly_its_wrong_fields(text, wrong):
    assert fields(rules.mistakes(build(Pool, text))) == wrong


@pytest.mark.parametrize(
    ("text", "wrong"),
    [
        ("drainTimeout: 0, idleTimeout: never, handler: 'a.b:c.d', scale: {min: 10}", ""),
        (f"code: {{path: a, sha256: {DIGEST}, pythonPath: [., a/../b, ..c]}}", ""),
        (f"code: {{url: 'http://a:1/b', sha256: {DIGEST}}}", ""),
        ("timeout: 0, idleTimeout: 0, queue: {timeout: 0}", "timeout idleTimeout queue.timeout"),
        ("scale: {min: 11}", "scale.min"),
        ("code: {}", "code"),
        ("code: {path: a, inline: b}", "code"),
        ("code: {url: 'https://a/b'}", "code.sha256"),
        ("code: {url: 'file:///a', sha256: abc}", "code.url code.sha256"),
        (f"code: {{url: 'http://a:x/', sha256: {DIGEST}}}", "code.url"),
        (f"code: {{inline: a, sha256: {DIGEST}}}", "code.sha256"),
        ("code: {path: a, pythonPath: [/a, a/../..]}", "code.pythonPath[0] code.pythonPath[1]"),
        ("code: {path: a, exclude: ['!keep']}", "code.exclude[0]"),
        ("handler: main.app", ""),  # Fission's; a python pool refuses it.
        ("handler: 'main.py:app'", "handler"),
        ("handler: 'main:create()'", "handler"),
        ("envFrom: [{secret: a}, {}, {file: a, secret: b}]", "envFrom[1] envFrom[2]"),
        ("envFrom: [{inherit: [A, HOTSEAT_TENANT]}]", "envFrom[0].inherit[1]"),
        ("envFrom: [{secret: a, mountPath: /secrets/../a}]", "envFrom[0].mountPath"),
        ("routes: [{path: '/a/{b}/{c:[0-9]{2}}'}]", ""),
        ("routes: [{path: a}, {path: /a, prefix: /b}]", "routes[0].path routes[1].path"),
        ("routes: [{path: '/{a'}, {path: '/a?b'}]", "routes[0].path routes[1].path"),
        ("routes: [{path: '/{tenant}', tenant: a}]", "routes[0].tenant"),
        ("tenants: {pattern: '('}", "tenants.pattern"),
        ("direct: false", "direct"),
        ("direct: false, routes: [{}]", ""),
        ("command: [sh, -c, 'run $(HOTSEAT_TENANT)']", "command[2]"),
        ("command: [run, --for=$(HOTSEAT_TENANT), 'a $$(HOTSEAT_TENANT) $HOTSEAT_TENANT']", ""),
    ],
)
def test_a_function_is_faulted_for_exactly_its_wrong_fields(text, wrong):
    assert fields(rules.mistakes(build(Function, text))) == wrong


def route_mistakes(**route):
    return fields(rules.mistakes(build(Function, f"routes: [{json.dumps(route)}]")))


@pytest.mark.parametrize("host", ["a", "a.{tenant}.com", "127.0.0.1", "[::1]", "xn--caf-dma.fr"])
def test_a_host_is_a_name_or_an_address(host):
    assert route_mistakes(host=host) == ""


@pytest.mark.parametrize(
    "host",
    ["a:80", "[::1]:80", "http://a", "*.a", "é.fr", "A", "a..b", "x{tenant}", "{tenant}.{tenant}"],
)
def test_any_other_host_is_refused(host):
    assert route_mistakes(host=host) == "routes[0].host"


@pytest.mark.parametrize("prefix", ["/", "/a/{tenant}/b", "/.well-known", "/caf%C3%A9"])
def test_a_prefix_is_whole_segments(prefix):
    assert route_mistakes(prefix=prefix) == ""


@pytest.mark.parametrize(
    "prefix",
    ["a", "/a b", "/é", "/a?b", "/a/", "/a//b", "/..", "/%2E", "/a/*", "/{id}", "/x{tenant}"],
)
def test_any_other_prefix_is_refused(prefix):
    assert route_mistakes(prefix=prefix) == "routes[0].prefix"


def test_a_route_names_one_valid_tenant_at_most():
    assert route_mistakes(tenant="Ünï/code") == ""
    assert route_mistakes(tenant=" a") == "routes[0].tenant"
    assert route_mistakes(host="{tenant}.a", prefix="/{tenant}") == "routes[0].prefix"
    assert route_mistakes(prefix="/{tenant}", tenant="a") == "routes[0].tenant"


def test_a_method_is_one_token():
    assert route_mistakes(methods=["M-SEARCH", "GET,POST"]) == "routes[0].methods[1]"


@pytest.mark.parametrize(
    ("runtime", "text", "wrong"),
    [
        ("python", "code: {path: a}, env: {A: b}", ""),
        ("python", "handler: 'a:b'", ""),
        ("python", "", "code"),
        ("python", "code: {path: a}, command: [a]", "command"),
        ("exec", "command: [a], env: {A: b}", ""),
        ("exec", "handler: 'a:b'", "command handler"),
        ("http", "code: {path: a}", ""),
        ("python", "handler: main.app", "handler"),
        ("python", "code: {path: a}, state: memory", "state"),
        ("python", "code: {path: a}, fission: {version: 1}", "fission"),
        (
            "exec",
            "command: [a], envFrom: [{file: a, mountPath: /secrets/a}]",
            "envFrom[0].mountPath",
        ),
        ("fission", "handler: a.b, envFrom: [{configMap: a, mountPath: /configs/a}]", ""),
        ("fission", "handler: a.b, fission: {version: 1}", "handler"),
        ("fission", "env: {A: b}, envFrom: [{secret: a}]", "env envFrom[0]"),
        ("http", "command: [a], env: {A: b}, envFrom: [{file: a}]", "command env envFrom"),
    ],
)
def test_a_function_must_suit_its_pools_runtime(runtime, text, wrong):
    pool = build(Pool, f"runtime: {runtime}").spec
    assert fields(mismatches(build(Function, text).spec, pool)) == wrong


def test_a_program_is_checked_like_a_function():
    assert fields(mismatches(Program(pool="p"), PoolSpec())) == "code"
