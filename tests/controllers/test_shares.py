import json
import os
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

from hypothesis import given, strategies as st

from hotseat.controller.shares import Shares
from hotseat.decisions.ring import Ring
from hotseat.model.keys import Key, SeatKey
from hotseat.model.members import Member

KEYS = [f"pod-{number}" for number in range(4000)]
PODS = [SimpleNamespace(key=Key("default", name)) for name in KEYS[:60]]
rings = st.lists(st.text("abcdef", min_size=1, max_size=3), min_size=1, max_size=6, unique=True)


def shares(me, names):
    made = Shares(me)
    for name in names:
        made.members.put(name, Member(name=name, host="", port=0))
    return made


@given(rings)
def test_shares_are_disjoint_and_complete_in_whatever_order_members_are_seen(names):
    views = [shares(me, names[at:] + names[:at]) for at, me in enumerate(names)]
    for pod in PODS:
        assert sum(view.owns(pod.key) for view in views) == 1


def test_shares_are_the_same_in_every_process():
    script = (
        "import json; from hotseat.decisions.ring import Ring; ring = Ring({'a', 'b', 'c'});"
        "print(json.dumps([ring.owner(f'pod-{n}') for n in range(4000)]))"
    )
    ring = Ring("abc")
    for seed in "12":
        env = os.environ | {"PYTHONHASHSEED": seed}
        printed = subprocess.check_output([sys.executable, "-c", script], env=env)
        assert json.loads(printed) == [*map(ring.owner, KEYS)]


def test_shares_are_about_even():
    ring = Ring(f"controller-{number}" for number in range(8))
    sizes = Counter(map(ring.owner, KEYS)).values()
    assert 350 < min(sizes) <= max(sizes) < 650


@given(rings)
def test_only_a_leavers_keys_move_and_they_go_where_skipping_it_would_send_them(names):
    before, after = Ring([*names, "leaver"]), Ring(names)
    for key in KEYS[:100]:
        assert before.owner(key) in ("leaver", after.owner(key))
        assert before.owner(key, among=names) == after.owner(key)


def test_an_empty_ring_owns_everything_and_one_that_has_left_owns_nothing():
    seat = SeatKey(Key("default", "app"), "acme")
    assert shares("me", []).owns(seat)
    assert shares("me", []).server_of(seat) == "me"
    assert list(shares("me", []).candidates(PODS, ())) == PODS
    assert not shares("me", ["other"]).owns(seat)


def test_a_controller_tries_its_own_share_first_and_then_the_whole_pool():
    view = shares("a", "abc")
    own = [pod for pod in PODS if view.owns(pod.key)]

    candidates = list(view.candidates(PODS, ()))

    assert 0 < len(own) < len(PODS) == len(candidates)
    assert candidates[: len(own)] == own


@given(rings, st.data())
def test_controllers_that_are_all_short_share_out_the_rest_without_overlap(names, data):
    in_need = data.draw(st.sets(st.sampled_from(names), min_size=1))
    taken = [
        pod.key for me in in_need for pod in shares(me, names).candidates(PODS, in_need - {me})
    ]
    assert sorted(taken) == sorted(pod.key for pod in PODS)
