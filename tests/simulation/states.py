"""Promises 5 and 6, for stateful seats. A workspace holds the numbers of its requests."""

from collections import defaultdict

from hotseat.model.instances import Start
from hotseat.snapshots import seat_index, snapshot
from hotseat.snapshots.tags import Tags
from simulation.callers import spell
from simulation.workspaces import contents


class States:
    def __init__(self, world):
        self._world = world
        self._acknowledged = defaultdict(set)  # less those whose loss has been told
        self._confirmed = defaultdict(set)
        self._holders = {}

    def acknowledged(self, seat):
        return set(self._acknowledged[seat])

    def answered(self, request):
        if self._holders.get(request.seat) is request.pod:
            self._acknowledged[request.seat].add(request.number)

    def confirmed(self, pod, tag, written):
        self._world.note(f"snapshot {tag} is confirmed, with {list(written)}")
        self._world.count("snapshots confirmed")
        self._confirmed[pod.duty.seat].update(written)

    def said_to_be_saved(self, seat, written):
        """Unless a loss has been told meanwhile."""
        written &= self._acknowledged[seat]
        self._require_stored(seat, written, "hibernate said that it was saved")
        self._confirmed[seat] |= written

    def assigned(self, pod):
        seat, fail, held = pod.claim.seat, self._world.fail, set(pod.workspace)
        before, self._holders[seat] = self._holders.get(seat), pod
        if before and not before.ended.is_set():
            fail(5, f"{pod.name} has {spell(seat)} while {before.name} still runs")
        if strange := [n for n in pod.workspace if self._world.requests[n].seat != seat]:
            fail(1, f"{pod.name} of {spell(seat)} woke with another seat's {strange}")
        if lost := self._confirmed[seat] - held:
            fail(6, f"{pod.name} of {spell(seat)} woke without the confirmed {sorted(lost)}")
        if lost := self._acknowledged[seat] - held:
            if pod.claim.start is not Start.RECOVERED:
                what = f"{pod.name} of {spell(seat)} woke without {sorted(lost)}"
                fail(6, f'{what}, and its start is "{pod.claim.start}"')
            self._world.count("losses told")
            self._acknowledged[seat] -= lost

    def ended(self, pod):
        if pod.claim and pod.claim.epoch and not pod.harm:
            self._require_stored(pod.claim.seat, set(pod.workspace), f"{pod.name} has gone")

    def at_rest(self):
        for seat, written in self._confirmed.items():
            self._require_stored(seat, written, "all is at rest")

    def _require_stored(self, seat, written, when):
        if lost := written - self._stored(seat):
            self._world.fail(6, f"{when}, and the store lacks {sorted(lost)} of {spell(seat)}")

    def _stored(self, seat):
        registry = self._world.registry
        manifests = registry.tags[seat_index.repository_name(seat.function, seat.digest())]
        for tag in Tags(frozenset(manifests)).snapshots[:1]:
            for layer in snapshot.decode(manifests[tag], tag, tag).layers:
                return set(contents(registry.blobs[layer.digest]))
        return set()
