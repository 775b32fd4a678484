"""Resources as custom resources."""

import contextlib
import logging
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from hotseat.backends.kubernetes import patches, stored as forms
from hotseat.backends.kubernetes.client import Client, Refused, Verb
from hotseat.backends.kubernetes.events import Events
from hotseat.backends.kubernetes.facts import Facts
from hotseat.backends.kubernetes.informer import Informer
from hotseat.backends.kubernetes.objects import Custom
from hotseat.backends.kubernetes.rate_limit import Urgency
from hotseat.backends.kubernetes.scopes import LATER_KINDS, Scopes, no_crd
from hotseat.backends.kubernetes.tenures import Tenures
from hotseat.backends.protocols import Conflict, R, Vitals
from hotseat.model import rules
from hotseat.model.declared import API_VERSION, Condition
from hotseat.model.errors import InvalidInput
from hotseat.model.hibernations import Hibernation
from hotseat.model.keys import Key, SeatKey
from hotseat.model.reports import Event
from hotseat.model.resources import FINALIZER, KINDS, Resource
from hotseat.model.tenures import Tenure
from hotseat.model.values import now, to_plain, without_defaults
from hotseat.reconcile.cache import Cache
from hotseat.reconcile.queue import WorkQueue

_MAX_WRITES = 5

log = logging.getLogger(__name__)

Name = tuple[type[Resource], Key]


