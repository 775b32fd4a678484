"""Watches the process table and the store throughout a run."""

import itertools
import threading

import zstandard

from faults import processes
from faults.score import Breach
from faults.stores import Changed

_LOOK_SECONDS = 0.1
_LOOKS_PER_READ = 5


class Onlooker(threading.Thread):
    """`born` has the fault under which each instance was first seen."""

    def __init__(self, stage, score, callers):
        super().__init__(daemon=True)
        self.done, self.born = threading.Event(), {}
        self._stage, self._score = stage, score
        self._counters = [caller for caller in callers if caller.habit.stateful]
        self._told = set()

    def run(self):
        for look in itertools.count():
            self.count_instances()
            if look % _LOOKS_PER_READ == 0:
                self.read_store()
                for name in self._stage.instances():
                    self.born.setdefault(name, self._score.fault)
            if self.done.wait(_LOOK_SECONDS):
                return

    def count_instances(self):
        table = processes.table(self._stage.proc)
        for caller in self._counters:
            # The table is not of one instant, but those that still live were all there together.
            own = [p for p in table if p.tenant == caller.habit.name and p.alive]
            if len(own) > 1:
                self._tell(Breach.TWO_INSTANCES, f"{own[0].tenant} has {[p.pid for p in own]}")

    def read_store(self):
        for caller in self._counters:
            tenant, seat = caller.habit.name, caller.seat
            try:
                found = self._stage.store.newest(f"seats/default/{seat.function}/{seat.digest}")
            except Changed:
                continue
            except (OSError, ValueError, zstandard.ZstdError) as error:
                self._tell(Breach.LOST, f"the newest snapshot of {tenant} is damaged: {error}")
                continue
            if found is not None:
                caller.account.seen_in_store(*found or (tenant, 0))

    def _tell(self, kind, detail):
        if detail not in self._told:
            self._told.add(detail)
            self._score.breach(kind, detail)
