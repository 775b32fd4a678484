"""Whether the cluster has this release's CRDs. It drops the fields that an older one lacks."""

import json
from collections.abc import Iterator

from hotseat.backends.kubernetes.client import Client, Refused
from hotseat.backends.kubernetes.crds import GROUP, VERSION, Schema, definition
from hotseat.backends.kubernetes.objects import Address
from hotseat.doctor.rounds import failed, passed, some
from hotseat.model.checks import Check
from hotseat.model.resources import KINDS

NAME = "crds"

# Any account may read this, while the CRDs themselves take a right over the whole cluster.
_PUBLISHED = Address(f"/openapi/v3/apis/{GROUP}", VERSION)
_CURE = (
    'run "kubectl apply --server-side --force-conflicts -f deploy/chart/crds"; '
    "Helm does not upgrade CRDs"
)


async def check_definitions(client: Client) -> list[Check]:
    try:
        schemas = json.loads(await client.call("get", _PUBLISHED))["components"]["schemas"]
    except Refused as error:
        if error.code != 404:
            raise
        schemas = {}
    prefix = ".".join([*reversed(GROUP.split(".")), VERSION])
    problems = []
    for kind in KINDS:
        wanted = definition(kind)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        if (found := schemas.get(f"{prefix}.{kind.__name__}")) is None:
            problems.append(f"there is no CRD for {kind.__name__}s")
            continue
        del wanted["properties"]["metadata"]
        if missing := list(_missing(wanted, found, "")):
            problems.append(f"the CRD for {kind.__name__}s lacks {some(missing)}")
    if problems:
        return [failed(NAME, "\n".join(problems), _CURE)]
    return [passed(NAME, f"all {len(KINDS)} are there, with every field of this release")]


def _missing(wanted: Schema, found: Schema, path: str) -> Iterator[str]:
    if "enum" in found:
        absent = (value for value in wanted.get("enum", ()) if value not in found["enum"])
        yield from (f"{path}: {value}" for value in absent)
    if "items" in wanted:
        yield from _missing(wanted["items"], found.get("items", {}), f"{path}[]")
    for name, field in wanted.get("properties", {}).items():
        below = f"{path}.{name}".removeprefix(".")
        if name in found.get("properties", {}):
            yield from _missing(field, found["properties"][name], below)
        elif not found.get("x-kubernetes-preserve-unknown-fields"):
            yield below
