"""What each policy costs on a whole trace."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from hotseat.decisions.idling import COLD_START_SECONDS
from hotseat.replay.advice import PoolSize, pool_size
from hotseat.replay.policy import Policy
from hotseat.replay.simulation import Outcome, simulate
from hotseat.replay.trace import Progress, Trace


@dataclass
class Cost:
    cold_starts: float = 0
    idle_minutes: float = 0
    claims_ahead: float = 0
    claims_in_vain: float = 0

    def add(self, outcome: Outcome, weight: float) -> None:
        self.cold_starts += outcome.cold_starts * weight
        self.idle_minutes += outcome.idle_seconds / 60 * weight
        self.claims_ahead += outcome.claims_ahead * weight
        self.claims_in_vain += outcome.claims_in_vain * weight


class Result(NamedTuple):
    """Of a sampled trace, an estimate for all its seats."""

    policy: Policy
    total: Cost
    timers: Cost
    others: Cost
    pool: PoolSize


def compare(
    trace: Trace, policies: Sequence[Policy], start_seconds: float, seed: int, progress: Progress
) -> list[Result]:
    return [_replay(trace, policy, start_seconds, seed, progress) for policy in policies]


def cheapest(results: Sequence[Result], cold_start_seconds: float = COLD_START_SECONDS) -> Result:
    """The one with least idle time, where each cold start counts as `cold_start_seconds` of it."""
    return min(
        results, key=lambda r: r.total.idle_minutes * 60 + r.total.cold_starts * cold_start_seconds
    )


def _replay(
    trace: Trace, policy: Policy, start_seconds: float, seed: int, progress: Progress
) -> Result:
    total, timers, others = Cost(), Cost(), Cost()
    claims, releases = array("d"), array("d")
    done, work = 0, sum(len(seat.activity.begins) for seat in trace.seats)
    for seat in trace.seats:
        progress(f"replaying {policy.spelling}", done / work)
        lateness = Random(f"{seed} {seat.activity.begins[0]:.3f}")
        outcome = simulate(seat.activity, policy, start_seconds, trace.seconds, lateness)
        total.add(outcome, 1 / trace.share)
        (timers if seat.timer else others).add(outcome, 1 / trace.share)
        claims += outcome.claims
        releases += outcome.releases
        done += len(seat.activity.begins)
    pool = pool_size(claims, releases, start_seconds, trace.share)
    return Result(policy, total, timers, others, pool)
