"""What a user can say about a trace that it does not say itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field

UNIT_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}


@dataclass(frozen=True)
class Dialect:
    """None is "as the file shows". `columns` maps a role to the name of its column."""

    columns: Mapping[str, str] = field(default_factory=dict)
    time_unit: str | None = None
    duration_unit: str | None = None
    date_order: str | None = None
    decimal_mark: str | None = None
    default_duration: float = 0.0
