"""A replay's results, for people and for programs."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from hotseat.model.values import Duration
from hotseat.replay.comparing import Cost, Result
from hotseat.replay.trace import Trace


class Report(NamedTuple):
    trace: Trace
    results: Sequence[Result]
    best: Result
    seed: int
    start_time: Duration
    price: Duration

    @property
    def seats(self) -> int:
        return round(len(self.trace.seats) / self.trace.share)

    @property
    def calls(self) -> int:
        return round(sum(seat.activity.calls for seat in self.trace.seats) / self.trace.share)

    @property
    def has_timers(self) -> bool:
        return any(seat.timer for seat in self.trace.seats)

    @property
    def notes(self) -> list[str]:
        if self.trace.share == 1:
            return self.trace.notes
        sample = (
            f"the figures are estimates from {len(self.trace.seats):,} of the seats, about "
            f"{self.trace.share:.1%}; raise --max-calls to replay more"
        )
        return [*self.trace.notes, sample]


def as_data(report: Report) -> dict[str, Any]:
    pool = report.best.pool
    return {
        "items": [_item(result, report.has_timers) for result in report.results],
        "recommendation": {
            "idleTimeout": report.best.policy.spelling,
            "warm": {"min": pool.warm_min, "max": pool.warm_max},
            "maxInstances": pool.max_instances,
        },
        "trace": {
            "seats": report.seats,
            "calls": report.calls,
            "minutes": round(report.trace.seconds / 60, 3),
            "shareReplayed": report.trace.share,
        },
        "seed": report.seed,
        "startSeconds": report.start_time.seconds,
        "coldStartPriceMinutes": report.price.seconds / 60,
        "notes": report.notes,
    }


def _item(result: Result, has_timers: bool) -> dict[str, Any]:
    apart = {"timers": _cost(result.timers), "others": _cost(result.others)}
    return {
        "policy": result.policy.spelling,
        **_cost(result.total),
        "peakSeats": result.pool.peak_seats,
        "peakClaims": result.pool.peak_claims,
        **(apart if has_timers else {}),
    }


def _cost(cost: Cost) -> dict[str, float]:
    return {
        "coldStarts": round(cost.cold_starts),
        "idleMinutes": round(cost.idle_minutes, 3),
        "claimsAhead": round(cost.claims_ahead),
        "claimsInVain": round(cost.claims_in_vain),
    }


def summary(report: Report) -> str:
    minutes = report.trace.seconds / 60
    return (
        f"{_counted(report.calls, 'call')} to {_counted(report.seats, 'seat')} in "
        f"{_minutes(minutes)} minutes; an instance starts in {report.start_time}."
    )


def tables(report: Report) -> Iterator[str]:
    timers = round(sum(seat.timer for seat in report.trace.seats) / report.trace.share)
    parts = {"POLICY": [result.total for result in report.results]}
    if 0 < timers < report.seats:
        parts["TIMERS"] = [result.timers for result in report.results]
        parts["NOT TIMERS"] = [result.others for result in report.results]
    rows: list[Sequence[str]] = []
    for title, costs in parts.items():
        rows.append((title, "COLD STARTS", "IDLE MINUTES", "CLAIMS AHEAD", "IN VAIN"))
        rows += (_row(r, cost) for r, cost in zip(report.results, costs, strict=True))
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *figures in rows:
        if name in parts:
            yield ""
        yield "  ".join([name.ljust(first), *map(str.rjust, figures, widths)]).rstrip()


def _row(result: Result, cost: Cost) -> Sequence[str]:
    ahead = (cost.claims_ahead, cost.claims_in_vain)
    return (
        result.policy.spelling,
        f"{cost.cold_starts:,.0f}",
        _minutes(cost.idle_minutes),
        *(f"{count:,.0f}" if result.policy.is_auto else "-" for count in ahead),
    )


def settings(report: Report) -> Iterator[str]:
    """YAML to paste."""
    best, pool = report.best, report.best.pool
    yield f"# Function: the cheapest of these, if a cold start is as bad as {report.price} idle."
    yield "spec:"
    yield f"  idleTimeout: {best.policy.spelling}"
    yield "---"
    yield (
        f"# Pool: at the peak, {_counted(pool.peak_claims, 'claim')} within one start, "
        f"and {_counted(pool.peak_seats, 'seat')} with an instance."
    )
    yield "spec:"
    yield f"  warm: {{min: {pool.warm_min}, max: {pool.warm_max}}}"
    yield f"  maxInstances: {pool.max_instances}"


def _counted(count: int, word: str) -> str:
    return f"{count:,} {word}{'' if count == 1 else 's'}"


def _minutes(minutes: float) -> str:
    return f"{minutes:,.{0 if minutes >= 100 else 1}f}"
