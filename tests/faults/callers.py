"""The load, and the resources that serve it."""

import http.client
import itertools
import random
import threading
import time
from typing import NamedTuple

from faults.accounts import Account
from harness import APPS, function, pool
from harness.sleepers import Seat

WARM = {"python": 2, "exec": 1}


class Habit(NamedTuple):
    """One that `rests` lets its seat fall idle. A stateless one then comes back as a new tenant."""

    name: str
    function: str
    stateful: bool
    rests: bool


HABITS = (
    Habit("busy", "counter", stateful=True, rests=False),
    Habit("drowsy", "counter", stateful=True, rests=True),
    Habit("sleepy", "counter", stateful=True, rests=True),
    Habit("foreign", "foreign-counter", stateful=True, rests=True),
    Habit("steady", "limited", stateful=False, rests=False),
    Habit("guest", "foreign", stateful=False, rests=True),
)


def resources(idle_seconds, version=0, **exec_pool):
    """No gate stands before the `exec` servers, so only their addresses keep tenants apart."""
    shared = {
        "code": {"path": str(APPS / "witness")},
        "env": {"VERSION": str(version)},
        "idleTimeout": idle_seconds,
        "queue": {"timeout": "60s"},
    }
    state = {"state": "workspace", "snapshots": {"every": 2 * idle_seconds}}
    foreign = {"pool": "exec", "command": ["python3", "main.py"]}
    return [
        pool("python", warm={"min": WARM["python"]}),
        pool("exec", runtime="exec", warm={"min": WARM["exec"]}, **exec_pool),
        function("counter", **shared, **state),
        function("foreign-counter", **shared, **state, **foreign),
        function("limited", **shared, concurrency=2),
        function("foreign", **shared, **foreign),
    ]


class Caller(threading.Thread):
    """`served_at` is when it sent the last request that was answered."""

    def __init__(self, habit, stage, score, seed):
        super().__init__(daemon=True)
        self.habit, self.served_at = habit, 0
        self.account = Account(score, habit.name, stateful=habit.stateful)
        self.seat = Seat(stage.hotseat, habit.name, habit.function)
        self.roused, self.done = threading.Event(), threading.Event()
        self.may_ask = threading.Event()
        self.may_ask.set()
        self._stage, self._score = stage, score
        self._random = random.Random(f"{seed} {habit.name}")

    def run(self):
        for visit in itertools.count():
            if self.habit.rests and not self.habit.stateful:
                self.account = Account(self._score, f"{self.habit.name}{visit}", stateful=False)
            for _ in range(self._random.randint(1, 10)):
                if self.done.wait(self._stage.pace_seconds):
                    return
                self.may_ask.wait()
                self.ask()
            if self.habit.rests:
                self._rest()

    def ask(self):
        """Whether it was served."""
        account, began = self.account, time.monotonic()
        stored = account.stored
        try:
            answer = self._stage.call(self.habit.function, account.tenant)
        except (OSError, http.client.HTTPException) as error:
            account.failed(type(error).__name__)
            return False
        if answer.status != 200:
            account.failed(answer.error or str(answer.status))
            return False
        account.answered(answer, stored)
        self.served_at = began
        return True

    def _rest(self):
        """Some rests end just as the seat is being put to sleep."""
        self.roused.clear()
        if not self.done.is_set():
            self.roused.wait(self._stage.idle_seconds * self._random.uniform(0.8, 3))