class KubernetesStore:
    """An invalid resource keeps its last valid spec.

    One that is being deleted counts as gone, unless Hotseat's own finalizer holds it: a pool that
    waits for its pods to be collected must not be filled again.
    """

    def __init__(self, client: Client, scopes: Scopes, events: Events, facts: Facts) -> None:
        self._client = client
        self._scopes = scopes
        self._events = events
        self._facts = facts
        self._tenures = Tenures(scopes)
        self._caches: dict[type[Resource], Cache[Key, Any]] = {kind: Cache() for kind in KINDS}
        self._mistakes: dict[Name, str] = {}
        self._to_mark = WorkQueue("invalid resource", self._mark_invalid)
        scopes.on_resource.append(self._stored_changed)

    async def close(self) -> None:
        await self._to_mark.close()

    def problems(self) -> dict[str, str]:
        """What is wrong with each namespace that cannot be followed now. `*` stands for all."""
        return self._tenures.problems() | self._scopes.problems()

    def vitals(self) -> Vitals:
        return Vitals(self._client.lags.watches(), dict(self._client.requests.items()))

    def watch(self, kind: type[R]) -> Cache[Key, R]:
        return self._caches[kind]

    async def write(self, resources: Sequence[Resource]) -> None:
        """Kubernetes has no transactions: several are rehearsed, so that a refusal comes first."""
        planned = [(resource, self._basis(resource)) for resource in resources]
        if len(planned) > 1:
            for resource, basis in planned:
                await self._write(resource, basis, rehearsal=True)
        for resource, basis in planned:
            await self._write(resource, basis, rehearsal=False)

    async def write_status(self, resource: Resource) -> None:
        name = (type(resource), resource.key)
        stored = self._stored(name)
        if stored is None or stored.metadata.resource_version != resource.metadata.resource_version:
            raise Conflict(f"{resource.title} has changed since it was read")
        await self._write_status(name, stored, forms.status_form(resource.status))

    async def delete(self, resource: Resource) -> None:
        name = (type(resource), resource.key)
        stored = self._stored(name)
        if stored is not None and stored.uid == resource.metadata.uid and not _gone(stored):
            try:
                return await self._informer(name).delete(stored)
            except Refused as error:
                if error.code not in (404, 409):
                    raise
                await self._informer(name).refresh(resource.key)
        raise Conflict(f"{resource.title} is already gone")

    async def set_finalizer(self, resource: Resource, present: bool) -> None:
        informer = self._informer((type(resource), resource.key))
        stored = informer.objects.get(resource.key)
        for _ in range(_MAX_WRITES):
            if stored is None or stored.uid != resource.metadata.uid or _gone(stored):
                if present:
                    raise Conflict(f"{resource.title} has been deleted")
                return
            if present == (FINALIZER in stored.metadata.finalizers):
                return
            wanted = [name for name in stored.metadata.finalizers if name != FINALIZER]
            wanted += [FINALIZER] if present else []
            patch = patches.if_unchanged(stored, {"/metadata/finalizers": wanted})
            try:
                await informer.write("patch", informer.address.at(resource.key), patch)
            except Refused as error:
                if error.code not in (404, 409):
                    raise
                stored = await informer.refresh(resource.key)
                continue
            # The write that removes an object answers with it, under the version that it had.
            if stored.terminating and not wanted:
                informer.bury(stored)
            return
        raise Conflict(f"{resource.title} keeps changing")

    def tenures(self) -> Cache[SeatKey, Tenure]:
        return self._tenures.cache

    async def put_tenure(self, tenure: Tenure) -> Tenure:
        return await self._tenures.put(tenure)

    async def drop_tenure(self, tenure: Tenure) -> None:
        await self._tenures.drop(tenure)

    async def read_tenure(self, seat: SeatKey) -> Tenure | None:
        return await self._tenures.read(seat)

    async def recall(self, name: str) -> str | None:
        return await self._facts.recall(name)

    async def remember(self, name: str, value: str, *, replacing: str | None) -> None:
        await self._facts.remember(name, value, replacing)

    def record(self, event: Event) -> None:
        self._events.record(event)

    async def events(self, seat: SeatKey | None = None) -> list[tuple[int, Event]]:
        return await self._events.read(seat)

    def _informer(self, name: Name) -> Informer[Custom]:
        return self._scopes.require(name[1].namespace).resources[name[0]]

    def _stored(self, name: Name) -> Custom | None:
        scope = self._scopes.find(name[1].namespace)
        return scope.resources[name[0]].objects.get(name[1]) if scope else None

    def _stored_changed(self, kind: type[Resource], old: Custom | None, new: Custom | None) -> None:
        stored = new or old
        assert stored is not None
        key, cache = stored.key, self._caches[kind]
        name = (kind, key)
        if new is None or _gone(new):
            self._mistakes.pop(name, None)
            cache.remove(key)
            return
        resource = cache.get(key)
        if old is None or old.metadata.generation != new.metadata.generation:
            try:
                resource = forms.read_resource(kind, new)
                self._mistakes.pop(name, None)
            except InvalidInput as error:
                self._mistakes[name] = forms.explain(str(error))
                log.warning("%s", self._mistakes[name])
                resource = resource or forms.last_good(kind, new)
        if name in self._mistakes:
            self._to_mark.add(name)
        if resource is not None:
            cache.put(key, forms.brought_up_to_date(resource, new, self._mistakes.get(name)))

    def _basis(self, resource: Resource) -> Custom | None:
        """What a write would replace."""
        name = (type(resource), resource.key)
        stored = self._informer(name).objects.get(resource.key)
        if stored is not None and stored.terminating:
            finalizers = ", ".join(stored.metadata.finalizers)
            raise Conflict(f"{resource.title} is still being deleted; it waits for {finalizers}")
        cached = self._caches[name[0]].get(resource.key)
        version = cached.metadata.resource_version if cached else ""
        if resource.metadata.resource_version != version:
            raise Conflict(f"{resource.title} has changed since it was read")
        if cached is not None:
            rules.check_change(cached, resource)
        if name in self._mistakes and forms.INVALID in resource.metadata.annotations:
            raise InvalidInput(f"{self._mistakes[name]}\napply a corrected manifest first")
        return stored

    async def _write(self, resource: Resource, basis: Custom | None, *, rehearsal: bool) -> None:
        informer = self._informer((type(resource), resource.key))
        query = {"fieldValidation": "Strict"} | ({"dryRun": "All"} if rehearsal else {})
        for _ in range(_MAX_WRITES):
            verb: Verb = "patch" if basis else "create"
            address = informer.address.at(resource.key)
            try:
                answer = await self._client.call(
                    verb,
                    address if basis else address._replace(name=None),
                    self._change(resource, basis) if basis else _whole(resource),
                    query=query,
                )
            except Refused as error:
                # A namespace that is missing is answered with a Status, and so with a reason.
                if error.code == 404 and not error.reason and isinstance(resource, LATER_KINDS):
                    raise InvalidInput(f"{resource.title}: {no_crd(type(resource))}") from None
                if error.code in (400, 413, 422) or (error.code == 404 and basis is None):
                    raise InvalidInput(f"{resource.title}: {error.message}") from None
                if error.code not in (404, 409):
                    raise
                # Writing one resource makes controllers write the status of the next.
                latest = await informer.refresh(resource.key)
                if basis is None or latest is None or _declared(latest) != _declared(basis):
                    break
                basis = latest
            else:
                if not rehearsal:
                    informer.learn(answer)
                return
        raise Conflict(f"{resource.title} has changed since it was read")

    def _change(self, resource: Resource, basis: Custom) -> patches.Patch:
        metadata = forms.merged_metadata(resource.metadata, basis)
        changes: dict[str, object] = {f"/metadata/{k}": v for k, v in metadata.items()}
        # Another spelling of the same spec would raise the generation.
        with contextlib.suppress(InvalidInput):
            if forms.read_resource(type(resource), basis).spec == resource.spec:
                return patches.if_unchanged(basis, changes)
        spec = without_defaults(resource.spec)
        # To the rule that keeps a seat fixed, the tenants 42 and "42" differ.
        if isinstance(resource, Hibernation) and resource.key in self._caches[Hibernation]:
            spec["seat"] = basis.spec["seat"]
        return patches.if_unchanged(basis, changes | {"/spec": spec})

    async def _write_status(self, name: Name, stored: Custom, status: dict[str, Any]) -> None:
        if name in self._mistakes:
            others = [c for c in status.get("conditions", ()) if c.get("type") != "Ready"]
            status = status | {
                "observedGeneration": stored.metadata.generation,
                "conditions": [_invalid(stored, self._mistakes[name]), *others],
            }
            if status == stored.status:
                return
        informer = self._informer(name)
        address = informer.address.at(stored.key, "status")
        try:
            await informer.write(
                "patch", address, patches.if_unchanged(stored, {"/status": status}), Urgency.REPORT
            )
        except Refused as error:
            if error.code not in (404, 409):
                raise
            latest = await informer.refresh(stored.key, Urgency.REPORT)
            if latest is not None and latest.version == stored.version:
                raise  # It lost against nobody, and would again at once.
            raise Conflict(
                f'{name[0].__name__} "{name[1]}" has changed since it was read'
            ) from None

    async def _mark_invalid(self, name: Name) -> None:
        stored = self._stored(name)
        if stored is not None and name in self._mistakes:
            # Whatever it lost against brings the name back here.
            with contextlib.suppress(Conflict):
                await self._write_status(name, stored, stored.status)


def _gone(stored: Custom) -> bool:
    return stored.terminating and FINALIZER not in stored.metadata.finalizers


def _invalid(stored: Custom, mistakes: str) -> object:
    """One that is there already stays, lest two releases take turns at wording it."""
    if stored.status.get("observedGeneration") == stored.metadata.generation:
        for condition in stored.status.get("conditions", ()):
            if (condition.get("type"), condition.get("reason")) == ("Ready", "Invalid"):
                return condition
    ready = Condition(
        type="Ready", status="False", reason="Invalid", message=mistakes, last_transition_time=now()
    )
    return to_plain(ready)


def _whole(resource: Resource) -> dict[str, Any]:
    namespace, name = resource.key
    metadata = forms.merged_metadata(resource.metadata, None)
    return {
        "apiVersion": API_VERSION,
        "kind": type(resource).__name__,
        "metadata": {"name": name, "namespace": namespace, **metadata},
        "spec": without_defaults(resource.spec),
    }


def _declared(stored: Custom) -> object:
    return replace(stored.metadata, resource_version="")
