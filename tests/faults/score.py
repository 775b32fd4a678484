"""What went wrong, by the fault that was under way."""

import enum
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field


class Breach(enum.Enum):
    """Any one of these fails the run."""

    LOST = "a confirmed snapshot was lost"
    CROSSED = "a request reached another tenant"
    LEAKED = "an instance leaked"
    WENT_BACK = "a counter went back without `recovered`"
    RAN_TWICE = "a request ran twice"
    TWO_INSTANCES = "a stateful seat had two instances"
    UNRECOVERED = "it did not recover"
    UNGRACEFUL = "a graceful restart failed a request"
    CRASHED = "Hotseat crashed or printed a traceback"


_COLUMNS = {"Snapshots lost": Breach.LOST, "Wrong tenant": Breach.CROSSED, "Leaked": Breach.LEAKED}
_MAX_SHOWN = 40


@dataclass
class Row:
    times: int = 0
    requests: int = 0
    failures: Counter = field(default_factory=Counter)
    breaches: Counter = field(default_factory=Counter)
    recovery_seconds: float = 0


class Score:
    def __init__(self):
        self.rows = defaultdict(Row)
        self.breaches = []
        self.fault, self._graceful = "no fault", True
        self._lock = threading.Lock()

    def begin(self, fault, *, graceful=False):
        with self._lock:
            self.fault, self._graceful = fault, graceful
            self.rows[fault].times += 1

    def request(self, tenant, failure=None):
        with self._lock:
            row = self.rows[self.fault]
            row.requests += 1
            row.failures.update([failure] if failure else [])
        if failure and self._graceful:
            self.breach(Breach.UNGRACEFUL, f"{tenant} got {failure}")

    def breach(self, kind, detail, fault=None):
        with self._lock:
            fault = fault or self.fault
            self.rows[fault].breaches[kind] += 1
            self.breaches.append(f"{time.strftime('%T')} {fault}: {kind.value}: {detail}")
            if len(self.breaches) <= _MAX_SHOWN:
                print(self.breaches[-1], flush=True)

    def recovered(self, seconds):
        row = self.rows[self.fault]
        row.recovery_seconds = max(row.recovery_seconds, seconds)

    def report(self, *, finished=True):
        table = [["Fault", "Times", "Requests", "Failed", *_COLUMNS, "Recovery", "Failed with"]]
        table.append(["---"] * len(table[0]))
        for fault, row in sorted(self.rows.items()):
            counts = row.times, row.requests, row.failures.total()
            how = ", ".join(f"{failure} ({n})" for failure, n in row.failures.most_common())
            breaches = (row.breaches[kind] for kind in _COLUMNS.values())
            table.append([fault, *counts, *breaches, f"{row.recovery_seconds:.1f} s", how])
        lines = ["| " + " | ".join(map(str, cells)) + " |" for cells in table]
        verdict = f"FAILED; breaches: {len(self.breaches)}" if self.breaches else "passed"
        verdict = verdict if finished else "cut short"
        return "\n".join([*lines, "", *self.breaches[:_MAX_SHOWN], verdict])
