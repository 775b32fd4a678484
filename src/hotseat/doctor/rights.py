"""Whether Kubernetes lets a controller do all that it does, by access reviews."""

import asyncio
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hotseat.backends.kubernetes import facts
from hotseat.backends.kubernetes.client import Client
from hotseat.backends.kubernetes.crds import GROUP
from hotseat.backends.kubernetes.objects import NAMESPACES, Address, Object
from hotseat.doctor.rounds import failed, passed, some, warning
from hotseat.model.checks import Check
from hotseat.model.keys import Key
from hotseat.model.resources import KINDS

NAME = "rbac"

_REVIEWS = "/apis/authorization.k8s.io/v1"
_ALL = "get list watch create patch delete"
_AT_ONCE = 16
# Where each has a Role of its own, and so takes some fifty reviews.
_MAX_NAMESPACES = 100
_MAX_LINES = 12


class Right(NamedTuple):
    verb: str
    group: str
    resource: str
    name: str = ""


class Remit(NamedTuple):
    """What a controller is started with. With neither `namespaces` nor `selector` it serves all.
    Without an `account`, the rights are the client's own."""

    system_namespace: str
    namespaces: Sequence[str] = ()
    selector: str | None = None
    kubelet_account: str | None = None
    skipper_deployments: bool = False
    account: Key | None = None


def _rights(verbs: str, group: str, *resources: str, name: str = "") -> list[Right]:
    return [Right(verb, group, resource, name) for resource in resources for verb in verbs.split()]


def in_served_namespaces(remit: Remit) -> Iterator[Right]:
    yield from _rights(_ALL, GROUP, *(kind.plural for kind in KINDS))
    yield from _rights("patch", GROUP, *(f"{kind.plural}/status" for kind in KINDS))
    yield from _rights(_ALL, "coordination.k8s.io", "leases")
    yield from _rights(_ALL, "", "pods")
    yield from _rights("get", "", "pods/log", "secrets", "configmaps")
    yield from _rights("list", "metrics.k8s.io", "pods")
    yield from _rights("list create", "", "events")
    if remit.skipper_deployments:
        yield from _rights("list watch", "apps", "replicasets")
    if remit.selector:
        yield from _rights("list watch", "", "namespaces")


def in_system_namespace(remit: Remit) -> Iterator[Right]:
    yield from _rights(_ALL, "coordination.k8s.io", "leases")
    yield from _rights("get create patch", "", "configmaps", name=facts.NAME)
    yield from _rights("list create", "", "events")
    if remit.kubelet_account:
        yield from _rights("create", "", "serviceaccounts/token", name=remit.kubelet_account)


async def check_rights(client: Client, remit: Remit) -> list[Check]:
    reviewer = _Reviewer(client, remit.account)
    # What holds everywhere need not be asked of each namespace.
    unsure = await reviewer.denied("", in_served_namespaces(remit))
    denied = {"": [right for right in unsure if right.resource == "namespaces"]}
    served = sorted(remit.namespaces)
    if remit.selector and not denied[""]:
        found, _ = await client.list(NAMESPACES, Object, remit.selector)
        served = sorted(namespace.metadata.name for namespace in found)
    elif not remit.namespaces:
        denied[""] = unsure
    asked = dict.fromkeys(served[:_MAX_NAMESPACES], unsure)
    system = remit.system_namespace
    asked[system] = list(dict.fromkeys([*asked.get(system, ()), *in_system_namespace(remit)]))
    for namespace, rights in asked.items():
        denied[namespace] = await reviewer.denied(namespace, rights)
    if lines := _in_words(denied):
        more = [f"and {len(lines) - _MAX_LINES} more"] if len(lines) > _MAX_LINES else []
        return [
            failed(
                NAME,
                "\n".join(["the controllers may not:", *lines[:_MAX_LINES], *more]),
                'run "helm upgrade" with the chart of this release, whose Roles have these verbs',
            )
        ]
    if unsure and len(served) > _MAX_NAMESPACES:
        summary = f"only the first {_MAX_NAMESPACES} of {len(served)} namespaces were reviewed"
        return [warning(NAME, summary, 'name the rest in "doctor --kubeconfig FILE --namespaces"')]
    places = some(served) if served else "all namespaces" if not remit.selector else system
    return [passed(NAME, f"the controllers have their rights in {places}")]


def _in_words(denied: dict[str, list[Right]]) -> list[str]:
    """A line for each resource and set of verbs, with the namespaces that lack them."""
    places: dict[str, list[str]] = {}
    for namespace, rights in denied.items():
        verbs: dict[str, list[str]] = {}
        for verb, group, resource, name in rights:
            what = " ".join(filter(None, (resource, group and f"({group})", name)))
            verbs.setdefault(what, []).append(verb)
        for what, lacking in verbs.items():
            places.setdefault(f"{', '.join(lacking)} {what}", []).append(namespace or "the cluster")
    return [f"{what} in {some(namespaces)}" for what, namespaces in places.items()]


class _Reviewer:
    def __init__(self, client: Client, account: Key | None) -> None:
        self._client = client
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._kind = "SubjectAccessReview" if account else "SelfSubjectAccessReview"
        self._subject: dict[str, object] = {}
        if account:
            accounts = "system:serviceaccounts"
            self._subject = {
                "user": f"system:serviceaccount:{account.namespace}:{account.name}",
                "groups": [accounts, f"{accounts}:{account.namespace}", "system:authenticated"],
            }

    async def denied(self, namespace: str, rights: Iterable[Right]) -> list[Right]:
        rights = list(rights)
        reviews = [asyncio.ensure_future(self._allows(namespace, right)) for right in rights]
        try:
            answers = await asyncio.gather(*reviews)
        finally:
            for review in reviews:
                review.cancel()
        return [right for right, allowed in zip(rights, answers, strict=True) if not allowed]

    async def _allows(self, namespace: str, right: Right) -> bool:
        resource, _, part = right.resource.partition("/")
        attributes = right._asdict() | {"resource": resource, "subresource": part}
        spec = {**self._subject, "resourceAttributes": attributes | {"namespace": namespace}}
        body = {"apiVersion": "authorization.k8s.io/v1", "kind": self._kind, "spec": spec}
        address = Address(_REVIEWS, f"{self._kind.lower()}s")
        async with self._turns:
            answer = await self._client.call("create", address, body)
        return bool(json.loads(answer)["status"]["allowed"])
