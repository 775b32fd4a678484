"""Lists as a terminal shows them."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from hotseat.model.keys import DEFAULT_NAMESPACE
from hotseat.model.text import visible
from hotseat.model.values import now

Item = dict[str, Any]


def age(timestamp: str | None) -> str | None:
    if timestamp is None:
        return None
    seconds = max(0, (now() - datetime.fromisoformat(timestamp)).total_seconds())
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f}{unit}"
    return f"{seconds // 1:.0f}s"


def size(count: int | None) -> str | None:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count and count >> shift:
            return f"{count / (1 << shift):.1f} {unit}"
    return None if count is None else f"{count} B"


def _origin(snapshot: Item) -> str:
    if snapshot["origin"] == "saved":
        return "at rest" if snapshot["final"] else "while awake"
    return str(snapshot["origin"] or "unreadable")


def _status(resource: Item) -> str:
    status = resource["status"]
    if resource["metadata"].get("deletionTimestamp"):
        return "Deleting"
    if status["observedGeneration"] == resource["metadata"]["generation"]:
        for condition in status["conditions"]:
            if condition["type"] == "Ready":
                return "Ready" if condition["status"] == "True" else str(condition["reason"])
    return "Pending"


def _subject(event: Item) -> str:
    if event.get("group"):
        return f"group/{event['group']}"
    if event["function"] is None:
        return f"pool/{event['pool']}"
    return f"seat/{event['function']}/{event['tenant']}"


def _routes(function: Item) -> str:
    routes = [
        (route["host"] or "") + (route.get("path") or route["prefix"])
        for route in function["spec"]["routes"]
    ]
    return ",".join(routes[:2]) + (f",+{len(routes) - 2}" if len(routes) > 2 else "")


_COLUMNS: dict[str, dict[str, Callable[[Item], object]]] = {
    "pools": {
        "NAME": lambda p: p["metadata"]["name"],
        "STATUS": _status,
        "RUNTIME": lambda p: p["spec"]["runtime"],
        "WARM": lambda p: f"{p['status']['warm']}/{p['spec']['warm']['min']}",
        "CLAIMED": lambda p: p["status"]["claimed"],
        "MAX": lambda p: p["spec"]["maxInstances"],
        "AGE": lambda p: age(p["metadata"]["creationTimestamp"]),
    },
    "functions": {
        "NAME": lambda f: f["metadata"]["name"],
        "STATUS": _status,
        "POOL": lambda f: f["spec"]["pool"],
        "SEATS": lambda f: f["status"]["seats"],
        "ROUTES": _routes,
        "AGE": lambda f: age(f["metadata"]["creationTimestamp"]),
    },
    "hibernations": {
        "NAME": lambda h: h["metadata"]["name"],
        "STATUS": _status,
        "FUNCTION": lambda h: h["spec"]["seat"]["function"],
        "TENANT": lambda h: h["spec"]["seat"]["tenant"],
        "DESIRE": lambda h: h["spec"]["desire"],
        "PHASE": lambda h: h["status"]["phase"],
        "SNAPSHOT": lambda h: h["status"]["snapshot"],
        "AGE": lambda h: age(h["metadata"]["creationTimestamp"]),
    },
    "groups": {
        "NAME": lambda g: g["metadata"]["name"],
        "STATUS": _status,
        "PHASE": lambda g: g["status"]["phase"],
        "READY": lambda g: f"{g['status']['ready']}/{len(g['status']['members'])}",
        "AGENT": lambda g: g["spec"]["agent"]["function"],
        "AGE": lambda g: age(g["metadata"]["creationTimestamp"]),
    },
    "members": {
        "NAME": lambda m: m["name"],
        "FUNCTION": lambda m: m["function"],
        "PHASE": lambda m: m["phase"],
        "INSTANCE": lambda m: m["instance"],
        "SNAPSHOT": lambda m: m["snapshot"],
        "FAILURES": lambda m: m["failures"],
        "MESSAGE": lambda m: m["message"],
    },
    "seats": {
        "FUNCTION": lambda s: s["function"],
        "TENANT": lambda s: s["tenant"],
        "PHASE": lambda s: s["phase"],
        "INSTANCES": lambda s: ",".join(s["instances"]),
        "IN-FLIGHT": lambda s: s["inFlight"],
        "QUEUED": lambda s: s["queued"],
        "IDLE": lambda s: age(s["lastRequestAt"]),
        "SNAPSHOT": lambda s: age(s["lastSnapshotAt"]),
        "SIZE": lambda s: size(s["snapshotBytes"]),
    },
    "snapshots": {
        "TAG": lambda s: s["tag"],
        "AGE": lambda s: age(s["savedAt"]),
        "SAVED": _origin,
        "SIZE": lambda s: size(s["workspaceBytes"]),
        "STORED": lambda s: size(s["storedBytes"]),
        "REFERENCE": lambda s: s["reference"],
    },
    "instances": {
        "NAME": lambda i: i["name"],
        "PHASE": lambda i: i["phase"],
        "FUNCTION": lambda i: i["function"],
        "TENANT": lambda i: i["tenant"],
        "ADDRESS": lambda i: i["address"],
        "PID": lambda i: i["pid"],
        "IN-FLIGHT": lambda i: i["inFlight"],
        "AGE": lambda i: age(i["createdAt"]),
    },
    "events": {
        "AGE": lambda e: age(e["time"]),
        "TYPE": lambda e: e["type"],
        "REASON": lambda e: e["reason"],
        "ABOUT": _subject,
        "MESSAGE": lambda e: e["message"].partition("\n")[0],
    },
}


def metadata(item: Item) -> Item:
    """Where an item of any kind has its name and namespace."""
    found: Item = item.get("metadata", item)
    return found


def table(plural: str, items: Sequence[Item]) -> list[str]:
    """A heading, then a line for each item."""
    columns = _COLUMNS[plural]
    if {metadata(item).get("namespace") for item in items} - {None, DEFAULT_NAMESPACE}:
        columns = {"NAMESPACE": lambda item: metadata(item)["namespace"], **columns}
    rows = [list(columns), *([_cell(read(item)) for read in columns.values()] for item in items)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _cell(value: object) -> str:
    return "-" if value is None or value == "" else visible(str(value))
