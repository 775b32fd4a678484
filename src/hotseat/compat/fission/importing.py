"""Fission's resources into Hotseat's. What does not carry over is noted on its source."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from hotseat.compat.fission import specs
from hotseat.compat.fission.packages import code_of
from hotseat.compat.fission.sources import Source, read_sources
from hotseat.model import manifest
from hotseat.model.declared import API_VERSION
from hotseat.model.errors import InvalidInput
from hotseat.model.keys import Key
from hotseat.model.text import visible
from hotseat.model.values import fingerprint

Json = dict[str, Any]

_KINDS = ("Environment", "Package", "ArchiveUploadSpec", "Function", "HTTPTrigger")
_MOST_INSTANCES = 1_000_000
_ALL_ARE_DIRECT = (
    "every function has direct: true, so whoever reaches the router can call it by name; "
    "remove that where its routes suffice, or add auth: token"
)
_BOOKKEEPING = ("kubectl.kubernetes.io/", "fission-name", "fission-uid")


class Imported(NamedTuple):
    manifests: list[Json]
    notes: list[str]


def import_fission(path: Path, save_to: Path | None) -> Imported:
    """Every manifest that it gives is valid. Raises InvalidInput."""
    sources = read_sources(path)
    if not any(source.is_fissions and source.kind for source in sources):
        cure = 'name a specs folder, or what "kubectl get -o yaml" prints'
        raise InvalidInput(visible(f"{path}: holds no resource of Fission's; {cure}"))
    manifests = _Import(sources, save_to).run()
    notes = list(dict.fromkeys(note for source in sources for note in source.notes))
    if any(made["kind"] == "Function" for made in manifests):
        notes.append(_ALL_ARE_DIRECT)
    return Imported(manifests, notes)


class _Import:
    def __init__(self, sources: list[Source], save_to: Path | None) -> None:
        self._save_to = save_to
        self._of: dict[str, dict[Key, Source]] = {kind: {} for kind in _KINDS}
        self._used: set[Source] = set()
        self._pools: dict[Key, Json] = {}
        self._copied: dict[Key, Key] = {}
        self._functions: dict[Key, Json] = {}
        self._members: dict[Key, list[Source]] = defaultdict(list)
        for source in sources:
            if source.kind == "DeploymentConfig" and source.is_fissions:
                continue  # It only names the folder, for `fission spec apply`.
            if source.kind not in _KINDS or not source.is_fissions:
                source.top.note("", "has no equivalent, and is left out")
            elif (first := self._of[source.kind].setdefault(source.key, source)) is not source:
                source.top.note("", f"is left out, since {first.file} declares it too")
        self._uploads = {key.name: each for key, each in self._of["ArchiveUploadSpec"].items()}

    def run(self) -> list[Json]:
        for key, environment in self._of["Environment"].items():
            pool = _manifest("Pool", environment, specs.pool_spec(environment))
            if self._accept(environment, pool):
                self._pools[key] = pool
        for function in self._of["Function"].values():
            self._function(function)
        for trigger in self._of["HTTPTrigger"].values():
            self._trigger(trigger)
        for key, pool in self._pools.items():
            members = self._members[key]
            most = sum(self._functions[each.key]["spec"]["scale"]["max"] for each in members)
            seconds = max(map(specs.start_seconds, members), default=specs.SPECIALIZATION_SECONDS)
            pool["spec"] = pool["spec"] | {"startTimeout": f"{seconds}s"}
            if members:
                warm = pool["spec"]["warm"]["min"]
                pool["spec"]["maxInstances"] = min(most + warm, _MOST_INSTANCES)
        for kind, sources in self._of.items():
            for source in sources.values():
                if source in self._used:
                    source.top.note_the_unread()
                elif kind in ("Package", "ArchiveUploadSpec"):
                    source.top.note("", "is left out, since no imported function runs it")
        return [*self._pools.values(), *self._functions.values()]

    def _function(self, source: Source) -> None:
        executor = specs.strategy_of(source).text("ExecutorType")
        if executor not in ("", "poolmgr", "newdeploy"):
            cure = "declare a pool with runtime http for its image"
            source.top.note("", f"is left out, since its executor is {executor}; {cure}")
            return
        named = source.referred(source.spec.part("environment"))
        environment = self._of["Environment"].get(named)
        if named not in self._pools:
            source.spec.note("environment", f'"{named}" was not imported; declare its pool')
        pool = self._pool_beside(named, source.key.namespace)
        spec = {"pool": pool.name, **self._code(source), **specs.function_spec(source, environment)}
        function = _manifest("Function", source, spec)
        if self._accept(source, function):
            self._functions[source.key] = function
            self._members[pool].append(source)

    def _pool_beside(self, environment: Key, namespace: str) -> Key:
        """A function's pool is in its own namespace, so one of another is copied there."""
        if environment.namespace == namespace or environment not in self._pools:
            return Key(namespace, environment.name)
        key = Key(namespace, f"{environment.name}-{environment.namespace}"[:63].rstrip("-"))
        if (
            key in self._of["Environment"]
            or self._copied.setdefault(key, environment) != environment
        ):
            key = Key(namespace, f"{key.name[:50].rstrip('-')}-{fingerprint(*environment)}")
        pool = self._pools[environment]
        metadata = pool["metadata"] | {"name": key.name, "namespace": namespace}
        self._pools.setdefault(key, pool | {"metadata": metadata})
        return key

    def _code(self, function: Source) -> Json:
        reference = function.spec.part("package").part("packageref")
        reference.skip("resourceversion")
        package = self._of["Package"].get(named := function.referred(reference))
        if package is None:
            reference.note("", f'Package "{named}" is not in the input; add the code yourself')
            return {}
        self._used.add(package)
        code = code_of(package, self._uploads, self._save_to)
        archive = package.spec.part("deployment") or package.spec.part("source")
        if upload := self._uploads.get(archive.text("url").removeprefix("archive://")):
            self._used.add(upload)
        return {"code": code} if code else {}

    def _trigger(self, source: Source) -> None:
        reference = source.spec.part("functionref")
        if reference.text("type") not in ("", "name"):
            reference.note("type", "a route leads to one function, so the trigger is left out")
            return
        function = self._functions.get(named := Key(source.key.namespace, reference.text("name")))
        if function is None:
            reference.note("name", f'"{named}" was not imported, so the trigger is left out')
        elif route := specs.route_of(source):
            alone = function | {"spec": {"pool": function["spec"]["pool"], "routes": [route]}}
            if self._accept(source, alone):
                function["spec"].setdefault("routes", []).append(route)

    def _accept(self, source: Source, made: Json) -> bool:
        try:
            manifest.read(json.dumps(made).encode(), "", Path.cwd())
        except InvalidInput as error:
            for line in str(error).splitlines():
                source.top.note("", f"is left out; it would be {line.partition(': ')[2] or line}")
            return False
        self._used.add(source)
        return True


def _manifest(kind: str, source: Source, spec: Json) -> Json:
    metadata: Json = {"name": source.key.name, "namespace": source.key.namespace}
    for field in ("labels", "annotations"):
        found = source.top.part("metadata").part(field).rest()
        if kept := {key: value for key, value in found.items() if not key.startswith(_BOOKKEEPING)}:
            metadata[field] = kept
    source.top.skip("metadata")
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}
