"""Events as Kubernetes Events, which `kubectl describe` shows and the cluster expires."""

import asyncio
import contextlib
import functools
import itertools
import json
import logging
import os
from time import monotonic
from typing import Any

import msgspec
from msgspec.structs import replace

from hotseat.backends.kubernetes.client import Client, Refused, Unreachable
from hotseat.backends.kubernetes.objects import EVENTS, MANAGED_BY, Object, selector_for
from hotseat.backends.kubernetes.pods import SEAT_LABEL
from hotseat.backends.kubernetes.rate_limit import Urgency
from hotseat.backends.kubernetes.scopes import Scopes
from hotseat.model.declared import API_VERSION
from hotseat.model.errors import HotseatError
from hotseat.model.functions import Function
from hotseat.model.groups import Group
from hotseat.model.hibernations import Hibernation
from hotseat.model.keys import Key, SeatKey
from hotseat.model.pools import Pool
from hotseat.model.reports import Event
from hotseat.model.resources import Resource
from hotseat.model.values import from_json, now, to_json

MAX_QUEUED = 1000
MAX_LISTED = 5000

_DETAILS = "hotseat.dev/event"
_MAX_MESSAGE_CHARS = 8192
_WRITE_SECONDS = 10
_LIST_SECONDS = 10
_RETRY_SECONDS = (0.25, 1, 4, 10)
_FLUSH_SECONDS = 2
# A reading of more than a few is used again, for so many times as long as it took.
_FEW = 500
_REST_FACTOR = 10
_LEAST_REST_SECONDS = 5
_MOST_REST_SECONDS = 60

log = logging.getLogger(__name__)


class _Kept(Object, frozen=True, kw_only=True):
    message: str = ""


def _labels(seat: SeatKey | None) -> dict[str, str]:
    return {**MANAGED_BY, SEAT_LABEL: seat.digest()} if seat else MANAGED_BY


def _opening(event: Event) -> str:
    """A seat is no resource, so only this tells a reader of its function's events whose one is."""
    return f"tenant {json.dumps(event.tenant, ensure_ascii=False)}: " if event.tenant else ""


def _numbered(kept: _Kept) -> tuple[int, Event] | None:
    try:
        event = from_json(kept.metadata.annotations[_DETAILS], Event)
    except (KeyError, msgspec.DecodeError, RecursionError):
        return None
    message = kept.message.removeprefix(_opening(event))
    return kept.version, replace(event, namespace=kept.key.namespace, message=message)


