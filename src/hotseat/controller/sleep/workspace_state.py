"""What the controller remembers of a stateful seat's workspace."""

import math
from dataclasses import dataclass, field
from time import monotonic

from hotseat.decisions.backoff import Backoff
from hotseat.snapshots.keeping import Saved


@dataclass(slots=True)
class WorkspaceState:
    """Times are monotonic. For a seat without state it stays as it begins."""

    saved: Saved | None = None
    saved_from: float | None = None  # Its snapshot has all that was written before this.
    saves_slowly: bool = False  # Its last save was slow, and went through.
    save_failure: str | None = None
    save_backoff: Backoff = field(default_factory=Backoff)

    concluding_since: float = -math.inf
    stranded: bool = False  # Its last instance left a workspace that is not in the store yet.

    wake_backoff: Backoff = field(default_factory=Backoff)
    losses: int = 0  # instances in a row that went as they were woken
    told: str = ""  # an instance of which a caller has been answered `recovered`

    def note_save_failure(self, problem: str) -> None:
        self.save_failure = problem
        self.delay_next_save()

    def delay_next_save(self) -> None:
        self.save_backoff = self.save_backoff.after_failure(monotonic())

    def forget_save_failure(self) -> None:
        self.save_failure, self.save_backoff = None, Backoff()
