"""The parts of the benchmark. Each is a module with `measure(run)`, listed here."""

from collections.abc import Callable

from benchmarks.figures import Figure, Run
from benchmarks.parts import (
    churn,
    claims,
    first_command,
    first_response,
    footprint,
    groups,
    idling,
    large_response,
    many_pods,
    many_seats,
    many_sleepers,
    many_sockets,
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

ONLY_WHEN_NAMED: dict[str, Callable[[Run], list[Figure]]] = {
    "many-seats": many_seats.measure,
    "many-pods": many_pods.measure,
    "many-sleepers": many_sleepers.measure,
    "many-sockets": many_sockets.measure,
    "churn": churn.measure,
}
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
    **ONLY_WHEN_NAMED,
}
