"""How many instances a seat's load asks for, and how many of those to claim now."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hotseat.model.functions import FunctionSpec
from hotseat.model.instances import Usage

TOLERANCE = 0.1
MIN_CLAIMS_AT_ONCE = 4

_LONGEST_DEFAULT_WINDOW_SECONDS = 90
_MIB = 1024 * 1024


class Load(NamedTuple):
    """A seat over all routers. `usage` has an entry for each instance that serves."""

    running: int
    queued: int
    usage: Sequence[Usage]


class Wish(NamedTuple):
    """`inputs` says, for a person, what `instances` was worked out from."""

    instances: int
    inputs: str


def wish(spec: FunctionSpec, load: Load) -> Wish:
    """The highest that any measure asks for, from 1 to `scale.max`.

    Those who wait count only under a limit. Without one they wait for a claim, and a second
    claim would not serve them sooner.
    """
    wishes = list(_wishes(spec, load))
    highest = max((each.instances for each in wishes), default=1)
    inputs = "; ".join(each.inputs for each in wishes)
    return Wish(min(max(highest, 1), spec.scale.max), inputs)


def window_seconds(spec: FunctionSpec) -> float:
    """How long a wish keeps its instances. A spare one need not outlast an idle seat's."""
    if spec.scale.down_after is not None:
        return spec.scale.down_after.seconds
    return min(spec.idle_timeout.seconds, _LONGEST_DEFAULT_WINDOW_SECONDS)


def claims_due(wanted: int, *, serving: int, on_their_way: int, room: int, proven: bool) -> int:
    """A seat can at most double at a time, and a version that may fail is tried in one instance."""
    at_once = max(MIN_CLAIMS_AT_ONCE, serving) if proven else 1
    return max(0, min(wanted - serving - on_their_way, at_once - on_their_way, room))


def _wishes(spec: FunctionSpec, load: Load) -> Iterator[Wish]:
    scale, count = spec.scale, len(load.usage)
    if limit := spec.limit:
        yield Wish(
            math.ceil((load.running + load.queued) / limit),
            f"{load.running} running and {load.queued} waiting, at concurrency {limit}",
        )
    if target := scale.target_in_flight:
        yield Wish(
            _on_target([load.running / max(count, 1)] * count, target),
            f"{load.running} in flight, at a target of {target} each",
        )
    if scale.target_cpu:
        cores = [usage.cpu_cores for usage in load.usage]
        yield Wish(
            _on_target(cores, scale.target_cpu.amount),
            f"CPU {_spell(cores, 0.001, 'm')}, at a target of {scale.target_cpu} each",
        )
    if scale.target_memory:
        sizes = [usage.memory_bytes for usage in load.usage]
        yield Wish(
            _on_target(sizes, scale.target_memory.amount),
            f"memory {_spell(sizes, _MIB, 'Mi')}, at a target of {scale.target_memory} each",
        )


def _on_target(readings: Sequence[float | None], target: float) -> int:
    """The count that brings the average to the target.

    A missing reading is taken to speak against the change: as 0 going up, as at target going down.
    """
    known = [reading for reading in readings if reading is not None]
    count, full = len(readings), math.fsum(known) / target
    rising = full > len(known)
    if not rising:
        full += count - len(known)
    if abs(full - count) <= TOLERANCE * count or rising != (full > count):
        return count
    return math.ceil(round(full, 9))


def _spell(readings: Sequence[float | None], unit: float, suffix: str) -> str:
    known = [reading for reading in readings if reading is not None]
    if not known:
        return "unknown"
    average = f"{math.fsum(known) / len(known) / unit:.0f}{suffix} on average"
    missing = len(readings) - len(known)
    return f"{average}, and unknown for {missing}" if missing else average
