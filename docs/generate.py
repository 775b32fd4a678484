"""Rewrites the reference tables and the benchmarks' chart: `.venv/bin/python docs/generate.py`."""

import json
import runpy
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click
import msgspec
from msgspec import inspect

from hotseat.api.server import ALL_OPERATIONS
from hotseat.cli.main import hotseat
from hotseat.controller.metrics.catalogue import TOPICS
from hotseat.model.functions import FunctionSpec
from hotseat.model.groups import GroupSpec
from hotseat.model.hibernations import HibernationSpec
from hotseat.model.pools import PoolSpec
from hotseat.model.resources import KINDS
from hotseat.model.values import Scalar, default_of, to_plain

MARK = "<!-- The rest of this page is written by docs/generate.py. -->\n"

_TYPE_NAMES = {
    inspect.StrType: "text",
    inspect.IntType: "integer",
    inspect.BoolType: "boolean",
    inspect.DictType: "mapping",
}


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in (heading, *rows)]
    first, *rest = (f"| {line} |\n" for line in lines)
    return "".join([first, "|---" * len(heading), "|\n", *rest])


def _bare(info: inspect.Type) -> inspect.Type:
    if isinstance(info, inspect.Metadata):
        return _bare(info.type)
    if isinstance(info, inspect.UnionType):
        return _bare(next(t for t in info.types if not isinstance(t, inspect.NoneType)))
    return info


def _type_name(info: inspect.Type) -> str:
    match info:
        case inspect.EnumType():
            return ", ".join(f"`{member.value}`" for member in info.cls)
        case inspect.CustomType() if issubclass(info.cls, Scalar):
            return info.cls.label
        case inspect.VarTupleType():
            return "list"
        case inspect.StructType():
            return "fields"
        case _:
            return _TYPE_NAMES[type(info)]


def _default(value: object) -> str:
    if value is msgspec.NODEFAULT:
        return "required"
    if value in (None, (), {}, msgspec.UNSET):
        return ""
    return "`{}`".format(json.dumps(to_plain(value)).replace('"', ""))


def _fields(struct: type[msgspec.Struct], prefix: str = "") -> Iterator[Sequence[str]]:
    for field in msgspec.structs.fields(struct):
        info, path = inspect.type_info(field.type), prefix + field.encode_name
        bare = _bare(info)
        meaning = (getattr(info, "extra_json_schema", None) or {}).get("description", "")
        if not isinstance(bare, inspect.StructType):
            yield f"`{path}`", _type_name(bare), _default(default_of(field)), meaning
        elif meaning:
            yield f"`{path}`", _type_name(bare), "", meaning
        if isinstance(bare, inspect.VarTupleType):
            bare, path = _bare(bare.item_type), f"{path}[]"
        if isinstance(bare, inspect.StructType):
            yield from _fields(bare.cls, f"{path}.")


def _resources() -> Iterator[str]:
    specs = PoolSpec, FunctionSpec, HibernationSpec, GroupSpec
    for kind, spec in zip(KINDS, specs, strict=True):
        yield f"## {kind.__name__}\n\n{kind.__doc__}\n"
        yield _table(("Field of `spec`", "Type", "Default", "Meaning"), _fields(spec))


def _commands() -> Iterator[str]:
    for context in every_command(click.Context(hotseat, info_name="hotseat")):
        command, name = context.command, context.command_path.removeprefix("hotseat ")
        usage = " ".join(["hotseat", name, *command.collect_usage_pieces(context)])
        text, _, examples = (command.help or "").partition("\b")
        yield f"## {name}\n"
        lines = [usage, *filter(None, map(str.strip, examples.splitlines()))]
        yield "```\n{}\n```\n".format("\n".join(lines))
        yield "\n".join(map(str.strip, text.strip().splitlines())) + "\n"
        options = [p for p in command.params if isinstance(p, click.Option) and not p.hidden]
        if options:
            rows = (_option(option, context) for option in options)
            yield _table(("Option", "Variable", "Default", "Meaning"), rows)


def every_command(context: click.Context) -> Iterator[click.Context]:
    """Those that can be run, at any depth."""
    group = context.command
    if not isinstance(group, click.Group):
        yield context
        return
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        assert command is not None
        yield from every_command(click.Context(command, context, name))


def _option(option: click.Option, context: click.Context) -> Sequence[str]:
    spelling, _ = option.get_help_record(context) or ("", "")
    default = f"`{option.default}`" if type(option.default) in (str, int) else ""
    return f"`{spelling}`", f"`{option.envvar}`", default, option.help or ""


def _operations() -> Iterator[str]:
    rows = (
        (
            f"`{o.method} {o.path}`",
            ", ".join(f"`{name}`{' (required)' * (name in o.required)}" for name in o.query),
            o.summary + " (no token)" * o.open,
        )
        for o in ALL_OPERATIONS
    )
    yield "## Operations\n"
    yield _table(("Request", "Query", "Meaning"), rows)


def _metrics() -> Iterator[str]:
    yield "## Metrics\n"
    for topic, families in TOPICS.items():
        rows = (
            (f"`{f.name}`", f.kind.value, ", ".join(f"`{name}`" for name in f.labels), f.meaning)
            for f in families
        )
        yield f"### {topic}\n"
        yield _table(("Metric", "Kind", "Labels", "Meaning"), rows)


def pages() -> dict[Path, str]:
    """Each page as it should be."""
    parts = {"resources.md": _resources, "commands.md": _commands, "admin-api.md": _operations}
    parts["monitoring.md"] = _metrics
    found = {}
    for name, generate in parts.items():
        path = Path(__file__).with_name(name)
        found[path] = "\n".join([path.read_text().partition(MARK)[0] + MARK, *generate()])
    figures = Path(__file__).with_name("benchmarks.md")
    chart = runpy.run_path(str(figures.with_name("chart.py")))["chart"]
    return found | {figures.with_suffix(".svg"): chart(figures.read_text())}


if __name__ == "__main__":
    for page, content in pages().items():
        page.write_text(content)
