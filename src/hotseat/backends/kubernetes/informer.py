"""A copy of one collection, kept current by list and watch, and by the answers to our own calls."""

import asyncio
import logging
import math
import random
from collections.abc import Callable
from time import monotonic
from typing import Generic, TypeVar

import msgspec

from hotseat.backends.kubernetes.client import Client, Refused, Unreachable, Verb, refusal
from hotseat.backends.kubernetes.decoding import decode
from hotseat.backends.kubernetes.objects import Address, Object, selector_for
from hotseat.backends.kubernetes.rate_limit import Urgency
from hotseat.model.errors import HotseatError
from hotseat.model.keys import Key
from hotseat.reconcile.cache import Cache

T = TypeVar("T", bound=Object)

_FIRST_RETRY_SECONDS = 0.8
# client-go waits up to 30 s, but that is as long as a request waits for a pod to be seen.
_LAST_RETRY_SECONDS = 8
_WATCH_SECONDS = (300, 600)
_HEALTHY_WATCH_SECONDS = 1

log = logging.getLogger(__name__)


class _Notice(msgspec.Struct):
    type: str
    object: msgspec.Raw


_NOTICE = msgspec.json.Decoder(_Notice)
_OBJECT = msgspec.json.Decoder(Object)


class Informer(Generic[T]):
    """`objects` never moves backwards, and what is known to be gone stays gone.

    A name given out anew shows as a removal and then an addition. `labels` selects objects, as
    does `selector`, which serves only where this process writes none of them. The server sends a
    bookmark each minute, so a watch that is silent for longer is taken to be broken. With
    `if_undefined`, a kind that the server does not have counts as empty, and that is called once.
    """

    def __init__(
        self,
        client: Client,
        address: Address,
        kind: type[T],
        *,
        labels: dict[str, str | None] | None = None,
        selector: str = "",
        silence_seconds: float = 75,
        last_retry_seconds: float = _LAST_RETRY_SECONDS,
        if_undefined: Callable[[], None] | None = None,
    ) -> None:
        self.address = address
        self.objects: Cache[Key, T] = Cache()
        self.synced = asyncio.Event()
        self.problem: HotseatError | None = None
        self.on_problem: list[Callable[[], None]] = []  # when one begins, changes or ends
        self._client = client
        self._kind = kind
        self._decoder = msgspec.json.Decoder(kind)
        self._labels = labels or {}
        self._selector = selector or selector_for(self._labels)
        self._silence_seconds = silence_seconds
        self._last_retry_seconds = last_retry_seconds
        self._if_undefined = if_undefined
        self._undefined = False
        self._position = 0  # Every change up to this version has been applied.
        self._buried: dict[Key, T] = {}  # Gone, though the watch has yet to say so.
        self._told_while_listing: set[Key] | None = None
        self._emptied = False
        self._lag = client.lags.new(address.plural)

    async def run(self) -> None:
        with self._client.lags.showing(self._lag):
            await self._follow()

    async def _follow(self) -> None:
        pause, must_list = _FIRST_RETRY_SECONDS, True
        while True:
            began = monotonic()
            listed = must_list
            try:
                if must_list:
                    await self._list()
                    must_list, began = False, monotonic()
                await self._watch()
                expected = True
            except HotseatError as error:
                expected = isinstance(error, Refused) and error.code == 410
                must_list |= isinstance(error, Refused) and error.code not in (401, 429)
                if isinstance(error, Refused) and error.code == 404 and self._if_undefined:
                    self._note_undefined(self._if_undefined)
                elif not expected:
                    self._note(error)
            except Exception as error:
                log.exception("following %s failed", self.address.path)
                self._note(HotseatError(f"{self.address.plural} cannot be followed: {error}"))
                must_list, expected = True, False
            lasted = monotonic() - began
            if expected and (lasted > _HEALTHY_WATCH_SECONDS or (must_list and not listed)):
                pause = _FIRST_RETRY_SECONDS
                continue
            troubled = self.problem is not None or self._undefined
            if not troubled or lasted > 2 * self._last_retry_seconds:
                pause = _FIRST_RETRY_SECONDS
            await asyncio.sleep(pause * random.uniform(0.75, 1.25))
            pause = min(pause * 2, self._last_retry_seconds)

    def empty(self) -> None:
        """Drop every object for good, once `run` has been cancelled."""
        self._emptied = True
        for key in list(self.objects):
            self.objects.remove(key)

    async def write(
        self, verb: Verb, address: Address, body: object, urgency: Urgency = Urgency.UPKEEP
    ) -> T:
        return self.learn(await self._client.call(verb, address, body, urgency=urgency))

    async def delete(
        self,
        known: T,
        *,
        unchanged: bool = False,
        urgency: Urgency = Urgency.UPKEEP,
        grace_seconds: int | None = None,
    ) -> None:
        """Delete this very object, or only this version of it. Raises Refused: 404, 409."""
        preconditions = {"uid": known.uid}
        if unchanged:
            preconditions["resourceVersion"] = known.metadata.resource_version
        options: dict[str, object] = {
            "preconditions": preconditions,
            "propagationPolicy": "Background",
        }
        if grace_seconds is not None:
            options["gracePeriodSeconds"] = grace_seconds
        answer = await self._client.call(
            "delete", self.address.at(known.key), options, urgency=urgency
        )
        # The answer is a Status, or the object whether or not it lingers.
        left = decode(_OBJECT, answer).metadata
        if left.deletion_timestamp and (left.deletion_grace_period_seconds or left.finalizers):
            self.learn(answer)
        else:
            self.bury(known)

    async def refresh(self, key: Key, urgency: Urgency = Urgency.UPKEEP) -> T | None:
        """Ask the server about one object, without waiting for the watch."""
        await self.fetch(key, urgency)
        return self.objects.get(key)

    async def fetch(self, key: Key, urgency: Urgency) -> T | None:
        """As `refresh`, but gives the server's answer, even one that lacks the labels."""
        known = self.objects.get(key)
        answer = await self._client.find(self.address.at(key), urgency)
        if answer is not None:
            return self.learn(answer)
        if known is not None:
            self.bury(known)
        return None

    def learn(self, answer: bytes) -> T:
        """Take in an object that the server answered a call with."""
        found = decode(self._decoder, answer)
        if found.version <= self._position or self._emptied:
            self._lag.was_ahead()
            return found
        if self._told_while_listing is not None:
            self._told_while_listing.add(found.key)
        labels = found.metadata.labels
        if all(k in labels and v in (None, labels[k]) for k, v in self._labels.items()):
            self._lag.expect(found.version)
            self._offer(found)
        elif (known := self.objects.get(found.key)) and known.version < found.version:
            self.bury(known)
        return found

    def bury(self, gone: T) -> None:
        """Take in that this very object has gone, as the answer to a call showed."""
        known = self.objects.get(gone.key)
        if known is not None and known.uid == gone.uid:
            self._buried[gone.key] = known
            if self._told_while_listing is not None:
                self._told_while_listing.add(gone.key)
            self.objects.remove(gone.key)

    def _offer(self, found: T) -> None:
        buried, known = self._buried.get(found.key), self.objects.get(found.key)
        if buried is not None and (found.uid == buried.uid or found.version < buried.version):
            return
        if known is None or known.version < found.version:
            self._put(found)

    def _put(self, found: T) -> None:
        known = self.objects.get(found.key)
        if known is not None and known.uid != found.uid:
            self.objects.remove(found.key)
        self.objects.put(found.key, found)

    async def _list(self) -> None:
        told = self._told_while_listing = set()
        try:
            items, version = await self._client.list(self.address, self._kind, self._selector)
        finally:
            self._told_while_listing = None
        # The list outranks all that was known before it began, even by version: a server that was
        # restored from a backup counts again from an earlier one.
        listed = {item.key: item for item in items}
        self._position = version
        self._lag.reached(math.inf)
        self._buried = {
            key: gone
            for key, gone in self._buried.items()
            if key in told
            and (gone.version > version or (key in listed and listed[key].uid == gone.uid))
        }
        for key, known in list(self.objects.items()):
            if key not in listed and not (key in told and known.version > version):
                self.objects.remove(key)
        for key, item in listed.items():
            if key in told:
                self._offer(item)
            elif (held := self.objects.get(key)) is None or held.metadata != item.metadata:
                self._put(item)
        self._undefined = False
        self.synced.set()

    async def _watch(self) -> None:
        seconds = random.randint(*_WATCH_SECONDS)
        query = {
            "watch": "true",
            "labelSelector": self._selector,
            "resourceVersion": str(self._position),
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        async with (
            self._client.stream(
                "watch", self.address, query, silence_seconds=self._silence_seconds
            ) as chunks,
            asyncio.timeout(seconds + 30),
        ):
            self._note(None)
            rest = b""
            async for chunk in chunks:
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    self._apply(decode(_NOTICE, line))
                self._lag.reached(self._position)
        if rest:
            raise Unreachable(f"the watch of {self.address.plural} was cut short")

    def _apply(self, notice: _Notice) -> None:
        if notice.type == "ERROR":
            raise refusal(bytes(notice.object))
        if notice.type == "BOOKMARK":
            self._position = decode(_OBJECT, notice.object).version
            return
        found = decode(self._decoder, notice.object)
        self._position = found.version
        if notice.type != "DELETED":
            self._offer(found)
            return
        if (buried := self._buried.get(found.key)) and buried.version <= found.version:
            del self._buried[found.key]
        if (known := self.objects.get(found.key)) and known.version <= found.version:
            self.objects.remove(found.key)

    def _note_undefined(self, tell: Callable[[], None]) -> None:
        self._note(None)
        self.synced.set()
        if not self._undefined:
            self._undefined = True
            tell()

    def _note(self, problem: HotseatError | None) -> None:
        before, self.problem = self.problem, problem
        self._lag.broken = problem is not None
        if str(before) == str(problem):
            return
        if problem is None:
            log.info("following %s again", self.address.path)
        else:
            log.warning("cannot follow %s: %s", self.address.path, problem)
        for listener in self.on_problem:
            listener()


async def until_synced(informer: Informer[T], seconds: float) -> None:
    """Wait for the first list. A refusal that waiting will not cure is raised at once."""
    what = informer.address.plural

    def check() -> None:
        problem = informer.problem
        if isinstance(problem, Refused) and not problem.transient and not limit.expired():
            limit.reschedule(0)

    try:
        async with asyncio.timeout(seconds) as limit:
            informer.on_problem.append(check)
            check()
            await informer.synced.wait()
    except TimeoutError:
        problem = informer.problem or f"no answer came within {seconds:g} s"
        cures = {
            403: "; give the controller the roles that Hotseat's chart has",
            404: "; install the CRDs of Hotseat's chart",
        }
        cure = cures.get(problem.code, "") if isinstance(problem, Refused) else ""
        raise HotseatError(f"{what} cannot be listed: {problem}{cure}") from None
    finally:
        informer.on_problem.remove(check)
