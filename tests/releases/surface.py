"""The names that users' programs rely on, a line for each.

`.venv/bin/python tests/releases/surface.py` adds the new ones to `surface.txt`. It removes none.
"""

import dataclasses
import inspect
import re
from pathlib import Path

import click
import yaml

import hotseat
from hotseat.api import openapi
from hotseat.api.server import ALL_OPERATIONS
from hotseat.cli.main import hotseat as command_line
from hotseat.model.problems import ErrorCode

RECORD = Path(__file__).with_name("surface.txt")
ROOT = Path(__file__).parents[2]


def present():
    return {*_commands(command_line, "hotseat"), *_sdk(), *_api(), *_chart(), *_spelled_names()}


def recorded():
    return set(RECORD.read_text().splitlines())


def _commands(command, name):
    arguments = [p for p in command.params if isinstance(p, click.Argument)]
    for parameter in command.params:
        if getattr(parameter, "hidden", False):
            continue
        if parameter in arguments:
            label = f"argument {arguments.index(parameter) + 1}"
            yield f"command {name}: {label}"
        else:
            label = max(parameter.opts, key=len)
            value = "" if parameter.is_flag else " VALUE"
            yield from (f"command {name}: {spelling}{value}" for spelling in parameter.opts)
            if parameter.envvar:
                yield f"command {name}: {label} from {parameter.envvar}"
            if type(parameter.default) in (str, int):
                yield f"command {name}: {label} defaults to {parameter.default}"
        for choice in getattr(parameter.type, "choices", ()):
            yield f"command {name}: {label} takes {choice}"
    yield f"command {name} requires {[max(p.opts, key=len) for p in command.params if p.required]}"
    if isinstance(command, click.Group):
        context = click.Context(command)
        for word in command.list_commands(context):
            yield from _commands(command.get_command(context, word), f"{name} {word}")


def _sdk():
    for name in hotseat.__all__:
        value = getattr(hotseat, name)
        if not inspect.isclass(value):
            yield from _signature(name, value)
            continue
        yield from (
            f"sdk {name} is a {base.__name__}" for base in value.__mro__[1:] if _public(base)
        )
        if dataclasses.is_dataclass(value):
            yield from (f"sdk {name}.{field.name}" for field in dataclasses.fields(value))
        for member, attribute in inspect.getmembers(value):
            made_by_users = member == "__init__" and name.endswith("Client")
            protocol = re.fullmatch(r"__a?(enter|exit|iter)__", member)
            if hasattr(Exception, member) and not made_by_users:
                continue
            if made_by_users or protocol or not member.startswith("_"):
                yield from _signature(f"{name}.{member}", attribute)


def _public(kind):
    return kind.__name__ in hotseat.__all__ or (
        kind.__module__ == "builtins" and kind is not object
    )


def _signature(name, value):
    yield f"sdk {name}" + " is awaited" * inspect.iscoroutinefunction(value)
    if not inspect.isfunction(value):
        return
    parameters = [p for p in inspect.signature(value).parameters.values() if p.name != "self"]
    for at, parameter in enumerate(parameters):
        by_place = f" at {at}" if parameter.kind < parameter.VAR_POSITIONAL else ""
        plain = type(parameter.default) in (str, int, float, bool, type(None))
        yield f"sdk {name} takes {parameter.name}{by_place}" + f" = {parameter.default!r}" * plain
    needed = (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    yield f"sdk {name} requires {[p.name for p in needed if p.default is p.empty]}"


def _api():
    document = openapi.document(ALL_OPERATIONS)
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route, parameters = f"route {method.upper()} {path}", operation["parameters"]
            yield f"{route} requires {[p['name'] for p in parameters if p['required']]}"
            yield from (f"{route} takes {p['name']}" for p in parameters if not p["required"])
            if operation.get("security") == []:
                yield f"{route} is open"
            for media_type, content in operation["responses"]["200"]["content"].items():
                yield from _fields(f"{route} gives {media_type}", content.get("schema", {}))
    for name, schema in document["components"]["schemas"].items():
        yield from _fields(f"type {name}", schema)
        if name.endswith("Spec"):
            yield f"type {name} requires {schema['required']}"
    yield from (f"error {code}" for code in ErrorCode)


def _fields(place, schema):
    if kind := schema.get("type") or schema.get("$ref", "").rpartition("/")[2]:
        yield f"{place}: {kind}"
    yield from (f"{place}: {value!r}" for value in schema.get("enum", ()))
    if type(schema.get("default")) in (str, int, bool):
        yield f"{place} defaults to {schema['default']!r}"
    for option in schema.get("anyOf", ()):
        yield from _fields(place, option)
    if "items" in schema:
        yield from _fields(f"{place}[]", schema["items"])
    for name, field in schema.get("properties", {}).items():
        yield from _fields(f"{place}.{name}", field)


def _chart(values=None, place="chart "):
    if values is None:
        values = yaml.safe_load((ROOT / "deploy/chart/values.yaml").read_text())
    for name, value in values.items():
        yield f"{place}{name}"
        if isinstance(value, dict):
            yield from _chart(value, f"{place}{name}.")


def _spelled_names():
    """Those that no table holds: each counts while the manual and the source both spell it."""
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    source = "".join(file.read_text() for file in (ROOT / "src/hotseat").rglob("*.py")).lower()
    for kind, pattern in (
        ("header", r"X-Hotseat-[A-Z]\w+"),
        ("variable", r"HOTSEAT_[A-Z_]+"),
        ("metric", r"hotseat_[a-z_]+[a-z]"),
        ("label", r"hotseat\.dev/[a-z-]+[a-z]"),
    ):
        for name in set(re.findall(pattern, manual)):
            stem = name.removesuffix("_total").removeprefix("hotseat_")
            if stem.lower() in source:
                yield f"{kind} {name}"


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded() | present())))