class Events:
    def __init__(self, client: Client, scopes: Scopes, name: str, system_namespace: str) -> None:
        self._client = client
        self._scopes = scopes
        self._name = name
        self._system_namespace = system_namespace
        self._queue: asyncio.Queue[Event] = asyncio.Queue(MAX_QUEUED)
        self._reading: asyncio.Task[list[tuple[int, Event]]] | None = None
        self._good_until = 0.0
        scopes.on_trouble.append(self._namespace_in_trouble)
        scopes.on_outdated.append(functools.partial(self._warn, "CrdMissing"))

    def record(self, event: Event) -> None:
        if self._queue.full():
            self._queue.get_nowait()
            self._queue.task_done()
        self._queue.put_nowait(event)

    async def run(self) -> None:
        failing = False
        while True:
            event = await self._queue.get()
            try:
                await self._write(event)
                failing = False
            except HotseatError as error:
                if not failing:
                    log.warning("an event was not stored: %s", error)
                failing = True
            self._queue.task_done()

    async def close(self) -> None:
        """Gives `run` a moment for those that wait."""
        if self._reading:
            self._reading.cancel()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._queue.join(), _FLUSH_SECONDS)

    async def _write(self, event: Event) -> None:
        """Each try has the same name, so one whose answer was lost leaves no twin."""
        address, body = EVENTS.within(event.namespace), self._describe(event)
        for pause in (*_RETRY_SECONDS, None):
            try:
                await self._client.call(
                    "create", address, body, urgency=Urgency.EVENT, seconds=_WRITE_SECONDS
                )
                return
            except (Refused, Unreachable) as error:
                if isinstance(error, Refused) and error.code == 409:
                    return
                if pause is None or not error.transient:
                    raise
            await asyncio.sleep(pause)

    async def read(self, seat: SeatKey | None = None) -> list[tuple[int, Event]]:
        """Kubernetes cannot list only the newest, so those who ask for all share one reading."""
        if seat:
            return await self._read(seat)
        if self._reading is None or (self._reading.done() and monotonic() >= self._good_until):
            self._reading = asyncio.create_task(self._read_all())
            # Everyone who asked may have left before it fails.
            self._reading.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._reading)

    async def _read_all(self) -> list[tuple[int, Event]]:
        began = monotonic()
        events = await self._read(None)
        if len(events) > _FEW:
            rest = (monotonic() - began) * _REST_FACTOR
            self._good_until = monotonic() + min(max(rest, _LEAST_REST_SECONDS), _MOST_REST_SECONDS)
        return events

    async def _read(self, seat: SeatKey | None) -> list[tuple[int, Event]]:
        namespaces = {scope.namespace for scope in self._scopes.shown()}
        if None not in namespaces:
            namespaces.add(self._system_namespace)
        if seat:
            namespaces &= {None, seat.function.namespace}
        found = await asyncio.gather(*(self._list(each, seat) for each in namespaces))
        newest = sorted(itertools.chain(*found), key=lambda kept: kept.version, reverse=True)
        return [*itertools.islice(filter(None, map(_numbered, newest)), MAX_LISTED)][::-1]

    async def _list(self, namespace: str | None, seat: SeatKey | None) -> list[_Kept]:
        """One namespace that is slow or forbidden does not hide the events of the others."""
        selector = selector_for({**_labels(seat)})
        try:
            async with asyncio.timeout(_LIST_SECONDS if namespace else None):
                return (await self._client.list(EVENTS.within(namespace), _Kept, selector))[0]
        except (Refused, TimeoutError) as error:
            if namespace is None:
                raise
            log.warning('the events of "%s" are left out: %s', namespace, str(error) or "too slow")
            return []

    def _namespace_in_trouble(self, namespace: str, problem: str) -> None:
        self._warn("NamespaceUnavailable", f'namespace "{namespace}" cannot be followed: {problem}')

    def _warn(self, reason: str, message: str) -> None:
        log.warning("%s", message)
        self.record(
            Event(
                time=now(),
                type="Warning",
                reason=reason,
                message=message,
                namespace=self._system_namespace,
            )
        )

    def _describe(self, event: Event) -> dict[str, Any]:
        subject = self._subject(event)
        time = event.time.isoformat(timespec="seconds")
        message = _opening(event) + event.message
        function = Key(event.namespace, event.function or "")
        if len(message) > _MAX_MESSAGE_CHARS:
            half = _MAX_MESSAGE_CHARS // 2
            message = f"{message[:half]}\n...\n{message[-half:]}"
        return {
            "metadata": {
                "name": f"{subject['name']}.{os.urandom(8).hex()}",
                "labels": _labels(SeatKey(function, event.tenant) if event.tenant else None),
                "annotations": {_DETAILS: to_json(replace(event, message="")).decode()},
            },
            "involvedObject": subject,
            "type": event.type,
            "reason": event.reason,
            "message": message.encode(errors="replace").decode(),
            "source": {"component": "hotseat", "host": self._name},
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        }

    def _subject(self, event: Event) -> dict[str, str]:
        namespace, name = (
            event.namespace,
            event.hibernation or event.group or event.function or event.pool,
        )
        if not name:
            return {
                "apiVersion": "v1",
                "kind": "Namespace",
                "namespace": namespace,
                "name": namespace,
            }
        kind: type[Resource] = Group if event.group else Function if event.function else Pool
        kind = Hibernation if event.hibernation else kind
        scope = self._scopes.find(namespace)
        stored = scope.resources[kind].objects.get(Key(namespace, name)) if scope else None
        return {
            "apiVersion": API_VERSION,
            "kind": kind.__name__,
            "namespace": namespace,
            "name": name,
            "uid": stored.uid if stored else "",
        }
