"""What a controller tells a warden."""

from typing import TypedDict

PLAN_VARIABLE = "HOTSEAT_JAIL"


class Limits(TypedDict):
    """`cgroups` are the folders in which a jail may make its own."""

    cpu_cores: float | None
    memory_bytes: int | None
    cgroups: list[str]


class Plan(TypedDict):
    """In `PLAN_VARIABLE` of a `Launch`. Without `slirp` the jail has no network."""

    bwrap: str
    options: list[str]
    program: list[str]
    memory_snapshots: bool
    slirp: str | None
    limits: Limits
