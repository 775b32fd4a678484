"""Readings from a kubelet's `/metrics/resource`, for clusters without `metrics.k8s.io`."""

import asyncio
import contextlib
import math
import re
from datetime import UTC, datetime
from time import monotonic
from typing import NamedTuple

import aiohttp
import msgspec

from hotseat.backends.kubernetes.client import Client
from hotseat.backends.kubernetes.credentials import Access, Credentials
from hotseat.backends.kubernetes.metrics_api import Sample
from hotseat.backends.kubernetes.objects import PODS, Address
from hotseat.backends.kubernetes.pod_spec import APP_CONTAINER
from hotseat.backends.kubernetes.rate_limit import Urgency
from hotseat.model.declared import Value
from hotseat.model.errors import HotseatError
from hotseat.model.instances import Usage
from hotseat.model.keys import Key

KUBELET_PORT = 10250

_ACCOUNTS = Address("/api/v1", "serviceaccounts")
_CALL_SECONDS = 10
_TOKEN_SECONDS = 600  # the least that Kubernetes grants
_MAX_ANSWER_BYTES = 4 << 20
_CPU, _MEMORY = "cpu_usage_seconds_total", "memory_working_set_bytes"
_SERIES = re.compile(
    rf"^(container|pod)_({_CPU}|{_MEMORY}){{([^}}\n]*)}} (\S+) ([0-9]{{1,14}})$", re.MULTILINE
)
_LABEL = re.compile(r'\b(container|namespace|pod)="([^"]*)"')
_CURES = {
    401: "turn on the kubelet's authentication.webhook",
    403: "bind the account to a ClusterRole that may get nodes/metrics, as Hotseat's chart does",
}


class _Point(NamedTuple):
    value: float
    seconds: float


class _Answered(Value, frozen=True):
    token: str = ""
    host: str = msgspec.field(name="hostIP", default="")


class _Answer(Value, frozen=True):
    status: _Answered = _Answered()


class Kubelets:
    """A node learns the token that it is called with. So it gets that of `account`, which may only
    read metrics, and never the controller's own."""

    def __init__(self, client: Client, access: Access, account: Key, port: int) -> None:
        self._client = client
        self._account = account
        self._port = port
        self._trust = Credentials(Access(access.server, access.authority))
        self._token, self._renew_at = "", -math.inf
        self._renewing = asyncio.Lock()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
        )

    async def close(self) -> None:
        await self._session.close()

    async def host_of(self, pod: Key) -> str:
        """The address of its node, or nothing yet."""
        answer = await self._client.call(
            "get", PODS.at(pod), urgency=Urgency.REPORT, seconds=_CALL_SECONDS
        )
        return msgspec.json.decode(answer, type=_Answer).status.host

    async def scrape(self, host: str) -> str:
        """Raises HotseatError, with the cure."""
        place = f"[{host}]:{self._port}" if ":" in host else f"{host}:{self._port}"
        headers = {"Authorization": f"Bearer {await self._current_token()}", "Accept": "text/plain"}
        tls = (await self._trust.current()).tls
        cure = "let controllers reach that port"
        try:
            async with (
                asyncio.timeout(_CALL_SECONDS),
                self._session.get(
                    f"https://{place}/metrics/resource",
                    headers=headers,
                    ssl=tls,
                    allow_redirects=False,
                ) as response,
            ):
                body = bytearray()
                while len(body) <= _MAX_ANSWER_BYTES and (part := await response.content.readany()):
                    body += part
                if response.status == 200 and len(body) <= _MAX_ANSWER_BYTES:
                    return body.decode(errors="replace")
                if response.status == 401:
                    self._renew_at = -math.inf
                cause = "said too much" if response.ok else f"answered {response.status}"
                cure = _CURES.get(response.status, "see its log")
        except TimeoutError:
            cause = "did not answer in time"
        except aiohttp.ClientConnectorCertificateError:
            cause = "has no certificate from the cluster's authority for that address"
            cure = "set its serverTLSBootstrap, and approve its request"
        except (aiohttp.ClientError, OSError) as error:
            cause = f"cannot be reached ({str(error) or type(error).__name__})"
        raise HotseatError(f"the kubelet at {place} {cause}; {cure}")

    async def _current_token(self) -> str:
        try:
            async with asyncio.timeout(_CALL_SECONDS), self._renewing:
                if monotonic() >= self._renew_at:
                    request = {"spec": {"expirationSeconds": _TOKEN_SECONDS}}
                    address = _ACCOUNTS.at(self._account, "token")
                    answer = await self._client.call("create", address, request)
                    self._token = msgspec.json.decode(answer, type=_Answer).status.token
                    self._renew_at = monotonic() + _TOKEN_SECONDS / 2
        except (HotseatError, TimeoutError) as error:
            raise HotseatError(
                f"there is no token for kubelets ({str(error) or 'no answer came'}); let the "
                f'controller create tokens of the ServiceAccount "{self._account.name}"'
            ) from None
        return self._token


class Node:
    """Turns one kubelet's counters into rates: those of apps or, with `whole`, of pods."""

    def __init__(self, kubelets: Kubelets, host: str, whole: bool = False) -> None:
        self._whole = whole
        self._kubelets = kubelets
        self._host = host
        self._counters: dict[Key, tuple[_Point, float | None]] = {}

    async def read(self) -> dict[Key, Sample]:
        cpu, memory = _parse(await self._kubelets.scrape(self._host), self._whole)
        self._counters = {key: (point, self._cores(key, point)) for key, point in cpu.items()}
        samples = {}
        for key, (point, cores) in self._counters.items():
            # A container that has only just started is reported with zeros.
            held = memory[key].value if key in memory else 0
            time = datetime.fromtimestamp(point.seconds, UTC)
            samples[key] = Sample(time, Usage(cores, held or None))
        return samples

    def _cores(self, key: Key, point: _Point) -> float | None:
        if key not in self._counters:
            return None
        before, cores = self._counters[key]
        # The kubelet repeats a sample until it has taken the next, some 10 s later.
        if point.seconds == before.seconds:
            return cores
        if point.seconds < before.seconds or point.value < before.value:
            return None
        return (point.value - before.value) / (point.seconds - before.seconds)


def _parse(text: str, whole: bool) -> tuple[dict[Key, _Point], dict[Key, _Point]]:
    series: dict[str, dict[Key, _Point]] = {_CPU: {}, _MEMORY: {}}
    for of, name, labelled, value, milliseconds in _SERIES.findall(text):
        labels = dict(_LABEL.findall(labelled))
        with contextlib.suppress(KeyError, ValueError):
            wanted = of == "pod" if whole else labels["container"] == APP_CONTAINER
            if wanted and 0 <= float(value) < math.inf:
                key = Key(labels["namespace"], labels["pod"])
                series[name][key] = _Point(float(value), int(milliseconds) / 1000)
    return series[_CPU], series[_MEMORY]
