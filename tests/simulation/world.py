"""All that one run consists of, and its record."""

import itertools
import random
from collections import Counter
from typing import NamedTuple

from hotseat.reconcile.errors import Foreseen
from simulation.api_server import ApiServer
from simulation.loop import BEGINNING, CURRENT, Loop, Process
from simulation.network import Network
from simulation.pods import Pod
from simulation.promises import Promises
from simulation.registry import Registry
from simulation.states import States

SLOW_TENANT = "slow"


class Breach(NamedTuple):
    promise: int
    what: str


class World:
    """Each of `on_moment` hears once of the next write that others count on."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.breach = None
        self.trace = []
        self.counts = Counter()
        self.on_moment = []
        self.loop = Loop(self.uncaught)
        self.network = self.loop.network = Network(self.loop, self.dice, self.count)
        self.api = ApiServer()
        self.registry = Registry(self.network, self._tag_written)
        self.functions = {}  # their specs, by name
        self.requests, self.controllers, self.routers = [], [], []
        self.pods = {}  # by name, also those that have gone
        self.numbers = itertools.count(1)
        self.pod_start_seconds = self.dice.choice((0.2, 1, 2))
        self.pod_least_start_seconds = 0.05
        self.states = States(self)
        self.promises = Promises(self)
        self._addresses = {}  # whether each is taken
        self.api.listeners.append(self._stored)
        self.loop.after_step = self.promises.after_step

    def note(self, text):
        if not self.loop.stopped:
            who = CURRENT.get(self.loop.outside).name
            self.trace.append((self.loop.now - BEGINNING, who, text))

    def count(self, what):
        self.counts[what] += not self.loop.stopped

    def fail(self, promise, what):
        if not self.loop.stopped:
            self.breach = Breach(promise, what)
            self.note(f"PROMISE {promise} IS BROKEN: {what}")
            self.loop.stop()

    def uncaught(self, message, error):
        if not isinstance(error, Foreseen):
            self.promises.crashed(message, error)

    def process(self, name, host):
        return self.network.admit(Process(self.loop, name, host))

    def moment(self):
        listeners, self.on_moment = self.on_moment, []
        for listener in listeners:
            listener()

    def start_seconds(self, seat):
        return self.dice.uniform(3, 8) if seat.tenant == SLOW_TENANT else self.dice.uniform(0, 0.2)

    def take_address(self):
        """The lowest that is free, so that stale views meet strangers."""
        for address, taken in self._addresses.items():
            if not taken and self.network.passable_at(address, "") == self.loop.now:
                self.count("addresses reused")
                break
        else:
            address = f"pod-address-{len(self._addresses)}"
        self._addresses[address] = True
        return address

    def free_address(self, address):
        self._addresses[address] = False

    def _tag_written(self, repository, tag):
        self.note(f"registry: {repository[-40:-24]}:{tag}")
        self.moment()

    def _stored(self, plural, old, new):
        metadata = (new or old)["metadata"]
        if plural == "pods":
            self._pod_stored(metadata, old, new)
        elif plural == "leases" and metadata["name"].startswith("hotseat-seat-"):
            holder = new["spec"]["holderIdentity"] if new else "nobody"
            self.note(f"tenure {metadata['name'][13:21]} names {holder}")
            self.moment()
        elif plural == "leases" and not (old and new):
            self.note(f"{metadata['name'][:-9]} {'joins' if new else 'leaves'} the ring")

    def _pod_stored(self, metadata, old, new):
        if old is None:
            self.pods[metadata["name"]] = Pod(self, new)
            self.count("pods")
        pod = self.pods[metadata["name"]]
        self.promises.pod_stored(pod, old, new)
        grace = metadata.get("deletionGracePeriodSeconds") if new else 0
        if old and grace != old["metadata"].get("deletionGracePeriodSeconds"):
            pod.terminate(grace)
        if old and new and old["metadata"]["annotations"] != metadata["annotations"]:
            self.moment()
