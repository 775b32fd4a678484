"""Waiting for a change to take effect.

Each call may reach another controller, which may not yet have seen what one of them has written.
"""

import time
from collections.abc import Iterable
from typing import NamedTuple

from hotseat.client.admin import Admin
from hotseat.model.errors import HotseatError, NotFound
from hotseat.model.functions import Function
from hotseat.model.groups import Group, GroupPhase
from hotseat.model.hibernations import Hibernation, HibernationPhase
from hotseat.model.instances import Phase
from hotseat.model.keys import Key
from hotseat.model.reports import Applied
from hotseat.model.resources import KINDS, Resource, ready_condition

# For every controller to see what one of them has just written.
SPREAD_SECONDS = 10
POLL_SECONDS = 0.05

_PASSING_REASONS = ("Starting", "Updating")
_LASTING_REASONS = ("Conflict", "Invalid", "FunctionNotFound")
_BY_NAME = {kind.__name__: kind for kind in KINDS}


class Written(NamedTuple):
    """What a change left. An older server tells neither `uid` nor `generation`."""

    kind: type[Resource]
    key: Key
    uid: str = ""
    generation: int = 0


def written(change: Applied | Resource) -> Written:
    if isinstance(change, Applied):
        key = Key(change.namespace, change.name)
        return Written(_BY_NAME[change.kind], key, change.uid, change.generation)
    return Written(type(change), change.key, change.metadata.uid, change.metadata.generation)


def wait_until_ready(admin: Admin, wanted: Iterable[Written], seconds: float) -> list[Resource]:
    """Raises HotseatError once one is stuck, or the time is up."""
    began = time.monotonic()
    return [_when_ready(admin, each, began, seconds) for each in wanted]


def _when_ready(admin: Admin, wanted: Written, began: float, seconds: float) -> Resource:
    while True:
        waited = time.monotonic() - began
        resource = _fetch(admin, wanted, patient=waited < SPREAD_SECONDS)
        ready = ready_condition(resource) if resource else None
        if resource and ready and ready.status == "True":
            return resource
        title = f'{wanted.kind.__name__} "{wanted.key}"'
        why = f"{ready.reason}: {ready.message}".removesuffix(": ") if ready else "not seen yet"
        if resource and ready and _is_stuck(resource, ready.reason):
            raise HotseatError(f"{title} is not ready: {why}")
        if waited > seconds:
            raise HotseatError(f"{title} is not ready after {seconds:g} s: {why}")
        time.sleep(POLL_SECONDS)


def _fetch(admin: Admin, wanted: Written, *, patient: bool) -> Resource | None:
    """None from a controller that is behind. In the end, believe that another has deleted it."""
    try:
        resource = admin.get(wanted.kind, wanted.key)
    except NotFound:
        if patient:
            return None
        raise
    if wanted.uid not in ("", resource.metadata.uid):
        return None if patient else resource
    return resource if resource.metadata.generation >= wanted.generation else None


def _is_stuck(resource: Resource, reason: str) -> bool:
    if isinstance(resource, Hibernation):
        return resource.status.phase == HibernationPhase.FAILED or reason in _LASTING_REASONS
    if isinstance(resource, Group):
        return resource.status.phase in (GroupPhase.FAILED, GroupPhase.RUNNING)
    return reason not in _PASSING_REASONS


def wait_until_moved(admin: Admin, key: Key, old: set[str], seconds: float) -> None:
    """For the functions of a restarted pool. `old` is what was `serving` before the restart."""
    functions = admin.items("functions", {"namespace": key.namespace})
    users = [
        Written(Function, Key(key.namespace, function["metadata"]["name"]))
        for function in functions
        if function["spec"]["pool"] == key.name
    ]
    # A function's status follows its pool's by a moment, and says Ready until then.
    deadline = time.monotonic() + SPREAD_SECONDS
    while True:
        moved = not (old and old & serving(admin, key))
        wait_until_ready(admin, users, seconds)
        if moved or time.monotonic() > deadline:
            return
        time.sleep(POLL_SECONDS)


def serving(admin: Admin, pool: Key) -> set[str]:
    instances = admin.items("instances", {"namespace": pool.namespace})
    return {i["name"] for i in instances if (i["pool"], i["phase"]) == (pool.name, Phase.SERVING)}


def wait_until_gone(admin: Admin, deleted: Resource, seconds: float) -> None:
    """For what `Admin.delete` answered. Raises HotseatError once the time is up."""
    deadline, left = time.monotonic() + seconds, deleted
    while deleted.metadata.deletion_timestamp and left.metadata.uid == deleted.metadata.uid:
        if time.monotonic() > deadline:
            finalizers = ", ".join(left.metadata.finalizers)
            raise HotseatError(
                f"{left.title} is still being deleted after {seconds:g} s; it waits for "
                f'{finalizers}, and "hotseat describe" says why'
            )
        time.sleep(POLL_SECONDS)
        try:
            left = admin.get(type(deleted), deleted.key)
        except NotFound:
            return
