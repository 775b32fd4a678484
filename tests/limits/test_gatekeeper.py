"""A gate's logic in virtual time, against routers that do anything in any order."""

import itertools
import json

import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from hotseat.decisions.gatekeeper import SWEEP_SECONDS, Gatekeeper
from hotseat.decisions.slots import RESERVATION_SECONDS, Slots
from hotseat.wire import gate
from hotseat.wire.gate import Terms

PATIENCE_SECONDS = 2


class Router:
    def __init__(self, world):
        self.world = world
        self.stuck = self.closed = False
        self.line = world.keeper.open_line(
            self, Terms(world.limit, patience_seconds=PATIENCE_SECONDS)
        )

    def write(self, data):
        assert not self.closed
        verb, turn = data[:-1].partition(b" ")[::2]
        if verb in (gate.GO, gate.NOW):
            assert next(iter(self.world.waiting)) == turn, "first come, first served"
            self.world.granted[turn] = self.world.waiting.pop(turn), self.world.now
        elif verb in (gate.STUCK, gate.UNSTUCK):
            self.stuck = verb == gate.STUCK

    def close(self):
        self.closed = True
        world = self.world
        world.routers.remove(self)
        world.waiting = {turn: r for turn, r in world.waiting.items() if r is not self}
        world.granted = {turn: g for turn, g in world.granted.items() if g[0] is not self}


class World(RuleBasedStateMachine):
    @initialize(limit=st.integers(1, 3))
    def open(self, limit):
        self.limit, self.now = limit, 0.0
        self.timers, self.routers, self.turns = [], [], [b"unknown"]
        self.waiting, self.granted = {}, {}
        self.running = {}  # with when the caller left
        self.numbers = itertools.count()
        self.keeper = Gatekeeper(
            "secret",
            lambda holder: self.running[holder] is not None,
            lambda: self.now,
            lambda seconds, call: self.timers.append(call),
        )

    def pick(self, number, among):
        return list(among)[number % len(among)]

    @rule(n=st.integers(0, 3))
    def wait(self, n):
        if n >= len(self.routers):
            self.routers.append(Router(self))
        router = self.pick(n, self.routers)
        self.turns.append(turn := b"%d" % next(self.numbers))
        self.waiting[turn] = router
        for byte in gate.say(gate.WAIT, turn):
            self.keeper.hear(router.line, bytes([byte]))

    @precondition(lambda self: self.waiting or self.granted)
    @rule(n=st.integers(0, 9))
    def drop(self, n):
        turn = self.pick(n, [*self.granted, *self.waiting])
        router = self.waiting.pop(turn, None) or self.granted.pop(turn)[0]
        self.keeper.hear(router.line, gate.say(gate.DROP, turn))

    @precondition(lambda self: self.routers)
    @rule(n=st.integers(0, 3))
    def die(self, n):
        self.keeper.hang_up(self.pick(n, self.routers).line)

    @rule(n=st.integers(0, 9), kind=st.sampled_from(["walk-in", "granted", "any"]))
    def request(self, n, kind):
        turn = self.pick(
            n, {"walk-in": [], "granted": self.granted, "any": self.turns}[kind] or [b""]
        )
        has_room = len(self.running) + len(self.granted) < self.limit
        expected = bool(self.granted.pop(turn, None)) or has_room
        holder = next(self.numbers)
        assert self.keeper.admit(holder, Terms(self.limit, turn)) == expected
        if expected:
            self.running[holder] = None

    @precondition(lambda self: self.running)
    @rule(n=st.integers(0, 2), ends=st.booleans())
    def end_or_leave(self, n, ends):
        holder = self.pick(n, self.running)
        if ends:
            del self.running[holder]
            self.keeper.release(holder)
        elif self.running[holder] is None:
            self.running[holder] = self.now

    @rule(sweeps=st.sampled_from([1, 3, 12]))
    def time_passes(self, sweeps):
        for _ in range(sweeps):
            self.now += SWEEP_SECONDS
            due, self.timers = self.timers, []
            for call in due:
                call()
        assert len(self.timers) == bool(self.running or self.granted)
        assert all(self.now - since <= RESERVATION_SECONDS for _, since in self.granted.values())
        longest = max((self.now - t for t in self.running.values() if t is not None), default=0)
        for router in self.routers:
            assert router.stuck or longest <= PATIENCE_SECONDS + SWEEP_SECONDS
            assert not router.stuck or longest > PATIENCE_SECONDS

    @rule()
    def ask(self):
        awaited = sum(left is None for left in self.running.values())
        assert json.loads(self.keeper.state())["running"] == awaited

    @invariant()
    def the_limit_holds_and_no_slot_is_idle_while_a_turn_waits(self):
        taken = len(self.running) + len(self.granted)
        assert taken == self.limit if self.waiting else taken <= self.limit
        slots = self.keeper.slots
        assert (slots.holders, [*slots.turns]) == ({*self.running}, [*self.waiting])
        assert slots.reservations.keys() == self.granted.keys()


TestWhateverRoutersDo = World.TestCase
TestWhateverRoutersDo.settings = settings(max_examples=40, deadline=None, database=None)


def test_a_request_without_a_limit_always_enters_and_counts_against_a_later_one():
    slots = Slots()
    assert all(slots.enter(holder, 0) for holder in "abc")
    assert not slots.enter("d", 3)
    assert slots.enter("d", 4)


def test_a_higher_limit_lets_nobody_pass_a_turn_that_waits():
    slots = Slots()
    slots.enter("a", 1)
    slots.wait(b"turn", 1)
    assert not slots.enter("b", 4)


def keeper():
    return Gatekeeper("secret", bool, float, max)


@settings(max_examples=30, deadline=None, database=None)
@given(st.integers(0, 2**31), st.sampled_from([b"", b"a-1"]), st.booleans(), st.floats(min_value=0))
def test_terms_are_read_as_they_were_written(limit, turn, confirm, patience_seconds):
    terms = Terms(limit, turn, confirm, gate.LINE, patience_seconds)
    assert keeper().read(terms.header("secret").partition(b": ")[2][:-2]) == terms


@pytest.mark.parametrize(
    "claim",
    [
        "",
        "secre",
        "other limit=1",
        "secret limit",
        "secret limit=x",
        "secret new=1",
        "secret call=x",
        "secret patience=nan",
        "secret patience=-1",
    ],
)
def test_a_claim_that_is_not_wholly_understood_is_refused(claim):
    assert keeper().read(claim.encode()) is None


@pytest.mark.parametrize("end", [b"", b"\n"])
def test_too_long_a_line_is_refused_whether_or_not_its_end_has_come(end):
    with pytest.raises(ValueError, match="too long"):
        gate.Listener().hear(b"wait " + b"a" * 300 + end)
