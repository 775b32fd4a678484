"""The conditions in a status."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from hotseat.model.declared import Condition


class Verdict(NamedTuple):
    holds: bool
    reason: str
    message: str = ""


def conditions(
    verdicts: dict[str, Verdict], before: Iterable[Condition], now: datetime
) -> tuple[Condition, ...]:
    """A condition keeps its time for as long as it stays true, or false."""
    since = {(old.type, old.status): old.last_transition_time for old in before}
    return tuple(
        Condition(
            type=kind,
            status=str(verdict.holds),
            reason=verdict.reason,
            message=verdict.message,
            last_transition_time=since.get((kind, str(verdict.holds)), now),
        )
        for kind, verdict in verdicts.items()
    )
