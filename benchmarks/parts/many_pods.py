"""A controller and a router on a real API server, with 1,000 pods and then ten times as many.

Each namespace has a pool, a function, five warm pods and five claimed ones. No pod runs: stand-ins
mark them Ready, and one server answers for them all.
"""

import contextlib
import json
import secrets
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from benchmarks import proxies, tenfold
from benchmarks.calling import FUNCTION, addressed, get, get_if_ok, try_get
from benchmarks.errors import CannotMeasure
from benchmarks.figures import Figure, Run
from benchmarks.processes import HOST, Child, free_port, running
from benchmarks.tenfold import MAX_MEMORY, Sizes, rss_mib
from benchmarks.up import HOTSEAT, resource
from hotseat.model.keys import Key

_WARM = _CLAIMED = 5
_PODS_PER_NAMESPACE = _WARM + _CLAIMED
_AT_ONCE = 8
# More pools than this at once would wait for the API server past their startTimeout.
_NAMESPACES_AT_ONCE = 25
_PATIENCE_SECONDS = 300
_SYSTEM = "bench-system"


@dataclass(frozen=True)
class _Installation:
    child: Child
    controller: psutil.Process
    router: psutil.Process
    port: int
    api_port: int
    token: str
    start_up_ms: float

    def await_pods(self, warm: int, claimed: int) -> None:
        def there() -> bool:
            answer = get(
                self.api_port, "/api/v1/overview", {"Authorization": f"Bearer {self.token}"}
            )
            overview = json.loads(answer.body)
            return bool(overview["warm"] >= warm and overview["claimed"] >= claimed)

        self.child.until(f"{warm} warm pods", there, 0.5, _PATIENCE_SECONDS)


class _Side(NamedTuple):
    start_up_ms: float
    idle_ms: float
    controller_mib: float
    router_mib: float
    claims: list[tenfold.Start | None]


def measure(run: Run) -> list[Figure]:
    from harness.kubelet import Kubelet
    from harness.lab import LabUnavailable, open_lab
    from harness.stand_in_pods import StandInPods

    sizes, sides = Sizes(20 if run.quick else 1000, "pods"), []
    key = Ed25519PrivateKey.generate().private_bytes(
        Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
    )
    (run.folder / "key.pem").write_bytes(key)
    try:
        with (
            open_lab("api") as lab,
            StandInPods() as pods,
            Kubelet(lab, ip=pods.address_for(Key("all", "all"))),
        ):
            lab.create_namespace(_SYSTEM)
            with _installed(run.folder, lab.kubeconfig) as it:
                empty = rss_mib(it.controller), rss_mib(it.router)
            count = 0
            for size in sizes.both:
                with _installed(run.folder, lab.kubeconfig) as it:
                    _grow(lab, it, range(count, count := size // _PODS_PER_NAMESPACE))
                with _installed(run.folder, lab.kubeconfig) as it:
                    sides.append(_side(run, it, count, empty))
    except LabUnavailable as reason:
        raise CannotMeasure(str(reason)) from None
    return [
        *tenfold.start_figures(sizes, "a claim", [side.claims for side in sides]),
        sizes.figure("controller's start", "ms", (side.start_up_ms for side in sides)),
        sizes.figure("idle CPU each second", "ms", (side.idle_ms for side in sides)),
        sizes.figure("controller's growth", "MiB", (s.controller_mib for s in sides), MAX_MEMORY),
        sizes.figure("router's growth", "MiB", (side.router_mib for side in sides)),
    ]


def _side(run: Run, it: _Installation, namespaces: int, empty: Sequence[float]) -> _Side:
    it.await_pods(namespaces * _WARM, namespaces * _CLAIMED)
    (idle_ms,) = tenfold.idle_cpu_ms(run, [[it.controller, it.router]])
    growth = rss_mib(it.controller) - empty[0], rss_mib(it.router) - empty[1]
    claims = [
        tenfold.start(it.port, _to(n % namespaces, f"new-{namespaces}-{n}"), it.controller)
        for n in range(5 if run.quick else 40)
    ]
    return _Side(it.start_up_ms, idle_ms, *growth, claims)


def _grow(lab: Any, it: _Installation, numbers: range) -> None:
    def declare(number: int) -> None:
        namespace = lab.create_namespace(f"space-{number}")
        function = {"pool": "pool", "code": {"inline": "app = None"}, "idleTimeout": "never"}
        for plural, body in (
            ("pools", resource("Pool", "pool", {"warm": {"min": _WARM}}, namespace)),
            ("functions", resource("Function", FUNCTION, function, namespace)),
        ):
            answer = lab.api("POST", f"/apis/hotseat.dev/v1/namespaces/{namespace}/{plural}", body)
            if answer.status != 201:
                raise CannotMeasure(f"the API server refused one of the {plural}: {answer}")

    def claim(number: int) -> None:
        for tenant in map(proxies.tenant, range(_CLAIMED)):
            get(it.port, "/", _to(number, tenant))

    with ThreadPoolExecutor(_AT_ONCE) as threads:
        for first in range(0, len(numbers), _NAMESPACES_AT_ONCE):
            some = numbers[first:][:_NAMESPACES_AT_ONCE]
            for step in (declare, claim):
                list(threads.map(step, some))
                it.await_pods(some.stop * _WARM, 0)


def _to(namespace: int, tenant: str) -> dict[str, str]:
    return addressed(tenant, f"{FUNCTION}.space-{namespace}")


@contextlib.contextmanager
def _installed(folder: Path, kubeconfig: Path) -> Iterator[_Installation]:
    ports: set[int] = set()
    while len(ports) < 3:
        ports.add(free_port())
    port, api_port, link_port = ports
    env = {name: secrets.token_hex(16) for name in ("HOTSEAT_TOKEN", "HOTSEAT_LINK_KEY")}
    controlling = [
        *(*HOTSEAT, "controller", "--host", HOST, "--advertise", HOST, "--name", "bench"),
        *("--api-port", str(api_port), "--link-port", str(link_port), "--image", "none"),
        *("--system-namespace", _SYSTEM, "--signing-key", "key.pem"),
        *("--kubeconfig", str(kubeconfig)),
    ]
    routing = [*HOTSEAT, "router", "--host", HOST, "--port", str(port)]
    routing += ["--controller", f"{HOST}:{link_port}"]
    began = time.perf_counter()
    with running("controller", controlling, folder, env) as controller:
        controller.until(
            "being ready", lambda: get_if_ok(api_port, "/readyz", {}), 0.02, _PATIENCE_SECONDS
        )
        start_up_ms = (time.perf_counter() - began) * 1000
        with running("router", routing, folder, env) as router:
            router.until("listening", lambda: try_get(port, "/", {}))
            ours = (psutil.Process(child.process.pid) for child in (controller, router))
            yield _Installation(
                controller,
                next(ours),
                next(ours),
                port,
                api_port,
                env["HOTSEAT_TOKEN"],
                start_up_ms,
            )
