"""Telling from the last minutes what is wrong with a function or a pool, and why."""

from collections.abc import Mapping

from hotseat.model.functions import Function
from hotseat.model.overview import Finding, Severity
from hotseat.model.pools import Pool
from hotseat.wire.tallies import Tally

WINDOW_SECONDS = 600
# Reuse has collapsed with this many reclaims, if they are this part of the requests. The alert
# in deploy/ has the same figures.
LEAST_RECLAIMS = 5
RECLAIMED_PART = 0.25

_LEAST_CRASHES = 3
_LEAST_WAITS = 5
_WAITING_PART = 0.2
_LATELY = f"in the last {WINDOW_SECONDS // 60} minutes"


def broken_reuse(function: Function, recent: Tally) -> Finding | None:
    """New tenants and oneshot requests never count: only a seat that had an instance, and lost it
    shortly before it needed one again."""
    reclaims = sum(recent.reclaims.values())
    if reclaims < LEAST_RECLAIMS or reclaims < RECLAIMED_PART * recent.requests:
        return None
    cause, cure = _why_not_reused(function, recent.reclaims)
    return _about_function(
        function,
        "ReuseBroken",
        Severity.PROBLEM,
        f'function "{function.key}" has stopped reusing its instances: its tenants needed a new '
        f"one {reclaims:,} times in {recent.requests:,} requests {_LATELY}",
        cause,
        cure,
    )


def _why_not_reused(function: Function, reclaims: Mapping[str, int]) -> tuple[str, str]:
    key, spec = function.key, function.spec
    reason = max(sorted(reclaims), key=lambda reason: reclaims[reason])
    match reason:
        case "Reaped":
            cause = f"were stopped as idle, at idleTimeout: {spec.idle_timeout}"
            cure = "raise idleTimeout above the gaps between a tenant's requests"
            cure += "" if str(spec.idle_timeout) == "auto" else ", or set it to auto"
        case "Evicted":
            cause = f'were taken for other tenants, as pool "{spec.pool}" is full'
            cure = "raise the pool's maxInstances, or lower the idleTimeout of its other functions"
        case "InstanceLost":
            cause = "exited or stopped answering"
            cure = f'see why in "hotseat logs {key}" and "hotseat describe function {key}"'
        case "Replaced":
            cause = "were replaced by another version"
            cure = "find what keeps changing the function, its code or its pool"
        case _:
            cause = "went for a reason outside Hotseat"
            cure = f'find what deletes them; see "hotseat describe function {key}"'
    return f"{reclaims[reason]:,} of its instances {cause}", cure


def crash_loop(function: Function, recent: Tally, failures: int, last: str) -> Finding | None:
    """`failures` are failed starts, and `last` says how the latest did."""
    key, lost = function.key, recent.ends.get("InstanceLost", 0)
    if failures + lost < _LEAST_CRASHES:
        return None
    causes = [f"{failures:,} did not start, the last one with: {last}"] if failures else []
    causes += [f"{lost:,} exited or stopped answering while they served"] if lost else []
    return _about_function(
        function,
        "CrashLoop",
        Severity.PROBLEM,
        f'function "{key}" keeps crashing: {failures + lost:,} instances failed {_LATELY}',
        "; ".join(causes),
        f'read their last output in "hotseat logs {key}" and "hotseat describe function {key}", '
        "and mend the code, or raise the pool's resources.memory if they were killed",
    )


def undersized_pool(pool: Pool, claims: int, waits: int, while_full: int) -> Finding | None:
    """`waits` are the claims that found nothing warm. With `warm.max: 0` all are meant to."""
    spec, full = pool.spec, while_full * 2 > waits
    most = spec.warm.min if spec.warm.max is None else spec.warm.max
    if waits < _LEAST_WAITS or waits < _WAITING_PART * claims or not (full or most):
        return None
    if full:
        cause = f"it had reached maxInstances: {spec.max_instances}"
        cure = "raise maxInstances, or lower the idleTimeout of its functions"
    else:
        cause = f"claims came faster than its {most} warm instances were replaced"
        cure = "raise warm.min, or warm.max so that the pool sizes itself"
    return Finding(
        code="PoolUndersized",
        severity=Severity.PROBLEM if full else Severity.WARNING,
        summary=f'pool "{pool.key}" is too small: {waits:,} claims found nothing warm {_LATELY}',
        cause=cause,
        cure=cure,
        namespace=pool.key.namespace,
        pool=pool.key.name,
    )


def _about_function(
    function: Function, code: str, severity: Severity, summary: str, cause: str, cure: str
) -> Finding:
    return Finding(
        code=code,
        severity=severity,
        summary=summary,
        cause=cause,
        cure=cure,
        namespace=function.key.namespace,
        function=function.key.name,
    )
