"""`hotseat get` and `describe`"""

import json
import textwrap
import time
from collections.abc import Callable, Iterator
from typing import Any

import click
import yaml

from hotseat.cli import options
from hotseat.cli.connecting import Server, with_server
from hotseat.cli.options import option
from hotseat.cli.tables import Item, age, metadata, table
from hotseat.client.admin import Admin, Items, NoAnswer, seat_query
from hotseat.model.errors import HotseatError, NotFound
from hotseat.model.groups import Group
from hotseat.model.hibernations import Hibernation
from hotseat.model.keys import DEFAULT_TENANT, Key, parse_key
from hotseat.model.reports import SeatPhase
from hotseat.model.resources import BY_PLURAL, as_manifest
from hotseat.model.text import quoted, visible
from hotseat.model.values import to_plain

_WATCH_SECONDS = 0.25
_ROWS_IN_DESCRIPTION = 20
_STORE_SECONDS = 5
_LIVE = ("seats", "instances")


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if "\n" in data else None
        if not data.replace("\n", "").isprintable():
            style = '"'  # In any other style, U+0085 would be read back as a line end.
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def _yaml(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def _fetch(admin: Admin, plural: str, key: Key | None, query: dict[str, str | None]) -> Items:
    """A name picks one resource or instance, or the seats or events of one function."""
    if key is None:
        return admin.items(plural, query)
    if plural in BY_PLURAL:
        return Items([to_plain(admin.get(BY_PLURAL[plural], key))])
    if plural != "instances":
        return admin.items(plural, query | {"namespace": key.namespace, "function": key.name})
    found = [i for i in admin.items(plural, {"namespace": key.namespace}) if i["name"] == key.name]
    if not found:
        raise NotFound(f'there is no instance "{key}"; "hotseat get instances" lists them')
    return Items(found)


@click.command()
@click.argument("kind", type=options.Kind(*BY_PLURAL, *_LIVE, "events"))
@click.argument("name", required=False)
@options.namespace
@option("--function", help="Only this function's.")
@options.tenant
@option(
    "--phase",
    type=click.Choice([phase.value for phase in SeatPhase], case_sensitive=False),
    metavar="PHASE",
    help="Only the seats in this phase, such as Active or Hibernated.",
)
@options.output
@option("-w", "--watch", is_flag=True, help="Go on, printing each item that changes.")
@with_server
def get(
    server: Server,
    kind: str,
    name: str | None,
    namespace: str | None,
    function: str | None,
    tenant: str | None,
    phase: str | None,
    output: str,
    watch: bool,
) -> None:
    """List pools, functions, groups, hibernations, seats, instances or events.

    All namespaces are listed, unless one is named.
    """
    key = parse_key(name, namespace) if name else None
    query = {"namespace": namespace}
    if kind not in ("pools", "functions", "groups"):
        query |= {"function": function, "tenant": tenant}
        if function and "." in function:
            query["namespace"], query["function"] = parse_key(function, namespace)
    elif options.was_typed("function") or options.was_typed("tenant"):
        raise click.UsageError(
            "--function and --tenant go with seats, instances, hibernations and events"
        )
    if kind == "seats":
        query["phase"] = phase
    elif options.was_typed("phase"):
        raise click.UsageError("--phase goes with seats")
    items = _fetch(server.admin, kind, key, query)
    if kind == "seats":
        items.sort(key=_identity)
    if output != "table":
        single = key is not None and kind in (*BY_PLURAL, "instances")
        partial = {"partial": items.partial} if items.partial else {}
        dump(items[0] if single else {"items": list(items), **partial}, output)
    elif items:
        click.echo("\n".join(table(kind, items)))
    elif not items.partial:
        click.echo(f"no {kind}", err=True)
    if items.partial:
        click.echo(items.partial, err=True)
    if watch:
        _watch(kind, items, lambda: _fetch(server.admin, kind, key, query), output)


def dump(value: object, output: str) -> None:
    click.echo(json.dumps(value, indent=2) if output == "json" else _yaml(value).rstrip("\n"))


def _identity(item: Item) -> tuple[Any, ...]:
    named = metadata(item)
    if "name" in named:
        return named["namespace"], named["name"]
    return named["namespace"], item["function"], item["tenant"], item.get("time")


def _watch(kind: str, items: list[Item], fetch: Callable[[], Items], output: str) -> None:
    has_heading, took = bool(items), 0.0
    while True:
        # Sleeping seats are read from the store each time, which must not be kept busy by it.
        time.sleep(max(_WATCH_SECONDS, 3 * took))
        before, begun = {_identity(item): item for item in items}, time.monotonic()
        try:
            items = fetched = fetch()
        except NotFound:
            items = fetched = Items()
        took = time.monotonic() - begun
        if fetched.partial:
            items = list((before | {_identity(item): item for item in fetched}).values())
        # A time that is worked out from an age differs a little each time.
        steady: dict[str, Any] = {"lastRequestAt": None}
        changed = [i for i in items if before.pop(_identity(i), {}) | steady != i | steady]
        gone = [] if kind == "events" else list(before.values())
        if output != "table":
            for item in (*changed, *(item | {"deleted": True} for item in gone)):
                click.echo("---\n" if output == "yaml" else "", nl=False)
                dump(item, output)
        elif changed or gone:
            heading, *rows = table(kind, changed + gone)
            rows[len(changed) :] = [f"{row}  (gone)" for row in rows[len(changed) :]]
            click.echo("\n".join(rows if has_heading else [heading, *rows]))
            has_heading = True


@click.command()
@click.argument("kind", type=options.Kind(*BY_PLURAL, *_LIVE))
@click.argument("name")
@options.namespace
@options.tenant
@with_server
def describe(
    server: Server, kind: str, name: str, namespace: str | None, tenant: str | None
) -> None:
    """Show a pool, function, group, hibernation, seat or instance, and why it is as it is.

    \b
      hotseat describe function hello
      hotseat describe seat hello --tenant acme
    """
    key = parse_key(name, namespace)
    if kind in BY_PLURAL:
        sections = _describe_resource(server.admin, kind, key)
    elif kind == "seats":
        sections = _describe_seat(server.admin, key, tenant or DEFAULT_TENANT)
    else:
        sections = _describe_instance(server.admin, key)
    for title, text in list(sections):
        lines = "\n".join(map(visible, text.splitlines())) or "none"
        click.echo(f"{title}:\n{textwrap.indent(lines, '  ')}")


def _describe_resource(admin: Admin, plural: str, key: Key) -> Iterator[tuple[str, str]]:
    resource = admin.get(BY_PLURAL[plural], key)
    yield type(resource).__name__, "\n".join(table(plural, [to_plain(resource)]))
    yield "Spec", _yaml(as_manifest(resource)["spec"])
    conditions = (
        _with_detail(f"{c.type}={c.status}  {c.reason}  ", c.message)
        for c in resource.status.conditions
    )
    yield "Conditions", "\n".join(conditions)
    if isinstance(resource, Hibernation):
        function, tenant = resource.seat
        yield "Seat", _some("seats", _fetch(admin, "seats", function, {"tenant": tenant}))
        yield "Events", _events(_fetch(admin, "events", function, {"tenant": tenant}))
    elif isinstance(resource, Group):
        yield "Members", _some("members", to_plain(resource.status.members))
        found = admin.items("events", {"namespace": key.namespace})
        yield "Events", _events([e for e in found if e.get("group") == key.name])
    elif plural == "pools":
        query: dict[str, str | None] = {"namespace": key.namespace}
        instances = [i for i in admin.items("instances", query) if i["pool"] == key.name]
        yield "Instances", _some("instances", instances)
        events = [e for e in admin.items("events", query) if e["function"] is None]
        yield "Events", _events([e for e in events if e["pool"] == key.name])
    else:
        yield "Seats", _some_seats(admin, key)
        yield "Events", _events(_fetch(admin, "events", key, {}))


def _describe_seat(admin: Admin, key: Key, tenant: str) -> Iterator[tuple[str, str]]:
    seats, events, holds = (
        admin.items(plural, seat_query(key, tenant))
        for plural in ("seats", "events", "hibernations")
    )
    if not (seats or events or holds):
        if seats.partial:
            raise HotseatError(seats.partial)
        raise NotFound(f'function "{key}" has no seat for {quoted(tenant)}; a request makes one')
    yield "Seat", _some("seats", seats) or seats.partial
    if seats and seats[0]["message"]:
        yield "Message", seats[0]["message"]
    if snapshots := _snapshots(admin, key, tenant):
        yield "Snapshots", snapshots
    if holds:
        yield "Hibernations", _some("hibernations", holds)
    yield "Events", _events(events)


def _snapshots(admin: Admin, key: Key, tenant: str) -> str:
    try:
        answer = admin.json("GET", "snapshots", seat_query(key, tenant), timeout=_STORE_SECONDS)
    except NoAnswer:
        return f"unknown: the snapshot store gave no answer in {_STORE_SECONDS} s"
    except HotseatError as error:
        return f"unknown: {error}"
    return "\n".join(table("snapshots", answer["items"])) if answer["items"] else ""


def _some_seats(admin: Admin, key: Key) -> str:
    """The active ones first. There may be too many sleepers to count."""
    query = seat_query(key, None)
    active = admin.items("seats", {**query, "phase": SeatPhase.ACTIVE})
    page = admin.items("seats", query, most=_ROWS_IN_DESCRIPTION + 1)
    seats = list({seat["tenant"]: seat for seat in (*active, *page)}.values())
    lines = table("seats", seats[:_ROWS_IN_DESCRIPTION]) if seats else []
    if len(seats) > _ROWS_IN_DESCRIPTION:
        lines.append(f'and more; see "hotseat get seats {key}"')
    return "\n".join(filter(None, [*lines, page.partial]))


def _describe_instance(admin: Admin, key: Key) -> Iterator[tuple[str, str]]:
    yield "Instance", _yaml(_fetch(admin, "instances", key, {})[0])
    events = admin.items("events", {"namespace": key.namespace})
    yield "Events", _events([event for event in events if event["instance"] == key.name])


def _some(plural: str, items: list[Item]) -> str:
    lines = table(plural, items[:_ROWS_IN_DESCRIPTION]) if items else []
    if len(items) > _ROWS_IN_DESCRIPTION:
        lines.append(f'and {len(items) - _ROWS_IN_DESCRIPTION} more; see "hotseat get {plural}"')
    return "\n".join(lines)


def _events(events: list[Item]) -> str:
    return "\n".join(
        _with_detail(
            f"{age(e['time'])} ago  {e['reason']}  "
            + (f"{quoted(e['tenant'])} " if e["tenant"] else ""),
            e["message"],
        )
        for e in events[-_ROWS_IN_DESCRIPTION:]
    )


def _with_detail(heading: str, message: str) -> str:
    summary, _, detail = message.partition("\n")
    return f"{heading}{summary}\n{textwrap.indent(detail, '    ')}".rstrip()
