"""`hotseat.Client`"""

import json as jsons
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, cast
from urllib.parse import quote

from hotseat.backends.local.state_folder import StateFolder
from hotseat.client import seats, sleeping
from hotseat.client.applying import Applier, with_source
from hotseat.client.calling import call_of
from hotseat.client.errors import BadTenant, refusal
from hotseat.client.finding import given_token
from hotseat.client.results import Response
from hotseat.client.sandbox import Sandbox
from hotseat.client.site import Site
from hotseat.client.trust import Trust
from hotseat.client.waiting import wait_until_gone, wait_until_ready, written
from hotseat.model import manifest
from hotseat.model.errors import InvalidInput
from hotseat.model.functions import Function
from hotseat.model.keys import (
    DEFAULT_NAMESPACE,
    DEFAULT_TENANT,
    Key,
    SeatKey,
    parse_key,
    parse_tenant,
)
from hotseat.model.problems import ERROR_HEADER
from hotseat.model.reports import Applied, SeatReport, SnapshotReport
from hotseat.model.resources import BY_PLURAL, Resource
from hotseat.model.text import quoted

# For how long a function's routes and `auth` are taken as known.
_FUNCTION_SECONDS = 5
_MAX_FUNCTIONS = 1000

Manifest = str | os.PathLike[str] | Mapping[str, Any]
Items = list[dict[str, Any]]
Outcomes = list[Applied]
Snapshots = list[SnapshotReport]


