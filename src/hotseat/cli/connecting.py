"""How a client command finds the server."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hotseat.backends.local.state_folder import StateFolder
from hotseat.cli import options
from hotseat.client.admin import Admin
from hotseat.client.finding import find_admin, given_token as given_token
from hotseat.client.trust import Trust
from hotseat.model.errors import InvalidInput


def given_read_only_token(admin_token: str) -> str | None:
    token = given_token("HOTSEAT_READ_ONLY_TOKEN")
    if token == admin_token:
        raise InvalidInput("HOTSEAT_READ_ONLY_TOKEN is the admin token; give it one of its own")
    return token


class Server:
    """Looked for only when first asked, so that a mistake in the input is reported first."""

    def __init__(self, api: str | None, state_dir: Path, ca: Path | None) -> None:
        self.folder = StateFolder(state_dir)
        self.trust = Trust(ca, self.folder)
        self.api = api

    @functools.cached_property
    def admin(self) -> Admin:
        return Admin(*find_admin(self.api, given_token(), self.folder), self.trust)


def with_server(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that name a server, and pass it as the first argument."""

    @options.option("--api", metavar="URL", help="The admin API. Default: the state folder's.")
    @options.option("--ca", type=options.FILE, help="Who signed its certificate, in PEM.")
    @options.state_dir
    @functools.wraps(command)
    def connected(api: str | None, ca: Path | None, state_dir: Path, **arguments: Any) -> None:
        command(Server(api, state_dir, ca), **arguments)

    return connected
