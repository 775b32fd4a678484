"""The Hibernation resource."""

import enum
from typing import Annotated

from hotseat.model.declared import AnyResource, Condition, Name, Value, doc
from hotseat.model.keys import Key, SeatKey


class Desire(enum.StrEnum):
    HIBERNATE = "Hibernate"
    WAKE = "Wake"


class DeletionPolicy(enum.StrEnum):
    RETAIN = "Retain"
    DELETE = "Delete"


class HibernationPhase(enum.StrEnum):
    PENDING = "Pending"
    HIBERNATING = "Hibernating"
    HIBERNATED = "Hibernated"
    WAKING = "Waking"
    AWAKE = "Awake"
    FAILED = "Failed"


class SeatName(Value, frozen=True, kw_only=True):
    function: Annotated[Name, doc("A function in the same namespace.")]
    tenant: Annotated[str, doc("One of its tenants.")]


class HibernationSpec(Value, frozen=True, kw_only=True):
    seat: Annotated[SeatName, doc("Cannot be changed.")]
    desire: Annotated[Desire, doc("While `Hibernate` stands, requests get 503 `held`.")] = (
        Desire.HIBERNATE
    )
    deletion_policy: Annotated[
        DeletionPolicy, doc("With `Delete`, removing this resource removes the seat's snapshots.")
    ] = DeletionPolicy.RETAIN


class HibernationStatus(Value, frozen=True, kw_only=True):
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()
    phase: HibernationPhase = HibernationPhase.PENDING
    snapshot: Annotated[str | None, doc("The tag of the confirmed snapshot.")] = None


class Hibernation(AnyResource, frozen=True, kw_only=True, tag=True):
    """Holds one seat asleep, or wakes it."""

    plural = "hibernations"

    spec: HibernationSpec
    status: HibernationStatus = HibernationStatus()

    @property
    def seat(self) -> SeatKey:
        seat = self.spec.seat
        return SeatKey(Key(self.metadata.namespace, seat.function), seat.tenant)
