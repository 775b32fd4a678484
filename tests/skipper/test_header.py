import json
import re
import tracemalloc

import pytest
from msgspec.structs import replace

from hotseat.compat.skipper import dialect, header
from hotseat.model.functions import Queue, Tenants
from hotseat.model.keys import NAME_PATTERN, Key, SeatKey
from hotseat.model.pools import Runtime
from hotseat.model.problems import Problem
from hotseat.model.seat_terms import SeatTerms
from hotseat.model.values import Duration, from_json, now, to_json
from hotseat.proxy.heads import Request
from hotseat.wire.messages import Policy

VALID = {"namespace": "n", "deployment": "d", "tenant": "t", "scale": {"max_instances": 2}}
POLICY = Policy(
    key=Key("n", "d"),
    created_at=now(),
    routes=(),
    direct=True,
    tenants=Tenants(),
    timeout=Duration("1s"),
    queue=Queue(),
    runtime=Runtime.SKIPPER,
    pool="d",
)


def read(**changes):
    return header.read(json.dumps(VALID | changes).encode())


def request(**changes):
    made = Request()
    made.noted = {b"x-skipper-function": json.dumps(VALID | changes).encode()}
    return made


@pytest.mark.parametrize(
    "changes",
    [
        {"scale": {"maxInstances": 2}},
        {"scale": {"max_instances": "2", "min_instances": None, "unknown": []}},
        {"scale": {"max_instances": 2.0, "targetInFlightRequests": 0}},
        {"metadata": "", "oneshot": None, "unknown": 1},
    ],
    ids=str,
)
def test_every_spelling_of_one_wish_gives_the_same_terms(changes):
    assert read(**changes) == read()


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"namespace": ""}, "namespace is missing"),
        ({"deployment": None}, "deployment is missing"),
        ({"tenant": 7}, "tenant is not a string"),
        ({"tenant": "\ud800"}, "JSON"),
        ({"metadata": {}}, "metadata"),
        ({"oneshot": "true"}, "oneshot"),
        ({"scale": None}, "scale is missing"),
        ({"scale": {}}, "at least 1"),
        ({"scale": {"min_instances": 2, "max_instances": 1}}, "above"),
        ({"scale": {"max_instances": 1, "maxInstances": 1}}, "both"),
        *(({"scale": {"max_instances": n}}, "whole") for n in (-1, 1.5, True, 2**32, "x", [])),
    ],
    ids=ascii,
)
def test_a_mistake_is_refused_by_name(changes, named):
    with pytest.raises(ValueError, match=named):
        read(**changes)


@pytest.mark.parametrize("text", [b"", b"[]", b"{", b'{"a":"\xff"}', b'{"a":' + b"[" * 60_000])
def test_what_is_no_json_object_is_refused(text):
    with pytest.raises(ValueError, match="JSON object"):
        header.read(text)


def test_the_largest_numbers_pass_the_link_and_reach_the_server_unchanged():
    names = json.loads(read().terms.text)["scale"]
    scale = dict.fromkeys(names, 2**32 - 1)
    wanted = read(scale=scale)

    terms = from_json(to_json(wanted.terms), SeatTerms)

    told = header.spell(SeatKey(wanted.function, "t"), wanted.pool, terms, oneshot=False)
    assert json.loads(told) == VALID | {"scale": scale}


def test_every_value_of_the_label_gives_names_of_its_own():
    values = ["a.b", "a_b", "A-b", "a-b", "x" * 63, "x" * 62 + "y"]

    names = {read(deployment=v, oneshot=o).function.name for v in values for o in (True, False)}

    assert len(names) == 2 * len(values)
    assert all(re.fullmatch(NAME_PATTERN, name) for name in names)


def test_a_known_header_is_not_read_again_until_its_function_changes():
    router, policies = dialect.SkipperDialect(), {POLICY.key: POLICY}
    assert router.address(request(), policies) is router.address(request(), policies)

    policies[POLICY.key] = replace(POLICY, needs_token=True)
    assert router.address(request(), policies)[0].needs_token
    with pytest.raises(Problem):
        router.address(request(), {})


@pytest.mark.parametrize(("count", "size"), [(5000, 0), (200, 50_000)])
def test_the_cache_stays_within_its_bound(monkeypatch, count, size):
    monkeypatch.setattr(dialect, "MAX_CACHED_BYTES", 1 << 20)
    router, policies = dialect.SkipperDialect(), {POLICY.key: POLICY}
    tracemalloc.start()
    try:
        for number in range(count):
            router.address(request(tenant=f"t{number}", metadata="m" * size), policies)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert peak < 1.5 * dialect.MAX_CACHED_BYTES