class Client:
    """Finds the server as the commands do. It may be shared between threads.

    `timeout` is the longest silence of the router that a call puts up with. `ca` is a file
    with the authorities that sign the servers' certificates, in place of the system's.
    """

    def __init__(
        self,
        api: str | None = None,
        token: str | None = None,
        *,
        router: str | None = None,
        state_dir: str | os.PathLike[str] | None = None,
        namespace: str | None = None,
        timeout: float = 3600,
        ca: str | os.PathLike[str] | None = None,
    ) -> None:
        env = os.environ
        if state_dir is None:  # A folder that is named outranks the environment.
            api, router = api or env.get("HOTSEAT_API"), router or env.get("HOTSEAT_ROUTER")
        folder = StateFolder(Path(state_dir or env.get("HOTSEAT_STATE_DIR") or ".hotseat"))
        trust = Trust(ca or env.get("HOTSEAT_CA") or None, folder)
        self._site = Site(api, token or given_token(), router, folder, timeout, trust)
        self.namespace = namespace or env.get("HOTSEAT_NAMESPACE") or DEFAULT_NAMESPACE
        self._functions: dict[Key, tuple[Function, float]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._site.close()

    def sandbox(
        self, tenant: str, function: str = "sandbox", *, token: str | None = None
    ) -> Sandbox:
        """Sends nothing yet. With a seat's `token`, its calls need only the router."""
        return Sandbox(self._site, self._seat_key(function, tenant), token)

    def apply(self, *manifests: Manifest, wait: bool = True, timeout: float = 300) -> Outcomes:
        """Each is a file, a folder, a resource as a dict, or YAML of more than one line."""
        declared = [with_source(d, None) for each in manifests for d in self._read(each)]
        admin = self._site.admin
        applied = Applier([self._site.folder.root]).apply(admin, declared)
        if wait:
            wait_until_ready(admin, map(written, applied), timeout)
        self._functions.clear()
        return applied

    def get(self, kind: str, name: str) -> dict[str, Any]:
        """A resource with its status, as `hotseat get -o json` prints it."""
        namespace, name = self._key(name)
        return dict(self._site.admin.json("GET", f"{_kind(kind).plural}/{namespace}/{name}"))

    def list(self, kind: str, *, function: str | None = None, tenant: str | None = None) -> Items:
        """Resources, seats, instances or events."""
        namespace, name = self._key(function) if function else (self.namespace, None)
        query = {"namespace": namespace, "function": name, "tenant": tenant}
        return self._site.admin.items(quote(_plural(kind), safe=""), query)

    def delete(self, kind: str, name: str, *, purge: bool = False, timeout: float = 300) -> None:
        """`purge` removes the snapshots of a function's seats too."""
        admin, key, resource = self._site.admin, self._key(name), _kind(kind)
        if purge and resource is not Function:
            raise InvalidInput("purge goes only with a function")
        wait_until_gone(admin, admin.delete(resource, key), timeout)
        self._functions.clear()
        for _ in seats.purge(admin, key, timeout) if purge else ():
            pass

    def call(
        self,
        function: str,
        path: str = "/",
        *,
        tenant: str | None = None,
        method: str | None = None,
        body: str | bytes | None = None,
        json: Any = None,
        headers: Mapping[str, str] | None = None,
    ) -> Response:
        """One request, with a token if it needs one. Only Hotseat's own errors are raised."""
        seat = self._seat_key(function, DEFAULT_TENANT if tenant is None else tenant)
        resource, sent = self._function(seat.function), {}
        if json is not None:
            body, sent["Content-Type"] = jsons.dumps(json), "application/json"
        sent |= {name.title(): value for name, value in (headers or {}).items()}
        data = body.encode() if isinstance(body, str) else body
        call = call_of(resource, tenant, method, path.encode(), sent, data)
        with self._site.request(
            seat if call.lacks_token else None,
            call.method,
            call.target,
            call.headers,
            data,
            self._site.timeout,
        ) as response:
            if response.getheader(ERROR_HEADER):
                raise refusal(response)
            return Response(response.status, response.headers, response.read())

    def token(self, function: str, tenant: str, *, ttl: float = 3600) -> str:
        return self._site.admin.token(self._seat_key(function, tenant), ttl).token

    def seat(self, function: str, tenant: str) -> SeatReport | None:
        return self._seat(function, tenant).report()

    def snapshots(self, function: str, tenant: str) -> Snapshots:
        return self._seat(function, tenant).snapshots()

    def hibernate(self, function: str, tenant: str, *, hold: bool = False) -> None:
        sleeping.hibernate(self._seat(function, tenant), hold)

    def wake(self, function: str, tenant: str, *, keep_for: float | str = 0) -> None:
        sleeping.wake(self._seat(function, tenant), keep_for)

    def fork(self, function: str, tenant: str, to: str) -> None:
        self._seat(function, tenant).fork(to)

    def delete_seat(self, function: str, tenant: str) -> None:
        self._seat(function, tenant).delete()

    def _read(self, given: Manifest) -> "Declarations":
        if isinstance(given, Mapping):
            metadata = given.get("metadata")
            if isinstance(metadata, Mapping):
                given = {**given, "metadata": {"namespace": self.namespace, **metadata}}
            text = jsons.dumps(dict(given), default=os.fspath)
        elif isinstance(given, str) and "\n" in given:
            text = given
        else:
            return manifest.read_paths([Path(given)])
        return manifest.read(text.encode(), "<manifest>", Path.cwd())

    def _function(self, key: Key) -> Function:
        known = self._functions.get(key)
        if known is None or known[1] < time.monotonic():
            if len(self._functions) >= _MAX_FUNCTIONS:
                self._functions.clear()
            function = cast(Function, self._site.admin.get(Function, key))
            known = self._functions[key] = function, time.monotonic() + _FUNCTION_SECONDS
        return known[0]

    def _key(self, name: str) -> Key:
        return parse_key(name, self.namespace)

    def _seat_key(self, function: str, tenant: str) -> SeatKey:
        try:
            return SeatKey(self._key(function), parse_tenant(tenant.encode(errors="surrogatepass")))
        except ValueError as error:
            raise BadTenant(str(error)) from None

    def _seat(self, function: str, tenant: str) -> seats.Seat:
        return sleeping.seat_at(self._site, self._seat_key(function, tenant))


Declarations = list[manifest.Declared]


def _plural(kind: str) -> str:
    return kind.lower().removesuffix("s") + "s"


def _kind(kind: str) -> type[Resource]:
    if _plural(kind) not in BY_PLURAL:
        raise InvalidInput(f"{quoted(kind)} is no kind of resource; use {', '.join(BY_PLURAL)}")
    return BY_PLURAL[_plural(kind)]
