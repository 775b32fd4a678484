"""Tenures as Leases, each in its seat's namespace. They have no owner, and never expire."""

import logging
import uuid

import msgspec
from msgspec.structs import replace

from hotseat.backends.kubernetes import patches
from hotseat.backends.kubernetes.client import Refused
from hotseat.backends.kubernetes.informer import Informer
from hotseat.backends.kubernetes.objects import LEASES, OUR_TENURES, Object, ObjectMeta
from hotseat.backends.kubernetes.rate_limit import Urgency
from hotseat.backends.kubernetes.scopes import Scopes
from hotseat.backends.protocols import Conflict
from hotseat.model.errors import HotseatError
from hotseat.model.keys import Key, SeatKey
from hotseat.model.tenures import Tenure
from hotseat.model.values import from_json, to_json
from hotseat.reconcile.cache import Cache

TENURE = "hotseat.dev/tenure"

# A write may be sent twice and lose against itself. This tells that from a rival's equal one.
_WRITE = "hotseat.dev/write"
_LOST_RACE = (404, 409, 422)

log = logging.getLogger(__name__)


class Tenures:
    """A Lease that cannot be read keeps its last readable form in the cache, is a problem of its
    namespace, and fails every call about its seat."""

    def __init__(self, scopes: Scopes) -> None:
        self.cache: Cache[SeatKey, Tenure] = Cache()
        self._scopes = scopes
        self._seats: dict[Key, SeatKey] = {}
        self._unreadable: dict[Key, str] = {}
        scopes.on_tenure.append(self._lease_changed)

    def problems(self) -> dict[str, str]:
        return {key.namespace: problem for key, problem in self._unreadable.items()}

    async def read(self, seat: SeatKey) -> Tenure | None:
        lease = await self._fetch(seat)
        return _tenure_in(lease) if lease else None

    async def put(self, tenure: Tenure) -> Tenure:
        key, mark = lease_of(tenure.seat), uuid.uuid4().hex
        informer = self._informer(tenure.seat)
        annotations = {TENURE: to_json(replace(tenure, version="")).decode(), _WRITE: mark}
        spec = {"holderIdentity": tenure.instance}
        try:
            if tenure.version:
                patch = _patch(_as_read(tenure), annotations, spec)
                lease = await informer.write("patch", LEASES.at(key), patch, Urgency.CALLER)
            else:
                metadata = {"name": key.name, "labels": OUR_TENURES, "annotations": annotations}
                body = {"metadata": metadata, "spec": spec}
                address = LEASES.within(key.namespace)
                lease = await informer.write("create", address, body, Urgency.CALLER)
            return _tenure_in(lease)
        except Refused as error:
            if error.code not in _LOST_RACE:
                raise
            found = await self._fetch(tenure.seat)
            if found is not None and found.metadata.annotations.get(_WRITE) == mark:
                return _tenure_in(found)
            version = _tenure_in(found).version if found else ""
            if version == tenure.version and error.code != 409:
                raise  # It lost against nobody, and would again at once.
            raise _changed(tenure) from None

    async def drop(self, tenure: Tenure) -> None:
        if tenure.version:
            try:
                await self._informer(tenure.seat).delete(_as_read(tenure), unchanged=True)
                return
            except Refused as error:
                if error.code not in (404, 409):
                    raise
        if await self.read(tenure.seat) is not None:
            raise _changed(tenure)

    def _informer(self, seat: SeatKey) -> Informer[Object]:
        return self._scopes.require(seat.function.namespace).tenures

    async def _fetch(self, seat: SeatKey) -> Object | None:
        """Also one that has lost its labels, which the informer's cache would call absent."""
        return await self._informer(seat).fetch(lease_of(seat), Urgency.CALLER)

    def _lease_changed(self, old: Object | None, new: Object | None) -> None:
        if new is None:
            assert old is not None
            self._unreadable.pop(old.key, None)
            if seat := self._seats.pop(old.key, None):
                self.cache.remove(seat)
            return
        try:
            tenure = _tenure_in(new)
        except HotseatError as error:
            self._unreadable[new.key] = str(error)
            log.warning("%s", error)
            return
        self._unreadable.pop(new.key, None)
        self._seats[new.key] = tenure.seat
        self.cache.put(tenure.seat, tenure)


def lease_of(seat: SeatKey) -> Key:
    return Key(seat.function.namespace, f"hotseat-seat-{seat.digest()}")


def _tenure_in(lease: Object) -> Tenure:
    try:
        tenure = from_json(lease.metadata.annotations.get(TENURE, ""), Tenure)
        # Whoever may write Leases in one namespace must have no say over the seats of another.
        if lease_of(tenure.seat) != lease.key:
            raise ValueError("it is another seat's")
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise HotseatError(
            f'the Lease "{lease.key.name}" in namespace "{lease.key.namespace}" holds no tenure '
            f"that can be read ({error}); restore it, or delete it once its seat has no pod"
        ) from None
    # With the uid, as a server that was restored from a backup gives out its versions again.
    return replace(tenure, version=f"{lease.uid}/{lease.metadata.resource_version}")


def _as_read(tenure: Tenure) -> Object:
    namespace, name = lease_of(tenure.seat)
    uid, _, version = tenure.version.partition("/")
    metadata = ObjectMeta(name=name, namespace=namespace, uid=uid, resource_version=version)
    return Object(metadata=metadata)


def _patch(basis: Object, annotations: dict[str, str], spec: object) -> patches.Patch:
    changes = {patches.annotation(name): value for name, value in annotations.items()}
    return [
        {"op": "test", "path": "/metadata/uid", "value": basis.uid},
        *patches.if_unchanged(basis, {**changes, "/spec": spec}),
    ]


def _changed(tenure: Tenure) -> Conflict:
    return Conflict(f'a tenure of "{tenure.seat.function}" has changed since it was read')
