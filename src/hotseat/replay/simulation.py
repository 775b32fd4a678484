"""One seat under one policy, in virtual time."""

from array import array
from random import Random

from hotseat.decisions.idling import LATE_SECONDS, Gaps, Span
from hotseat.replay.activity import Activity
from hotseat.replay.policy import Policy


class Outcome:
    """What a policy cost. The seat had an instance from each of `claims` to that of `releases`."""

    def __init__(self) -> None:
        self.cold_starts = 0
        self.idle_seconds = 0.0
        self.claims_ahead = 0
        self.claims_in_vain = 0
        self.claims = array("d")
        self.releases = array("d")


def simulate(
    activity: Activity, policy: Policy, start_seconds: float, until: float, random: Random
) -> Outcome:
    """Nothing is charged after `until`, the trace's end. `random` says how late reports are."""
    seat = _Seat(policy, start_seconds)
    seat.outcome.idle_seconds = activity.unseen_idle_seconds
    idle_since = None
    for begin, end, longest_call in activity:
        if idle_since is None:
            seat.claim(begin)
            seat.outcome.cold_starts += 1
            idle_since = begin
        elif begin > idle_since:
            seat.meet(idle_since, begin, random.random() * LATE_SECONDS)
        idle_since = max(idle_since, end, seat.ready_at + longest_call)
    if idle_since is not None and seat.idle(idle_since, max(idle_since, until)):
        seat.outcome.releases.append(max(idle_since, until))
    return seat.outcome


class _Seat:
    def __init__(self, policy: Policy, start_seconds: float) -> None:
        self.outcome = Outcome()
        self.ready_at = 0.0
        self._timeout = policy.timeout.seconds
        self._gaps = Gaps() if policy.is_auto else None
        self._start_seconds = start_seconds

    def claim(self, now: float) -> None:
        self.outcome.claims.append(now)
        self.ready_at = now + self._start_seconds

    def meet(self, idle_since: float, arrival: float, late_seconds: float) -> None:
        """A call ends an idle spell."""
        held = self.idle(idle_since, arrival)
        if not held:
            self.claim(arrival)
        if not held or arrival < self.ready_at:
            self.outcome.cold_starts += 1
        if self._gaps is not None:
            # A call that waits is reported at once.
            self._gaps.add(idle_since, arrival + (late_seconds if held else 0))

    def idle(self, since: float, until: float) -> bool:
        """Follow the plan for an idle spell. Whether an instance is held at its end."""
        outcome = self.outcome
        if self._gaps is None:
            spans: tuple[Span, ...] = (Span(since, since + self._timeout),)
        elif self._gaps.surely_keeps(until - since):
            spans = (Span(since, until),)
        else:
            spans = self._gaps.plan(since, self._start_seconds)
        for ahead, (begin, end) in enumerate(spans):
            if begin > until:
                break
            if ahead:
                self.claim(begin)
                outcome.claims_ahead += 1
            if until <= end:
                outcome.idle_seconds += until - begin
                return True
            outcome.idle_seconds += end - begin
            outcome.claims_in_vain += ahead > 0
            outcome.releases.append(end)
        return False
