"""Hotseat, nginx and Traefik in front of the very same instances."""

import contextlib
import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template

import psutil

from benchmarks.calling import addressed, get, get_if_ok
from benchmarks.errors import CannotMeasure
from benchmarks.figures import Run
from benchmarks.processes import HOST, Child, cpu_seconds, free_port, pin, running, split_cores
from benchmarks.up import hotseat_up

_CONFIGS = Path(__file__).with_name("configs")
_WARM = 4


class _Config(Template):
    delimiter = "@"  # nginx has taken the dollar sign.


@dataclass(frozen=True)
class Proxy:
    """`worker` moves the bytes. The CPU of `others` is charged to the proxy too."""

    name: str
    port: int
    worker: psutil.Process
    others: tuple[psutil.Process, ...] = ()

    def cpu_seconds(self) -> float:
        return cpu_seconds((self.worker, *self.others))


def tenant(number: int) -> str:
    return f"tenant-{number}"


def in_turn(proxies: Sequence[Proxy], rounds: int) -> Iterator[Proxy]:
    """Each proxy once a round, and another one first in each round."""
    for first in range(rounds):
        for offset in range(len(proxies)):
            yield proxies[(first + offset) % len(proxies)]


def backend_pool(run: Run, folder: Path) -> dict[str, object]:
    """The spec of a pool of nginx processes, which serve `files/` in that folder."""
    nginx = shlex.join(run.peers.nginx())
    (folder / "backend.conf").write_text((_CONFIGS / "backend.conf").read_text())
    (folder / "backend.sh").write_text(
        'sed "s/@port/$PORT/" backend.conf >"backend-$PORT.conf"\n'
        f'exec {nginx} -e stderr -p "$PWD" -c "backend-$PORT.conf"\n'
    )
    return {"runtime": "http", "command": ["sh", "backend.sh"], "warm": {"min": _WARM}}


@contextlib.contextmanager
def hotseat(run: Run, tenants: int) -> Iterator[tuple[Proxy, dict[str, str]]]:
    """Also gives each tenant's instance address."""
    with hotseat_up(run.folder, backend_pool(run, run.folder), {}) as up:
        up.await_warm(_WARM)
        for number in range(tenants):
            get(up.port, "/", addressed(tenant(number)))
        up.await_warm(_WARM)
        instances = up.instances("Serving")
        if len(instances) != tenants:
            raise CannotMeasure(f"{tenants} tenants have {len(instances)} instances")
        for instance in instances:
            pin(psutil.Process(instance["pid"]), split_cores()[1])
        addresses = {instance["tenant"]: instance["address"] for instance in instances}
        yield _checked(Proxy("Hotseat", up.port, up.router, (up.controller,)), addresses), addresses


@contextlib.contextmanager
def nginx(run: Run, addresses: Mapping[str, str], buffer_size: str) -> Iterator[Proxy]:
    port = free_port()
    config = _Config((_CONFIGS / "proxy.conf").read_text()).substitute(
        port=port,
        buffer_size=buffer_size,
        tenants=" ".join(f"{name} {name};" for name in addresses),
        upstreams="\n".join(
            f"upstream {name} {{ server {address}; keepalive 128; "
            "keepalive_requests 1000000000; keepalive_timeout 1h; }"
            for name, address in addresses.items()
        ),
    )
    (run.folder / "proxy.conf").write_text(config)
    command = [*run.peers.nginx(), "-e", "stderr", "-p", str(run.folder), "-c", "proxy.conf"]
    with running("nginx", command, run.folder) as child:
        yield _once_serving(child, port, addresses)


@contextlib.contextmanager
def traefik(run: Run, addresses: Mapping[str, str]) -> Iterator[Proxy]:
    port = free_port()
    # Traefik tries its rules one by one. The tenant that is measured alone comes first.
    routers = {
        name: {
            "rule": f"Header(`X-Hotseat-Tenant`, `{name}`)",
            "service": name,
            "priority": 2 if name == tenant(0) else 1,
        }
        for name in addresses
    }
    services = {
        name: {"loadBalancer": {"servers": [{"url": f"http://{address}"}]}}
        for name, address in addresses.items()
    }
    routes = run.folder / "routes.yaml"
    routes.write_text(json.dumps({"http": {"routers": routers, "services": services}}))
    settings = {
        "global": {"checkNewVersion": False, "sendAnonymousUsage": False},
        "entryPoints": {"web": {"address": f"{HOST}:{port}"}},
        "providers": {"file": {"filename": str(routes), "watch": False}},
        "serversTransport": {"maxIdleConnsPerHost": 128},
        "log": {"level": "ERROR"},
    }
    (run.folder / "traefik.yaml").write_text(json.dumps(settings))
    command = [*run.peers.traefik(), f"--configFile={run.folder / 'traefik.yaml'}"]
    with running("Traefik", command, run.folder, {"GOMAXPROCS": "1"}) as child:
        yield _once_serving(child, port, addresses)


def _once_serving(child: Child, port: int, addresses: Mapping[str, str]) -> Proxy:
    child.until("its first 200", lambda: get_if_ok(port, "/", addressed(tenant(0))))
    return _checked(Proxy(child.name, port, psutil.Process(child.process.pid)), addresses)


def _checked(proxy: Proxy, addresses: Mapping[str, str]) -> Proxy:
    """Pin it, and see that it does the work: the right instance, with forwarding headers."""
    pin(proxy.worker, split_cores()[0])
    for name, address in addresses.items():
        seen = get(proxy.port, "/seen", {"Host": "bench.test", **addressed(name)}).body.decode()
        wanted = f"{address} {name} {HOST} bench.test http"
        if seen != wanted:
            raise CannotMeasure(f'through {proxy.name} the backend saw "{seen}", not "{wanted}"')
    return proxy
