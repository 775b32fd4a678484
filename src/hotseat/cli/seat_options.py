"""How a command names one seat."""

import functools
from collections.abc import Callable
from typing import Any

import click

from hotseat.cli import options
from hotseat.cli.connecting import Server, with_server
from hotseat.client.seats import Seat
from hotseat.model.keys import SeatKey, parse_key
from hotseat.model.values import Duration


def with_seat(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that go with the argument FUNCTION, and pass the seat first."""

    @options.tenant
    @options.namespace
    @options.duration("--wait-timeout", default="30m", help="The longest wait for the server.")
    @with_server
    @functools.wraps(command)
    def seated(
        server: Server,
        function: str,
        tenant: str | None,
        namespace: str | None,
        wait_timeout: Duration,
        **arguments: Any,
    ) -> None:
        if tenant is None:
            raise click.UsageError("name the seat's tenant with --tenant")
        key = SeatKey(parse_key(function, namespace), tenant)
        command(Seat(server.admin, key, wait_timeout.seconds), **arguments)

    return seated
