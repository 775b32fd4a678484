"""Stateful counters under `hotseat up`, and a registry that goes wrong for one seat at a time."""

import threading
from urllib.parse import urlencode

from harness.manifests import APPS, function
from harness.waiting import until
from hotseat.model.keys import Key, SeatKey


def counter(name="app", **spec):
    return function(name, **{"code": {"path": str(APPS / "counter")}, "state": "workspace", **spec})


def hibernation(name, tenant, function="app", **spec):
    spec = {"seat": {"function": function, "tenant": tenant}, **spec}
    head = {"apiVersion": "hotseat.dev/v1", "kind": "Hibernation"}
    return {**head, "metadata": {"name": name}, "spec": spec}


class Seat:
    def __init__(self, server, tenant, function="app"):
        self.server, self.tenant, self.function = server, tenant, function
        self.digest = SeatKey(Key("default", function), tenant).digest()
        self._query = {"function": function, "tenant": tenant}

    def call(self, path="/", method="GET"):
        return self.server.call(path, self.tenant, function=self.function, method=method)

    def add(self):
        answer = self.call(method="POST")
        assert answer.status == 200, answer
        return answer.json["count"]

    def command(self, verb, path, **more):
        return self.server.api(verb, f"/api/v1/{path}?{urlencode(self._query | more)}")

    def try_to_hibernate(self):
        return self.command("POST", "seats/hibernate")

    def hibernate(self):
        answer = self.try_to_hibernate()
        assert answer.status == 200, answer

    def delete(self):
        return self.command("DELETE", "seats")

    @property
    def report(self):
        return next(iter(self.server.items("seats", **self._query)), {})

    @property
    def instances(self):
        return self.server.items("instances", **self._query)

    def await_phase(self, phase):
        until(lambda: self.report.get("phase") == phase)

    def messages(self, reason):
        return self.server.messages(reason, **self._query)


class Faults:
    """The `fault` of a registry's relay. `faults[seat]` handles the calls for that seat."""

    def __init__(self):
        self.of_seat = {}
        self.of_all = None

    def __setitem__(self, seat, fault):
        self.of_seat[seat.digest] = fault

    def release(self):
        for fault in self.of_seat.values():
            if isinstance(fault, Hang):
                fault.release()

    def clear(self):
        self.release()
        self.of_seat, self.of_all = {}, None

    def __call__(self, call):
        own = (f for digest, f in list(self.of_seat.items()) if digest in call.target)
        fault = next(own, self.of_all)
        return fault(call) if fault else None


class Hang:
    """Holds the call with this number, counted from 0, until `release`; `after` it took effect."""

    def __init__(self, number=0, *, after=False, when=lambda call: True):
        self.hangs = threading.Event()
        self.calls_meanwhile = []
        self._released = threading.Event()
        self._left, self._after, self._when = number, after, when
        self._lock = threading.Lock()

    def release(self):
        self._released.set()

    def __call__(self, call):
        with self._lock:
            if self.hangs.is_set() and not self._released.is_set():
                self.calls_meanwhile.append(call)
            self._left -= (counts := self._when(call))
            if not counts or self._left != -1:
                return None
        reply = call.relayed() if self._after else None
        self.hangs.set()
        self._released.wait(100)
        return reply
