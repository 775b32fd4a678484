"""What `hotseat doctor` has tried, and what came of it."""

import enum

from hotseat.model.declared import Value


class Outcome(enum.StrEnum):
    """`Unused` is of something that is missing, and that nothing needs."""

    PASSED = "Passed"
    UNUSED = "Unused"
    WARNING = "Warning"
    FAILED = "Failed"


class Check(Value, frozen=True, kw_only=True):
    """One thing that was tried. Programs may rely on `name`, which may come more than once."""

    name: str
    outcome: Outcome
    summary: str
    cure: str = ""
