"""Which column of a trace holds what."""

import difflib
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hotseat.model.text import quoted, visible

# A name in a role's first group outranks those in its second.
_NAMES = {
    "time": (
        "time timestamp ts datetime dateandtime start starttime starttimestamp startedat arrival "
        "arrivaltime requesttimestamp eventtime timegenerated timelocal timeiso8601",
        "t at when epoch unixtime unixtimestamp epochtime createdat receivedat started",
    ),
    "date": ("date day startdate", ""),
    "end": ("end endtime endtimestamp endedat finishedat", ""),
    "function": (
        "function functionname functionid func fn hashfunction",
        "app application appname service servicename handler endpoint name",
    ),
    "tenant": (
        "tenant tenantid tenantname",
        "customer customerid user userid account accountid org orgid organization client clientid "
        "session sessionid",
    ),
    "duration": ("duration dur", "latency elapsed elapsedtime responsetime executiontime took"),
    "trigger": ("trigger triggertype", ""),
}
ROLES = tuple(_NAMES)
TIMED = frozenset({"time", "date", "end"})
_RANKED = {
    name: (role, rank)
    for role, groups in _NAMES.items()
    for rank, group in enumerate(groups)
    for name in group.split()
}
UNITS = {
    name: unit
    for unit, names in {
        "ns": "ns nanos nanoseconds",
        "us": "us µs μs usec micros microseconds",
        "ms": "ms msec msecs millis millisecond milliseconds",
        "s": "s sec secs second seconds",
        "m": "m min mins minute minutes",
        "h": "h hr hour hours",
        "d": "d day days",
    }.items()
    for name in names.split()
}
_SUFFIX = re.compile(rf"({'|'.join(_RANKED)})(?:in|epoch|unix)?(?:({'|'.join(UNITS)})|utc)")
_MINUTE = re.compile(r"(?:minute|min|m|x)?[ _]?([0-9]{1,7})(?:\.0+)?(?:[ _]?(?:minute|min))?")

_MAX_LISTED_NAMES = 30


class Column(NamedTuple):
    place: int
    name: str
    unit: str | None


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def minutes_of(header: Sequence[str]) -> list[tuple[int, int]]:
    """The Azure format's columns, each as its minute and its place, in order of time."""
    matches = (_MINUTE.fullmatch(name.strip().lower()) for name in header)
    return sorted((int(match[1]), place) for place, match in enumerate(matches) if match)


def is_header(cells: Sequence[str], chosen: Mapping[str, str]) -> bool:
    roles = {known[0] for name in cells if (known := _known(name))}
    names = set(map(plain, cells))
    roles.update(role for role, name in chosen.items() if plain(name) in names)
    timed = roles & TIMED
    return bool(roles & {"function", "tenant"} and (timed or minutes_of(cells)))


def roles_of(header: Sequence[str], chosen: Mapping[str, str]) -> dict[str, Column]:
    """Raises ValueError if a chosen column is missing, or two could have one role."""
    found: dict[str, list[tuple[int, Column]]] = {role: [] for role in ROLES}
    chosen_roles = {plain(name): role for role, name in chosen.items()}
    for place, name in enumerate(header):
        role, rank, unit = _known(name) or (None, 0, None)
        if plain(name) in chosen_roles:
            role, rank = chosen_roles[plain(name)], -1
        if role is not None:
            found[role].append((rank, Column(place, name.strip(), unit)))
    for role, name in chosen.items():
        if not found[role] or min(found[role])[0] != -1:
            raise ValueError(not_found(role, name, header))
    roles = {}
    for role, candidates in found.items():
        best = [column for rank, column in candidates if rank == min(candidates)[0]]
        if len(best) > 1:
            names = " and ".join(quoted(column.name) for column in best[:2])
            raise ValueError(f"both {names} could be the {role}; choose with --column {role}=NAME")
        if best:
            roles[role] = best[0]
    return roles


def not_found(role: str, name: str, names: Sequence[str]) -> str:
    close = difflib.get_close_matches(name, names, 1, 0.8)
    cure = f"did you mean {quoted(close[0])}?" if close else f"choose one of {listed(names)}"
    return f"--column {role}: no column is named {quoted(name)}; {cure}"


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(visible(name[:60]) for name in names[:_MAX_LISTED_NAMES])
    return shown + ", ..." * (len(names) > _MAX_LISTED_NAMES)


def is_timer(cells: Sequence[str], trigger: Column | None) -> bool:
    return trigger is not None and cells[trigger.place].lstrip().lower().startswith("timer")


def _known(name: str) -> tuple[str, int, str | None] | None:
    """The role that a name stands for, its rank, and the unit that it names."""
    if plain(name) in _RANKED:
        return *_RANKED[plain(name)], None
    match = _SUFFIX.fullmatch(plain(name))
    if match is None:
        return None
    is_plural = match[2] == "s" and re.search("([a-z]s|[A-Z]S)$", name.strip())
    return *_RANKED[match[1]], None if is_plural else UNITS.get(match[2])
