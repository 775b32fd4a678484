"""The promises of docs/guarantees.md, checked within the step that could break them.

`states.py` has those about stateful seats, and `rest.py` those that hold once all has healed.
"""

import functools
import traceback
from collections import Counter

from hotseat.backends.kubernetes.pods import CLAIM, SINCE
from hotseat.model.instances import Claim, Phase
from hotseat.model.values import Duration, from_json
from simulation.callers import BYSTANDER, STEADY, spell

_WARM_SECONDS = 0.1
# Besides the start of a pod.
_BYSTANDER_SECONDS = 1.5
# The longest queue.timeout and timeout together, and some time to connect.
_ANSWER_SECONDS = 100
_MOST_STEPS_A_SECOND = 8000


class Promises:
    def __init__(self, world):
        self.mood = "harsh"
        self.steady_pod = None
        self._world, self._fail = world, world.fail
        self._claims = {}  # of the pods that the API server has, by name
        self._winners = {}
        self._draining_since = {}
        self._second = self._steps = 0

    def after_step(self, call):
        loop = self._world.loop
        if loop.now >= self._second:
            self._second, self._steps = loop.now + 1, loop.steps
        elif loop.steps > self._steps + _MOST_STEPS_A_SECOND:
            self._fail(9, f"something spins; the last of a second's many steps was {call}")

    def crashed(self, message, error):
        cause = "".join(traceback.format_exception(error)) if error else ""
        self._fail(10, f"{message}\n{cause}".strip())

    # What the API server holds.

    def pod_stored(self, pod, old, new):
        before, marks = ((p["metadata"]["annotations"] if p else {}) for p in (old, new))
        if new is None:
            self._claims.pop(pod.name, None)
        elif before.get(CLAIM) != marks.get(CLAIM):
            self._claimed(pod, old, from_json(marks[CLAIM], Claim))
        elif not before.items() <= marks.items():
            self._fail(1, f"{pod.name} has lost a mark, and so went back")
        for phase in (Phase.SERVING, Phase.DRAINING):
            if SINCE[phase] in marks.keys() - before.keys():
                self._world.note(f"{pod.name} is {phase}")
                if phase is Phase.DRAINING and not pod.harm and not _unready(new):
                    self._draining_since[pod] = self._world.loop.now
        if old and not _terminating(old) and (new is None or _terminating(new)):
            self._released(pod, old)
        if not (old and new):
            self._world.note(f"{pod.name} is {'created' if new else 'gone'}")

    def _claimed(self, pod, old, claim):
        self._world.note(f"{pod.name} is claimed for {spell(claim.seat)} by {claim.by}")
        self._world.count("claims")
        if pod.name in self._claims:
            self._fail(2, f"{pod.name} is claimed a second time")
        if _terminating(old) or SINCE[Phase.DRAINING] in old["metadata"]["annotations"]:
            self._fail(2, f"{pod.name} is claimed after it was given up")
        for name, other in self._claims.items():
            if claim.epoch and other.epoch and other.seat == claim.seat:
                self._fail(5, f"{pod.name} is claimed for {spell(claim.seat)}, which has {name}")
        self._claims[pod.name] = claim

    def _released(self, pod, stored):
        world = self._world
        world.note(f"{pod.name} is released")
        if pod is self.steady_pod:
            self._fail(10, f"{pod.name} was never harmed or idle, and is released")
        since = self._draining_since.get(pod)
        if since is None or pod.harm or _unready(stored) or not pod.claim:
            return
        spec = world.functions[pod.claim.seat.function.name]
        if world.loop.now >= since + Duration(spec.get("drainTimeout", "5m")).seconds - 1:
            return
        for request, connection in pod.app.running.items():
            awaited = request.open and request.router.process.alive and not connection.is_closing()
            if awaited and request.began_at < since and not self._cannot_be_known(pod, spec):
                self._fail(7, f"{pod.name} is released under {request}")

    def _cannot_be_known(self, pod, spec):
        """The documented limit: no gate to ask, and a router that has been given up on."""
        gave_up = any(r.controller.mesh.roster.has_given_up for r in self._living())
        return gave_up and not (pod.gated or "concurrency" in spec)

    def _living(self):
        return [replica for replica in self._world.controllers if replica.controller]

    # What a controller does.

    def observe(self, name, instances, keeper):
        claim = self._one_at_a_time(2, f"{name} claims", instances.claim, lambda i: i.name)

        async def won(instance, wanted):
            claimed = await claim(instance, wanted)
            if self._winners.setdefault(instance.uid, wanted) != wanted:
                self._fail(2, f"two claims on {instance.name} have won")
            return claimed

        instances.claim = won
        busy = Counter()
        for call in (keeper.restore, keeper.save, keeper.conclude):
            seat = (lambda s: spell(s)) if call == keeper.conclude else (lambda i: spell(i.seat))
            what = f"{name} works on the snapshots of"
            setattr(keeper, call.__name__, self._one_at_a_time(6, what, call, seat, busy))

    def _one_at_a_time(self, promise, what, call, subject_of, busy=None):
        busy = Counter() if busy is None else busy

        async def alone(first, *rest):
            subject = subject_of(first)
            if busy[subject]:
                self._fail(promise, f"{what} {subject} twice at once")
            busy[subject] += 1
            try:
                return await call(first, *rest)
            finally:
                busy[subject] -= 1

        return alone

    # What happens in a pod.

    def assigned(self, pod):
        claim = pod.claim
        self._world.note(f"serves {spell(claim.seat)}: {claim.start}, {list(pod.workspace)}")
        if self._claims.get(pod.name, claim) != claim:
            self._fail(2, f"{pod.name} is assigned under a claim that did not win")
        if claim.epoch:
            self._world.states.assigned(pod)

    def request_began(self, pod, request):
        self._world.note(f"{request} runs")
        spec = self._world.functions[request.seat.function.name]
        if not pod.claim or pod.claim.seat != request.seat:
            whose = spell(pod.claim.seat) if pod.claim else "nobody"
            self._fail(1, f"{request} reached {pod.name}, which belongs to {whose}")
        if request.pod:
            self._fail(1, f"{request} ran in {request.pod.name}, and runs again in {pod.name}")
        if spec.get("oneshot") and pod.app.requests > 1:
            self._fail(1, f"{pod.name} is oneshot, and runs a second request")
        if len(pod.app.running) > spec.get("concurrency", float("inf")):
            self._fail(4, f"{pod.name} runs {len(pod.app.running)} requests, past its limit")
        request.pod, request.began_at = pod, self._world.loop.now

    # What a caller sees.

    def request_sent(self, request):
        """Returns a timer, to be cancelled when the request has ended."""
        promise, seconds = 9, _ANSWER_SECONDS
        if request.seat == STEADY and request.router.knows_steady:
            promise, seconds = 3, _WARM_SECONDS
        elif request.seat.function.name == BYSTANDER and self.mood == "slow":
            promise, seconds = 8, self._world.pod_start_seconds + _BYSTANDER_SECONDS
        overdue = functools.partial(self._overdue, promise, request, seconds)
        return self._world.loop.call_later(seconds, overdue)

    def _overdue(self, promise, request, seconds):
        if request.router.troubled_until < request.sent_at:
            self._fail(promise, f"{request} has had no answer for {seconds} s")

    def request_ended(self, request):
        router, function = request.router, request.seat.function.name
        if request.status == 200:
            self._world.states.answered(request)
            router.knows_steady |= request.seat == STEADY
        elif request.seat == STEADY and router.knows_steady:
            if router.troubled_until < request.sent_at:
                self._fail(3, f"{request} was warm, and got {request.status}")
        elif function == BYSTANDER and self.mood != "harsh":
            self._fail(8, f"{request} got {request.status}, though nothing of its own was wrong")
        if self.mood != "harsh" and request.pod and request.status not in (200, None):
            self._fail(7, f"{request} ran and got {request.status}, though nothing was killed")


def _terminating(stored):
    return "deletionTimestamp" in stored["metadata"]


def _unready(stored):
    return any(c["status"] != "True" for c in stored.get("status", {}).get("conditions", ()))
