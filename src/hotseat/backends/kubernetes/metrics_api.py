"""Readings from `metrics.k8s.io`, which metrics-server or an adapter serves."""

import re
from datetime import datetime
from typing import NamedTuple

import msgspec

from hotseat.backends.kubernetes.client import Client, Refused
from hotseat.backends.kubernetes.objects import Address, Object, selector_for
from hotseat.backends.kubernetes.pod_spec import APP_CONTAINER
from hotseat.backends.kubernetes.pods import OUR_PODS
from hotseat.model.declared import Value
from hotseat.model.errors import HotseatError
from hotseat.model.instances import Usage
from hotseat.model.keys import Key

_POD_METRICS = Address("/apis/metrics.k8s.io/v1beta1", "pods")
_CALL_SECONDS = 10
_QUANTITY = re.compile(r"([0-9]{1,30}(?:\.[0-9]{0,30})?(?:[eE][-+]?[0-9]{1,2})?)([a-zA-Z]{0,2})")
_FACTORS = {prefix: 1000.0**power for power, prefix in enumerate([*"num", "", *"kMGTPE"], -3)} | {
    f"{prefix}i": 1024.0**power for power, prefix in enumerate("KMGTPE", 1)
}
_CURES = {
    403: "give the controller the roles that Hotseat's chart has",
    404: "install metrics-server",
}


class Sample(NamedTuple):
    """`time` is on the clock of the pod's node."""

    time: datetime
    usage: Usage


class _Container(Value, frozen=True):
    name: str
    usage: dict[str, str] | None = None


class _PodMetrics(Object, frozen=True, kw_only=True):
    timestamp: datetime | None = None
    containers: list[_Container] | None = None


class _List(Value, frozen=True):
    items: list[_PodMetrics] | None = None


async def read_namespace(client: Client, namespace: str, whole: bool = False) -> dict[Key, Sample]:
    """Raises HotseatError, with the cure. This API has neither pages nor versions.

    `whole` adds up all containers, of every pod whoever made it.
    """
    try:
        answer = await client.call(
            "list",
            _POD_METRICS.within(namespace),
            query={"labelSelector": "" if whole else selector_for(OUR_PODS)},
            seconds=_CALL_SECONDS,
        )
        pods = msgspec.json.decode(answer, type=_List).items or ()
    except (HotseatError, msgspec.DecodeError) as error:
        cure = _CURES.get(error.code) if isinstance(error, Refused) else None
        cure = cure or 'see "kubectl describe apiservice v1beta1.metrics.k8s.io"'
        raise HotseatError(f"metrics.k8s.io cannot be read ({error}); {cure}") from None
    samples = {}
    for pod in pods:
        counted = (c for c in pod.containers or () if whole or c.name == APP_CONTAINER)
        usages = [container.usage for container in counted if container.usage]
        if usages and pod.timestamp and pod.timestamp.tzinfo:
            usage = Usage(_total(usages, "cpu"), _total(usages, "memory"))
            samples[pod.key] = Sample(pod.timestamp, usage)
    return samples


def _total(usages: list[dict[str, str]], name: str) -> float | None:
    amounts = [_amount(usage, name) for usage in usages]
    return None if None in amounts else sum(filter(None, amounts))


def _amount(usage: dict[str, str], name: str) -> float | None:
    match = _QUANTITY.fullmatch(usage.get(name, ""))
    return float(match[1]) * _FACTORS[match[2]] if match and match[2] in _FACTORS else None
