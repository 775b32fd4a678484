"""The parts of the benchmark. Each is a module with `measure(run)`, listed here."""

from collections.abc import Callable

from benchmarks.figures import Figure, Run
from benchmarks.parts import (
    claims,
    first_command,
    first_response,
    footprint,
    groups,
    idling,
    large_response,
    memory,
    newcomer,
    scraping,
    skipper,
    slots,
    snapshots,
    tokens,
    waking,
    warm_request,
)

PARTS: dict[str, Callable[[Run], list[Figure]]] = {
    "warm-request": warm_request.measure,
    "scraping": scraping.measure,
    "tokens": tokens.measure,
    "skipper": skipper.measure,
    "large-response": large_response.measure,
    "first-response": first_response.measure,
    "footprint": footprint.measure,
    "claims": claims.measure,
    "slots": slots.measure,
    "newcomer": newcomer.measure,
    "waking": waking.measure,
    "idling": idling.measure,
    "snapshots": snapshots.measure,
    "groups": groups.measure,
    "first-command": first_command.measure,
    "memory": memory.measure,
}
