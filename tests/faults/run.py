"""The course of a run: graceful restarts, then faults, then what is left.

A stage has `restarts` and `faults` by name. Each acts at once, or returns a context that holds it;
a fault is given a `Random`. The stage's `is_whole` also does what a supervisor would.
"""

import contextlib
import math
import random
import time

from faults import processes
from faults.callers import HABITS, WARM, Caller
from faults.onlooker import Onlooker
from faults.score import Breach, Score

TWO_AT_ONCE = "two faults at once"

_SHORTEST_SECONDS = 0.3
_RESTART_SECONDS = 3
_PAIRS_PER_FAULT = 0.3


class Unrecovered(Exception):
    pass


def schedule(names, seed, longest_seconds):
    """Endless rounds of (faults, seconds, seed). Each has every fault alone, and some pairs."""
    chance = random.Random(seed)
    while True:
        pairs = math.ceil(len(names) * _PAIRS_PER_FAULT) if len(names) > 1 else 0
        deck = [[name] for name in names] + [chance.sample(names, 2) for _ in range(pairs)]
        chance.shuffle(deck)
        # Most are brief, and some outlast every lease and timeout.
        span = longest_seconds - _SHORTEST_SECONDS
        yield [(f, _SHORTEST_SECONDS + span * chance.random() ** 2, chance.random()) for f in deck]


class Run:
    def __init__(self, stage, seed, patience_seconds=120):
        self.score = Score()
        self._stage, self._seed, self._patience = stage, seed, patience_seconds
        self._callers = [Caller(habit, stage, self.score, seed) for habit in HABITS]
        self._onlooker = Onlooker(stage, self.score, self._callers)

    def play(self, seconds, longest_seconds, only=""):
        """No fault begins after `seconds`, once each has had its turn."""
        threads = [*self._callers, self._onlooker]
        for thread in threads:
            thread.start()
        try:
            self._await_recovery()
            self._restart_each(min(longest_seconds, _RESTART_SECONDS), only)
            self._strike(seconds, longest_seconds, only)
            assert all(thread.is_alive() for thread in threads), "a check has raised"
            self._wind_down()
        except Unrecovered as error:
            self.score.breach(Breach.UNRECOVERED, error)
        finally:
            for thread in threads:
                thread.done.set()
        self._note_crashes()

    def _restart_each(self, seconds, only):
        for name, restart in self._stage.restarts.items():
            if only in (name := f"graceful: {name}"):
                _say(name)
                self.score.begin(name, graceful=True)
                if absence := restart():
                    self._wake_during(absence, seconds)
                self._await_recovery()

    def _wake_during(self, absence, seconds):
        sleeper = next(c for c in self._callers if c.habit.rests and c.habit.stateful)

        def awake():
            return sleeper.seat.report.get("phase") != "Hibernated"

        sleeper.may_ask.clear()
        if self._outlasting(awake):
            raise Unrecovered(f"{sleeper.habit.name} does not fall asleep")
        with absence:
            sleeper.may_ask.set()
            sleeper.roused.set()
            time.sleep(seconds)

    def _strike(self, seconds, longest_seconds, only):
        names, end = (
            [name for name in self._stage.faults if only in name],
            time.monotonic() + seconds,
        )
        for number, episodes in enumerate(schedule(names, self._seed, longest_seconds)):
            for faults, hold_seconds, seed in episodes:
                if number and time.monotonic() > end:
                    return
                _say(f"{' and '.join(faults)}, for {hold_seconds:.1f} s")
                self.score.begin(TWO_AT_ONCE if faults[1:] else faults[0])
                chance = random.Random(seed)
                with contextlib.ExitStack() as held:
                    for name in faults:
                        held.enter_context(
                            self._stage.faults[name](chance) or contextlib.nullcontext()
                        )
                        time.sleep(hold_seconds / len(faults))
                self._await_recovery()
            if not episodes:
                return

    def _await_recovery(self):
        """Until each caller has been served anew, before and after every part is back."""
        began = time.monotonic()

        def unserved(since):
            waiting = [caller for caller in self._callers if caller.served_at < since]
            for caller in waiting:
                caller.roused.set()
            return [c.habit.name for c in waiting] if self._stage.is_whole() else ["Hotseat"]

        if late := self._outlasting(lambda: unserved(began)):
            raise Unrecovered(f"{self._patience} s after the fault, not serving: {late}")
        self.score.recovered((whole := time.monotonic()) - began)
        if late := self._outlasting(lambda: unserved(whole)):
            raise Unrecovered(f"though every part is back, not served: {late}")
        self._note_crashes()

    def _wind_down(self):
        """Left alone, every seat goes to sleep with its last count, and wakes with it."""
        self.score.begin("no fault", graceful=True)
        for caller in self._callers:
            caller.done.set()
            caller.roused.set()
        for caller in self._callers:
            caller.join()
        self._await_sleep()
        self._onlooker.done.set()
        self._onlooker.join()
        counters = [caller for caller in self._callers if caller.habit.stateful]

        def unsaved():
            self._onlooker.read_store()
            return [c.habit.name for c in counters if c.account.stored < c.account.count]

        for tenant in self._outlasting(unsaved):
            self.score.breach(Breach.LOST, f"{tenant} sleeps, and the store lacks its last count")
        for caller in counters:
            caller.ask()
        self._stage.take_down()
        for name in self._outlasting(self._stage.leftovers):
            self._leaked(name, "outlived everything")

    def _await_sleep(self):
        def surplus():
            # Youngest first, since warm ones are claimed and replaced throughout.
            living = self._stage.instances()
            names = [name for name in reversed([*self._onlooker.born]) if name in living]
            serving = [p.name for p in processes.table(self._stage.proc) if p.tenant]
            if len(names) < sum(WARM.values()) and not serving:
                return ["a pool"]
            return names[sum(WARM.values()) :] or serving

        if "a pool" in (left := self._outlasting(surplus)):
            raise Unrecovered("the pools are not refilled")
        for name in left:
            self._leaked(name, f"is one too many of {sorted(self._stage.instances())}")

    def _leaked(self, name, how):
        self.score.breach(Breach.LEAKED, f"{name} {how}", self._onlooker.born.get(name))

    def _note_crashes(self):
        for crash in self._stage.new_crashes():
            self.score.breach(Breach.CRASHED, crash)

    def _outlasting(self, find):
        """What `find` still gives when patience has run out."""
        end = time.monotonic() + self._patience
        while (found := find()) and time.monotonic() < end:
            time.sleep(self._stage.pace_seconds)
        return found


def _say(text):
    print(time.strftime("%T"), text, flush=True)
