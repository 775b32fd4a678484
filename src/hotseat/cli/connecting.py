"""How a client command finds the server."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hotseat.backends.local.state_folder import StateFolder
from hotseat.cli import options
from hotseat.client.admin import Admin, connect
from hotseat.model.errors import HotseatError, InvalidInput


def given_token() -> str | None:
    """Not an option, which any user could read in the process list."""
    token = os.environ.get("HOTSEAT_TOKEN", "").strip()
    if not token.isprintable():
        raise InvalidInput("HOTSEAT_TOKEN has a control character, which no header can carry")
    return token or None


class Server:
    """Looked for only when first asked, so that a mistake in the input is reported first."""

    def __init__(self, api: str | None, state_dir: Path) -> None:
        self.folder = StateFolder(state_dir)
        self._api = api

    @functools.cached_property
    def admin(self) -> Admin:
        announced = self.folder.running()
        url = self._api or (announced.api if announced else None)
        if url is None:
            raise HotseatError(
                f"no Hotseat is running with the state folder {self.folder.root}; "
                'start "hotseat up", give its --state-dir, or set HOTSEAT_API and HOTSEAT_TOKEN'
            )
        token = given_token()
        if token is None and not (announced and _place(url) == _place(announced.api)):
            raise HotseatError(
                f"{url} is not the admin API of the state folder {self.folder.root}, "
                "whose token is sent nowhere else; set HOTSEAT_TOKEN"
            )
        token = token or self.folder.token()
        if token is None:
            raise HotseatError(f"{self.folder.root} holds no admin token; set HOTSEAT_TOKEN")
        return Admin(url, token)


def _place(url: str) -> tuple[str, int]:
    connection = connect(url, None)
    return "127.0.0.1" if connection.host == "localhost" else connection.host, connection.port


def with_server(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that name a server, and pass it as the first argument."""

    @options.option("--api", metavar="URL", help="The admin API. Default: the state folder's.")
    @options.state_dir
    @functools.wraps(command)
    def connected(api: str | None, state_dir: Path, **arguments: Any) -> None:
        command(Server(api, state_dir), **arguments)

    return connected
