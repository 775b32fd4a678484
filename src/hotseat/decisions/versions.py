"""Which version of a function a seat should run.

User code is never started for a made-up tenant, so a version is known to be good only once a real
one has started it. Until then the versions before it are kept to fall back on.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from hotseat.model.functions import Function, FunctionVersion, Program
from hotseat.model.instances import Instance
from hotseat.model.pools import Pool, PoolSpec, PoolVersion
from hotseat.model.seat_terms import SeatTerms
from hotseat.model.values import fingerprint

Versions = tuple[FunctionVersion, ...]

_POOL_POLICY = ("warm", "max_instances", "start_timeout")


def pool_version(pool: Pool) -> PoolVersion:
    """A change of policy alone gives the same revision, and so replaces nothing."""
    defaults = PoolSpec()
    spec = replace(pool.spec, **{name: getattr(defaults, name) for name in _POOL_POLICY})
    return PoolVersion(revision=fingerprint(pool.metadata.uid, spec), spec=spec)


def function_version(function: Function) -> FunctionVersion:
    program = Program(**{name: getattr(function.spec, name) for name in Program.__struct_fields__})
    return FunctionVersion(revision=fingerprint(function.metadata.uid, program), program=program)


def with_newest(versions: Versions, newest: FunctionVersion, failed: Collection[str]) -> Versions:
    """The newest, then the last that may be good, then the last that is known to be."""
    newest = next((v for v in versions if v.revision == newest.revision), newest)
    if newest.started:
        return (newest,)
    older = [v for v in versions if v.revision != newest.revision]
    untried = [v for v in older if not v.started and v.revision not in failed]
    return (newest, *untried[:1], *[v for v in older if v.started][:1])


def with_started(versions: Versions, revision: str) -> Versions:
    for at, version in enumerate(versions):
        if version.revision == revision:
            return (*versions[:at], replace(version, started=True))
    return versions


class Option(NamedTuple):
    """A version that nothing stands in the way of, on the pool revision that it would get.

    It is `doubted` if it has failed and never started. Without `terms`, any will do.
    """

    version: FunctionVersion
    pool_revision: str
    not_before: float
    doubted: bool
    terms: SeatTerms | None = None


def with_terms(options: Sequence[Option], terms: SeatTerms | None) -> list[Option]:
    return [option._replace(terms=terms) for option in options]


def staleness(instance: Instance, options: Sequence[Option]) -> tuple[int, bool]:
    """How far an instance is behind: by its function's version, then by its pool's or its terms."""
    for at, option in enumerate(options):
        if instance.claim and instance.claim.revision == option.version.revision:
            old_terms = option.terms not in (None, instance.claim.terms)
            return at, old_terms or instance.pool_revision != option.pool_revision
    return len(options), False


def improvements(instance: Instance, options: Sequence[Option]) -> Sequence[Option]:
    at, old_pool = staleness(instance, options)
    return options[: at + old_pool]


def can_improve(revision: str, pool_revision: str, options: Sequence[Option]) -> bool:
    """Whether the instances of these revisions have `improvements`, terms aside."""
    return any(
        (best.version.revision, best.pool_revision) != (revision, pool_revision)
        for best in options[:1]
    )


def for_waiting(options: Sequence[Option], now: float) -> Option | None:
    """Someone waits: take the newest version that is likely to start."""
    ready = [option for option in options if option.not_before <= now]
    return next((option for option in ready if not option.doubted), ready[0] if ready else None)


def for_replacing(options: Sequence[Option], now: float) -> Option | None:
    """Nobody waits, so a doubted version may have another try."""
    return next((option for option in options if option.not_before <= now), None)
