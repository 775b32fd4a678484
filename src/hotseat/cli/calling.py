"""`hotseat invoke`, `token` and `logs`"""

import contextlib
import http.client
import json
import os
import re
import ssl
import sys
from pathlib import Path
from typing import cast

import click

from hotseat.cli import options
from hotseat.cli.connecting import Server, with_server
from hotseat.cli.options import option
from hotseat.client.admin import CUT_BY_A_REFUSAL, connect, unsendable
from hotseat.client.calling import TOKEN_HEADER, call_of
from hotseat.client.finding import find_router
from hotseat.client.trust import advice
from hotseat.model.errors import HotseatError, InvalidInput
from hotseat.model.functions import Function
from hotseat.model.keys import DEFAULT_TENANT, SeatKey, parse_key
from hotseat.model.problems import ERROR_HEADER
from hotseat.model.text import quoted
from hotseat.model.values import Duration

_INVOKE_TOKEN_SECONDS = 300
# All that a terminal would obey, except tabs and colours.
_TERMINAL_COMMAND = re.compile(r"(?!\x1b\[[0-9;]*m)[\x00-\x08\x0a-\x1f\x7f-\x9f]")


@click.command()
@click.argument("function")
@click.argument("path", default="/")
@options.tenant
@options.namespace
@option("-X", "--method", help="Default: POST with --data, else GET.")
@option("-d", "--data", help="The body; @FILE reads a file, and @- standard input.")
@option(
    "-H",
    "--header",
    "headers",
    type=options.Lines(),
    multiple=True,
    metavar="'NAME: VALUE'",
    help="A header.",
)
@options.router
@option("-i", "--include", is_flag=True, help="Print the status and headers too.")
@with_server
def invoke(
    server: Server,
    function: str,
    path: str,
    tenant: str | None,
    namespace: str | None,
    method: str | None,
    data: str | None,
    headers: tuple[str, ...],
    router: str | None,
    include: bool,
) -> None:
    """Send one request through the router, and print the answer. Fails on a status from 400."""
    key, body = parse_key(function, namespace), _body(data)
    resource = cast(Function, server.admin.get(Function, key))
    given = _content_type(body) | dict(map(_header, headers))
    call = call_of(resource, tenant, method, os.fsencode(path), given, body)
    if call.lacks_token:
        seat = SeatKey(key, tenant or DEFAULT_TENANT)
        call.headers[TOKEN_HEADER] = server.admin.token(seat, _INVOKE_TOKEN_SECONDS).token
    url = router or find_router(server.admin)
    with contextlib.closing(connect(url, None, server.trust)) as connection:
        try:
            connection.connect()
            # A refusal can come, and end the connection, before the whole body has gone.
            with contextlib.suppress(*CUT_BY_A_REFUSAL):
                encoded = {name: os.fsencode(value) for name, value in call.headers.items()}
                connection.request(call.method, call.target, body, encoded)
            response = connection.getresponse()
            _print(response, include)
        except ssl.SSLError as error:
            cure = advice(error, url) or "try again"
            raise HotseatError(f"TLS to the router at {url} failed: {error}; {cure}") from None
        except ValueError as error:
            raise unsendable(error) from None
        except BrokenPipeError:
            raise
        except (OSError, http.client.HTTPException) as error:
            raise HotseatError(f"no whole answer from the router at {url}: {error}") from None
    if response.status >= 400:
        raise HotseatError(f"{key} answered {response.status} {response.reason}")


def _body(data: str | None) -> bytes | None:
    if data is None or not data.startswith("@"):
        return None if data is None else os.fsencode(data)
    try:
        return sys.stdin.buffer.read() if data == "@-" else Path(data[1:]).read_bytes()
    except OSError as error:
        raise InvalidInput(f"--data: {data[1:]}: {error.strerror}") from None


def _content_type(body: bytes | None) -> dict[str, str]:
    try:
        json.loads(body or b"")
    except (ValueError, RecursionError):
        return {}
    return {"Content-Type": "application/json"}


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        raise InvalidInput(f"{quoted(text)} is not a header; write 'Name: value'")
    return name.strip().title(), value.strip()


def _print(response: http.client.HTTPResponse, include: bool) -> None:
    if include:
        lines = [f"{name}: {value}" for name, value in response.getheaders()]
        click.echo("\n".join([f"HTTP/1.1 {response.status} {response.reason}", *lines, ""]))
    if code := response.getheader(ERROR_HEADER):
        detail = json.loads(response.read() or "{}").get("detail", "")
        raise HotseatError(f"{response.status} {code}: {detail}")
    while piece := response.read1():
        sys.stdout.buffer.write(piece)
        sys.stdout.buffer.flush()
    if response.length:
        raise http.client.IncompleteRead(b"", response.length)


@click.command()
@click.argument("function")
@options.tenant
@options.namespace
@options.duration("--ttl", default="1h", help="How long it is good for.")
@with_server
def token(
    server: Server, function: str, tenant: str | None, namespace: str | None, ttl: Duration
) -> None:
    """Print a token for one tenant of a function. Callers send it as X-Hotseat-Token."""
    if tenant is None:
        raise click.UsageError("name the tenant with --tenant")
    seat = SeatKey(parse_key(function, namespace), tenant)
    click.echo(server.admin.token(seat, ttl.seconds).token)


@click.command()
@click.argument("function")
@options.tenant
@options.namespace
@option("-f", "--follow", is_flag=True, help="Go on printing, also from instances yet to come.")
@with_server
def logs(
    server: Server, function: str, tenant: str | None, namespace: str | None, follow: bool
) -> None:
    """Print what a function's instances printed, also those that are gone.

    Without --tenant, each line begins with its instance's name.
    """
    key, printed = parse_key(function, namespace), False
    if follow:
        server.admin.get(Function, key)
    for line in server.admin.logs(key, tenant, follow=follow):
        text = line.text.removesuffix("\r")
        if sys.stdout.isatty():
            text = _TERMINAL_COMMAND.sub(lambda found: repr(found[0])[1:-1], text)
        click.echo(text if tenant else f"[{line.instance}] {text}")
        printed = True
    if not printed:
        server.admin.get(Function, key)  # A slip in its name should not look like silence.
