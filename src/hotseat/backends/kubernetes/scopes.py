"""The namespaces that a controller serves, as they come and go."""

import asyncio
import functools
from collections.abc import Callable, Sequence
from typing import Any

from hotseat.backends.kubernetes.client import Client, Refused
from hotseat.backends.kubernetes.informer import Informer, until_synced
from hotseat.backends.kubernetes.objects import (
    LEASES,
    NAMESPACES,
    OUR_TENURES,
    PODS,
    Custom,
    Object,
    address_of,
)
from hotseat.backends.kubernetes.pods import OUR_PODS, Pod
from hotseat.model.errors import HotseatError, InvalidInput
from hotseat.model.groups import Group
from hotseat.model.hibernations import Hibernation
from hotseat.model.resources import KINDS, Resource
from hotseat.reconcile.tasks import Tasks

START_SECONDS = 120
# An upgraded cluster may lack their CRDs, and serves without them.
LATER_KINDS = (Hibernation, Group)

# Start-up goes on without the remaining namespaces once none has answered for this long.
_PATIENCE_SECONDS = 3


def no_crd(kind: type[Resource]) -> str:
    return (
        f"this cluster has no CRD for {kind.__name__}s, as Helm does not upgrade CRDs; "
        'run "kubectl apply --server-side --force-conflicts -f deploy/chart/crds"'
    )


class Scope:
    """One namespace, or all of them."""

    def __init__(
        self, client: Client, namespace: str | None, undefined: Callable[[type[Resource]], None]
    ) -> None:
        self.namespace = namespace
        self.resources: dict[type[Resource], Informer[Custom]] = {
            kind: Informer(
                client,
                address_of(kind).within(namespace),
                Custom,
                if_undefined=functools.partial(undefined, kind) if kind in LATER_KINDS else None,
            )
            for kind in KINDS
        }
        self.tenures = Informer(client, LEASES.within(namespace), Object, labels={**OUR_TENURES})
        self.pods = Informer(client, PODS.within(namespace), Pod, labels=OUR_PODS)
        self.informers: list[Informer[Any]] = [*self.resources.values(), self.tenures, self.pods]
        self.shown = False
        self.settled = asyncio.Event()  # shown, or known to be in trouble
        self.reported = False
        self.tasks: list[asyncio.Task[None]] = []

    @property
    def problem(self) -> HotseatError | None:
        return next((i.problem for i in self.informers if i.problem), None)


class Scopes:
    """A namespace shows all at once, its resources first, and its pods are the first to leave.

    A controller would fill a pool whose pods it cannot see, and stop pods whose pool it cannot.
    One that is refused later on keeps its last known state: a starting API server refuses too.
    """

    def __init__(self, client: Client, names: Sequence[str], selector: str | None) -> None:
        self.on_resource: list[Callable[[type[Resource], Custom | None, Custom | None], None]] = []
        self.on_tenure: list[Callable[[Object | None, Object | None], None]] = []
        self.on_pod: list[Callable[[Pod | None, Pod | None], None]] = []
        self.on_added: list[Callable[[Scope], None]] = []  # which may give it more informers
        self.on_shown: list[Callable[[Scope], None]] = []
        self.on_trouble: list[Callable[[str, str], None]] = []  # a namespace, and what is wrong
        self.on_outdated: list[Callable[[str], None]] = []  # what the cluster lacks, told once
        self._lacking: set[type[Resource]] = set()
        self._client = client
        self._names = names
        self._selector = selector
        self._scopes: dict[str | None, Scope] = {}
        self._tasks = Tasks()

    async def start(self) -> None:
        if self._selector:
            namespaces = Informer(self._client, NAMESPACES, Object, selector=self._selector)
            namespaces.objects.listen(self._namespace_changed)
            self._tasks.start(namespaces.run())
            await until_synced(namespaces, START_SECONDS)
        for name in self._names:
            self._add(name)
        if not self._selector and not self._names:
            self._add(None)
            for informer in self._scopes[None].informers:
                await until_synced(informer, START_SECONDS)
            self._show(self._scopes[None])
        await self._until_settled()

    async def close(self) -> None:
        await self._tasks.close()

    def shown(self) -> list[Scope]:
        return [scope for scope in self._scopes.values() if scope.shown]

    def problems(self) -> dict[str, str]:
        """What is wrong with each namespace that cannot be followed now. `*` stands for all."""
        return {
            scope.namespace or "*": str(scope.problem or "it has not answered yet")
            for scope in self._scopes.values()
            if scope.problem or not scope.shown
        }

    def find(self, namespace: str) -> Scope | None:
        scope = self._scopes.get(None) or self._scopes.get(namespace)
        return scope if scope and scope.shown else None

    def require(self, namespace: str) -> Scope:
        if scope := self.find(namespace):
            return scope
        if problem := self.problems().get(namespace):
            raise HotseatError(f'namespace "{namespace}" cannot be served: {problem}')
        cure = f"label it {self._selector}" if self._selector else "add it to --namespaces"
        raise InvalidInput(f'Hotseat does not serve namespace "{namespace}"; {cure}')

    async def _until_settled(self) -> None:
        waits = {self._tasks.start(_wait(scope.settled)) for scope in self._scopes.values()}
        while waits:
            done, waits = await asyncio.wait(
                waits, timeout=_PATIENCE_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            if not done:
                break
        for scope in self._scopes.values():
            if not scope.settled.is_set():
                self._report(scope, "it is slow to answer, and will be served once it has")

    def _namespace_changed(self, old: Object | None, new: Object | None) -> None:
        if new is not None:
            self._add(new.metadata.name)
        elif old is not None and old.metadata.name not in self._names:
            scope = self._scopes.pop(old.metadata.name)
            scope.settled.set()
            for task in scope.tasks:
                task.cancel()
            for informer in reversed(scope.informers):
                informer.empty()

    def _add(self, namespace: str | None) -> None:
        if namespace in self._scopes:
            return
        scope = self._scopes[namespace] = Scope(self._client, namespace, self._undefined)
        for listener in self.on_added:
            listener(scope)
        for informer in scope.informers:
            informer.on_problem.append(functools.partial(self._problem_changed, scope))
            scope.tasks.append(self._tasks.start(informer.run()))
        scope.tasks.append(self._tasks.start(self._show_when_synced(scope)))

    async def _show_when_synced(self, scope: Scope) -> None:
        for informer in scope.informers:
            await informer.synced.wait()
        self._show(scope)

    def _show(self, scope: Scope) -> None:
        if scope.shown:
            return
        scope.shown = True
        for kind, informer in scope.resources.items():
            for listener in self.on_resource:
                informer.objects.listen(functools.partial(listener, kind))
        for tenure_listener in self.on_tenure:
            scope.tenures.objects.listen(tenure_listener)
        for pod_listener in self.on_pod:
            scope.pods.objects.listen(pod_listener)
        for scope_listener in self.on_shown:
            scope_listener(scope)
        scope.settled.set()

    def _problem_changed(self, scope: Scope) -> None:
        problem = scope.problem
        if problem is None:
            scope.reported = False
        elif isinstance(problem, Refused) and not problem.transient:
            scope.settled.set()
            if not scope.reported:
                scope.reported = True
                self._report(scope, str(problem))

    def _undefined(self, kind: type[Resource]) -> None:
        if kind not in self._lacking:
            self._lacking.add(kind)
            for listener in self.on_outdated:
                listener(no_crd(kind))

    def _report(self, scope: Scope, problem: str) -> None:
        for listener in self.on_trouble:
            listener(scope.namespace or "*", problem)


async def _wait(event: asyncio.Event) -> None:
    await event.wait()
