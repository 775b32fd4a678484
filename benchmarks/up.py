"""The real `hotseat up`, with one pool and one function."""

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks.calling import FUNCTION, connect, get, get_if_ok
from benchmarks.errors import CannotMeasure
from benchmarks.processes import HOST, Child, clean_env, free_port, running, uninterrupted

HOTSEAT = (sys.executable, "-m", "hotseat")
_PAGE = 500


@dataclass(frozen=True)
class Up:
    """`spawned_at` is a reading of `time.perf_counter`."""

    child: Child
    folder: Path
    port: int
    api_port: int
    spawned_at: float

    @property
    def controller(self) -> psutil.Process:
        return psutil.Process(self.child.process.pid)

    @property
    def routers(self) -> list[psutil.Process]:
        return [child for child in self.controller.children() if "router" in child.cmdline()]

    @property
    def router(self) -> psutil.Process:
        routers = self.routers
        if len(routers) != 1:
            raise CannotMeasure(f"hotseat up has {len(routers)} router processes, not one")
        return routers[0]

    def instances(self, phase: str) -> list[dict[str, Any]]:
        page = self.read(first := f"instances?limit={_PAGE}")
        items = page["items"]
        while cursor := page.get("cursor"):
            page = self.read(f"{first}&cursor={cursor}")
            items += page["items"]
        return [item for item in items if item["phase"] == phase]

    def read(self, path: str) -> Any:
        return json.loads(get(self.api_port, f"/api/v1/{path}", self._authorization()).body)

    def ask(self, method: str, path: str, tenant: str) -> bytes:
        """Call the admin API about a seat."""
        with connect(self.api_port) as connection:
            target = f"/api/v1/{path}?function={FUNCTION}&tenant={tenant}"
            connection.request(method, target, headers=self._authorization())
            response = connection.getresponse()
            if response.status != 200:
                raise CannotMeasure(f"{target} answered {response.status}: {response.read()!r}")
            return response.read()

    def apply(self, resources: Sequence[Mapping[str, object]]) -> None:
        with connect(self.api_port) as connection:
            body = json.dumps(resources)
            connection.request("POST", "/api/v1/apply", body, self._authorization())
            response = connection.getresponse()
            if response.status != 200:
                raise CannotMeasure(f"apply answered {response.status}: {response.read()!r}")

    def _authorization(self) -> dict[str, str]:
        token = (self.folder / ".hotseat/token").read_text().strip()
        return {"Authorization": f"Bearer {token}"}

    def await_warm(self, count: int) -> None:
        self.child.until("being ready", lambda: get_if_ok(self.api_port, "/readyz", {}))
        self.child.until(f"{count} warm instances", lambda: self.read("overview")["warm"] >= count)


def resource(
    kind: str, name: str, spec: Mapping[str, object], namespace: str = "default"
) -> dict[str, object]:
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "hotseat.dev/v1", "kind": kind, "metadata": metadata, "spec": spec}


@contextlib.contextmanager
def hotseat_up(
    folder: Path,
    pool: Mapping[str, object],
    function: Mapping[str, object],
    workers: int = 1,
    more: Sequence[str] = (),
    pool_name: str = "pool",
) -> Iterator[Up]:
    """Yields as soon as it is spawned. `pool` and `function` are the two resources' specs."""
    function = {"pool": pool_name, "idleTimeout": "never", "scale": {"max": 1}, **function}
    resources = resource("Pool", pool_name, pool), resource("Function", FUNCTION, function)
    (folder / "hotseat.yaml").write_text("\n---\n".join(map(json.dumps, resources)))
    port = api_port = free_port()
    while api_port == port:
        api_port = free_port()
    command = [*HOTSEAT, "up", "--host", HOST, "--port", str(port), "--api-port", str(api_port)]
    command += ["--workers", str(workers), "--shutdown-timeout", "2s", *more]
    child = None
    spawned_at = time.perf_counter()
    try:
        with running("hotseat", command, folder) as child:
            yield Up(child, folder, port, api_port, spawned_at)
    finally:
        # Instances outlive an `up` that did not stop by itself.
        if child and child.process.returncode != 0:
            with uninterrupted():
                subprocess.run([*HOTSEAT, "down"], cwd=folder, env=clean_env(), capture_output=True)
