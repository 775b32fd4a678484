"""One spelling for each value, so that equal meanings compare equal: paths, hosts, digests."""

import ipaddress
import os
import re
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from hotseat.model.functions import Code, Function, FunctionSpec, Route
from hotseat.model.pools import Pool, PoolSpec
from hotseat.model.resources import Resource
from hotseat.model.text import quoted


class Canonical:
    """Respells resources. `complain` is given the field and the message of a mistake."""

    def __init__(self, folder: Path | None, complain: Callable[[str, str], None]) -> None:
        self._folder = folder
        self._complain = complain

    def resource(self, resource: Resource) -> Resource:
        if isinstance(resource, Pool):
            return replace(resource, spec=self._pool(resource.spec))
        if isinstance(resource, Function):
            return replace(resource, spec=self._function(resource.spec))
        return resource

    def _pool(self, spec: PoolSpec) -> PoolSpec:
        python, working_dir = spec.python, spec.working_dir
        if python and self._is_path(python):
            python = self._absolute(python, "spec.python")
        if not working_dir and self._folder and spec.runtime.starts_warm:
            working_dir = "."
        working_dir = self._absolute(working_dir, "spec.workingDir")
        return replace(spec, python=python, working_dir=working_dir)

    def _is_path(self, python: str) -> bool:
        """Otherwise it is a command, to be found on PATH."""
        if not re.fullmatch(r"(python|pypy)[0-9.t]*", python):
            return True
        return self._folder is not None and os.path.lexists(self._folder / python)

    def _function(self, spec: FunctionSpec) -> FunctionSpec:
        env_from = tuple(
            replace(source, file=self._absolute(source.file, f"spec.envFrom[{index}].file"))
            for index, source in enumerate(spec.env_from)
        )
        code = self._code(spec.code) if spec.code else None
        return replace(spec, code=code, env_from=env_from, routes=tuple(map(_route, spec.routes)))

    def _code(self, code: Code) -> Code:
        sha256 = code.sha256
        if sha256:
            sha256 = sha256.strip().lower().removeprefix("sha256:") or sha256
        return replace(code, path=self._absolute(code.path, "spec.code.path"), sha256=sha256)

    def _absolute(self, path: str | None, field: str) -> str | None:
        if path is None:
            return None
        if self._folder is None and not os.path.isabs(path):
            problem = f"{quoted(path)} is relative, and this manifest is in no folder"
            self._complain(field, f"{problem}; write an absolute path, or use hotseat apply")
            return path
        # Links stay as they are: resolving `.venv/bin/python` would leave the environment.
        path = os.path.normpath(os.path.join(self._folder or "/", os.path.expanduser(path)))
        try:
            path.encode()
        except UnicodeEncodeError:
            self._complain(field, f"{quoted(path)} is not UTF-8; rename the folder")
        return path


def _route(route: Route) -> Route:
    return replace(
        route,
        host=route.host and _host(route.host),
        prefix=route.prefix.rstrip("/") or "/",
        methods=tuple(method.upper() if method.isascii() else method for method in route.methods),
    )


def _host(host: str) -> str:
    """As a Host header spells it, without the port."""
    if ":" not in host:
        return host.lower().removesuffix(".") or host
    try:
        bare = host[1:-1] if host.startswith("[") and host.endswith("]") else host
        return f"[{ipaddress.IPv6Address(bare)}]"
    except ValueError:
        return host
