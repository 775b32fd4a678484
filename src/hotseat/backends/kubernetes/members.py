"""Controllers find each other through Leases."""

import asyncio
import contextlib
import hashlib
import logging
import re
from time import monotonic

import msgspec

from hotseat.backends.kubernetes.client import Client, Refused
from hotseat.backends.kubernetes.informer import Informer, until_synced
from hotseat.backends.kubernetes.objects import LEASES, MANAGED_BY, Object
from hotseat.backends.kubernetes.rate_limit import Urgency
from hotseat.backends.kubernetes.scopes import START_SECONDS
from hotseat.model.errors import HotseatError
from hotseat.model.keys import Key
from hotseat.model.members import Member
from hotseat.model.values import from_json, now, to_json
from hotseat.reconcile.cache import Cache
from hotseat.reconcile.tasks import Tasks

RENEW_SECONDS = 2.0
EXPIRY_SECONDS = 10.0

_MEMBER = "hotseat.dev/member"
_LABELS = {**MANAGED_BY, _MEMBER: "controller"}
_CALL_SECONDS = 4

log = logging.getLogger(__name__)


class KubernetesMembers:
    """A member is present while its Lease exists, so all controllers agree on who is.

    Whoever has seen no renewal for long enough deletes the Lease, if it still has the version seen.
    No two clocks are compared, and time counts only while the observer is being answered: after an
    outage of the API server everyone has the whole period to renew.
    """

    def __init__(self, client: Client, namespace: str) -> None:
        self._client = client
        self._namespace = namespace
        self._leases = Informer(
            client,
            LEASES.within(namespace),
            Object,
            labels={**_LABELS},
            last_retry_seconds=RENEW_SECONDS,
        )
        self._cache: Cache[str, Member] = Cache()
        self._silent_seconds: dict[Key, float] = {}
        self._failing = False
        self._me: Member | None = None
        self._writing = asyncio.Lock()  # A renewal under way would undo a leave.
        self._tasks = Tasks()
        self._leases.objects.listen(self._lease_changed)

    async def start(self) -> None:
        self._tasks.start(self._leases.run())
        await until_synced(self._leases, START_SECONDS)
        self._tasks.start(self._keep_time())

    async def close(self) -> None:
        await self._tasks.close()

    def watch(self) -> Cache[str, Member]:
        return self._cache

    def in_touch(self) -> bool:
        return not self._failing

    async def join(self, member: Member) -> None:
        async with self._writing:
            self._me = member
            await self._renew(member)

    async def leave(self) -> None:
        async with self._writing:
            me, self._me = self._me, None
            lease = self._leases.objects.get(self._key(me)) if me else None
            if lease is None:
                return
            try:
                await self._delete(lease, unchanged=False)
            except (HotseatError, TimeoutError) as error:
                log.warning("the Lease is left to expire: %s", str(error) or "no answer came")

    def _key(self, member: Member) -> Key:
        # A host name need not be a valid name for an object.
        readable = re.sub(r"[^a-z0-9]+", "-", member.name.lower()).strip("-")[:54] or "controller"
        digest = hashlib.sha256(member.name.encode()).hexdigest()[:8]
        return Key(self._namespace, f"{readable}-{digest}")

    def _member(self, lease: Object | None) -> Member | None:
        if lease is not None and not lease.terminating:
            with contextlib.suppress(KeyError, msgspec.DecodeError):
                member = from_json(lease.metadata.annotations[_MEMBER], Member)
                return member if self._key(member) == lease.key else None
        return None

    def _lease_changed(self, old: Object | None, new: Object | None) -> None:
        if new is not None:
            self._silent_seconds[new.key] = 0
        elif old is not None:
            del self._silent_seconds[old.key]
        before, member = self._member(old), self._member(new)
        if member is not None and member != before:
            self._cache.put(member.name, member)
        elif member is None and before is not None:
            self._cache.remove(before.name)

    async def _keep_time(self) -> None:
        while True:
            began, versions = monotonic(), dict(self._leases.objects)
            await asyncio.sleep(RENEW_SECONDS)
            try:
                await self._make_contact()
                # Capped, since this process may have been the one that stood still.
                seconds = min(monotonic() - began, 1.5 * RENEW_SECONDS)
                for key, lease in self._leases.objects.items():
                    if versions.get(key) is lease:
                        self._silent_seconds[key] += seconds
                await self._remove_the_silent()
                self._failing = False
            except (HotseatError, TimeoutError) as error:
                self._silent_seconds = dict.fromkeys(self._silent_seconds, 0.0)
                if not self._failing:
                    log.warning("Leases cannot be kept up: %s", str(error) or "no answer came")
                self._failing = True

    async def _make_contact(self) -> None:
        async with self._writing:
            if self._me is not None:
                await self._renew(self._me)
                return
        await self._client.call(
            "list",
            self._leases.address,
            query={"limit": "1"},
            urgency=Urgency.PRESENCE,
            seconds=_CALL_SECONDS,
        )

    async def _renew(self, member: Member) -> None:
        key = self._key(member)
        lease = {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {
                "name": key.name,
                "labels": _LABELS,
                "annotations": {_MEMBER: to_json(member).decode()},
            },
            "spec": {
                "holderIdentity": member.name,
                "leaseDurationSeconds": max(1, round(EXPIRY_SECONDS)),
                "renewTime": now().isoformat(timespec="microseconds"),
            },
        }
        answer = await self._client.call(
            "apply",
            LEASES.at(key),
            lease,
            query={"force": "true"},
            urgency=Urgency.PRESENCE,
            seconds=_CALL_SECONDS,
        )
        self._leases.learn(answer)

    async def _remove_the_silent(self) -> None:
        # The round in which a Lease last changed was not counted.
        limit = EXPIRY_SECONDS - RENEW_SECONDS
        silent = [self._leases.objects[k] for k, s in self._silent_seconds.items() if s >= limit]
        for lease in silent:
            await self._delete(lease, unchanged=True)

    async def _delete(self, lease: Object, *, unchanged: bool) -> None:
        async with asyncio.timeout(_CALL_SECONDS):
            try:
                await self._leases.delete(lease, unchanged=unchanged, urgency=Urgency.PRESENCE)
            except Refused as error:
                if error.code not in (404, 409):
                    raise
                await self._leases.refresh(lease.key, Urgency.PRESENCE)
