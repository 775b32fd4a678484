"""The record that an awake stateful seat holds."""

from datetime import datetime

from hotseat.model.declared import Value
from hotseat.model.keys import SeatKey


class Tenure(Value, frozen=True, kw_only=True):
    """Names the one instance that may hold a seat's state, and the epoch of its snapshots.

    It is stored as JSON, so a new field needs a default.
    """

    seat: SeatKey
    epoch: int
    instance: str
    instance_uid: str = ""
    since: datetime
    by: str = ""  # the controller that wrote it
    deleted: bool = False  # The seat is, and all that its instance leaves is to be discarded.
    awake_until: datetime | None = None
    saved_at: datetime | None = None
    saved_bytes: int | None = None
    problem: str = ""  # why it cannot be saved now
    untold: bool = False  # It was recovered, and no caller has been answered so.
    version: str = ""  # The store sets it.
