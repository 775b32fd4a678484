"""CPU and memory of instances that are processes."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import monotonic
from typing import NamedTuple

from hotseat.backends.local.process_table import Entry, Identity, ProcessTable, proportional_bytes
from hotseat.model.instances import Instance, Usage
from hotseat.model.keys import Key
from hotseat.model.values import now

_READ_SECONDS = 3
# CPU time is counted in hundredths of a second, so a rate over less than this is mostly rounding.
_SHORTEST_RATE_SECONDS = 0.2
_FORGET_SECONDS = 30
_WEIGHING_SECONDS = 0.03
_WEIGHT_KEEPS_SECONDS = 15
_CLOCK_SLACK_SECONDS = 2


class _Weight(NamedTuple):
    bytes: int
    of: Entry
    at: float


@dataclass
class _Account:
    """One instance's processes, as they last were."""

    root: Identity
    members: dict[Identity, Entry]
    at: float
    cores: float | None = None
    unreaped_seconds: float = 0
    weights: dict[Identity, _Weight] = field(default_factory=dict)

    def advance(self, table: ProcessTable, at: float) -> None:
        members = table.family(self.root, *self.members)
        own = reaped = 0.0
        for identity, entry in members.items():
            before = self.members.get(identity)
            own += entry.own_seconds - (before.own_seconds if before else 0)
            reaped += entry.reaped_seconds - (before.reaped_seconds if before else 0)
        # A parent inherits all of a child's time, of which this much was counted while it lived.
        # The table is no snapshot, so the parent may show it only at the next reading.
        pids = {identity.pid for identity in self.members}
        counted = sum(
            entry.own_seconds + entry.reaped_seconds
            for identity, entry in self.members.items()
            if identity not in members and entry.parent in pids
        )
        reaped = max(0, reaped - self.unreaped_seconds)
        self.unreaped_seconds = max(0, counted - reaped)
        self.cores = max(0, own + max(0, reaped - counted)) / (at - self.at)
        self.members, self.at = members, at
        self.weights = {who: weight for who, weight in self.weights.items() if who in members}

    def weighed_at(self, entry: Entry) -> float:
        weight = self.weights.get(entry.identity)
        return weight.at if weight else float("-inf")

    def needs_weighing(self, entry: Entry) -> bool:
        """Copying a shared page is a fault too. A share also moves as other sharers come and go."""
        weight = self.weights.get(entry.identity)
        return (
            weight is None
            or (weight.of.faults, weight.of.resident_bytes) != (entry.faults, entry.resident_bytes)
            or self.at - weight.at > _WEIGHT_KEEPS_SECONDS
        )

    def memory_bytes(self) -> float | None:
        if self.weights.keys() != self.members.keys():
            return None
        return sum(
            max(0, weight.bytes + self.members[who].resident_bytes - weight.of.resident_bytes)
            for who, weight in self.weights.items()
        )


class LocalMeter:
    """Memory is the proportional set size, so forks of one parent split what they share."""

    period_seconds = 1.0

    def __init__(self) -> None:
        self._accounts: dict[Key, _Account] = {}
        self._reading: asyncio.Future[dict[Key, Usage]] | None = None
        self._problem = ""

    async def read(self, instances: Sequence[Instance]) -> dict[Key, Usage]:
        if not instances and not self._accounts:
            return {}
        try:
            async with asyncio.timeout(_READ_SECONDS):
                # A thread cannot be cancelled, and the accounts are for one at a time.
                while self._reading is not None and not self._reading.done():
                    await asyncio.wait([self._reading])
                loop = asyncio.get_running_loop()
                self._reading = loop.run_in_executor(None, self._read, list(instances))
                return await asyncio.shield(self._reading)
        except TimeoutError:
            self._problem = (
                f"reading the processes took over {_READ_SECONDS} s; take load off this machine"
            )
            return {}

    def problem(self) -> str:
        return self._problem

    def _read(self, instances: list[Instance]) -> dict[Key, Usage]:
        at = monotonic()
        try:
            table = ProcessTable()
        except OSError as error:
            self._problem = f"processes cannot be read ({error}); give Hotseat access to /proc"
            return {}
        self._problem = ""
        asked = {i.key: account for i in instances if (account := self._account(i, table, at))}
        self._accounts = asked | {
            key: account
            for key, account in self._accounts.items()
            if key not in asked and _lives(table, account) and at - account.at < _FORGET_SECONDS
        }
        _weigh(list(asked.values()))
        return {key: Usage(a.cores, a.memory_bytes()) for key, a in asked.items()}

    def _account(self, instance: Instance, table: ProcessTable, at: float) -> _Account | None:
        entry = table.by_pid.get(instance.pid) if instance.pid else None
        if entry is None or entry.zombie or instance.ended:
            return None
        account = self._accounts.get(instance.key)
        if account is None:
            # The instance's own process was there when it entered its phase.
            in_phase_seconds = (now() - instance.since).total_seconds()
            if entry.identity.age_seconds + _CLOCK_SLACK_SECONDS < in_phase_seconds:
                return None
            return _Account(entry.identity, table.family(entry.identity), at)
        if account.root != entry.identity:
            return None
        if at - account.at >= _SHORTEST_RATE_SECONDS:
            account.advance(table, at)
        return account


def _lives(table: ProcessTable, account: _Account) -> bool:
    entry = table.find(account.root)
    return entry is not None and not entry.zombie


def _weigh(accounts: list[_Account]) -> None:
    """Within a budget, longest unweighed first. The rest go by how their resident size changed."""
    due = [(a, entry) for a in accounts for entry in a.members.values() if a.needs_weighing(entry)]
    due.sort(key=lambda each: each[0].weighed_at(each[1]))
    deadline = monotonic() + _WEIGHING_SECONDS
    for account, entry in due:
        account.weights[entry.identity] = _Weight(proportional_bytes(entry), entry, account.at)
        if monotonic() > deadline:
            break
