"""Finding the admin API and the router."""

import os
from urllib.parse import urlsplit

from hotseat.backends.local.state_folder import StateFolder
from hotseat.client.admin import Admin, connect
from hotseat.model.errors import HotseatError, InvalidInput


def given_token(variable: str = "HOTSEAT_TOKEN") -> str | None:
    """Not an option, which any user could read in the process list."""
    token = os.environ.get(variable, "").strip()
    if not token.isprintable():
        raise InvalidInput(f"{variable} has a control character, which no header can carry")
    return token or None


def find_admin(api: str | None, token: str | None, folder: StateFolder) -> tuple[str, str]:
    """Its URL and token. What is not given is the state folder's."""
    announced = folder.running()
    url = api or (announced.api if announced else None)
    if url is None:
        raise HotseatError(
            f"no Hotseat is running with the state folder {folder.root}; "
            'start "hotseat up", give its --state-dir, or set HOTSEAT_API and HOTSEAT_TOKEN'
        )
    connect(url, None)  # Refuses one with a login, before any message quotes it.
    if token is None and not (announced and _place(url) == _place(announced.api)):
        raise HotseatError(
            f"{url} is not the admin API of the state folder {folder.root}, "
            "whose token is sent nowhere else; set HOTSEAT_TOKEN"
        )
    token = token or folder.token()
    if token is None:
        raise HotseatError(f"{folder.root} holds no admin token; set HOTSEAT_TOKEN")
    return url, token


def _place(url: str) -> tuple[str, int]:
    connection = connect(url, None)
    return "127.0.0.1" if connection.host == "localhost" else connection.host, connection.port


def find_router(admin: Admin) -> str:
    """A server that listens on every address knows only its loopback one; use the API's host."""
    router, api = urlsplit(admin.server().router), connect(admin.url, None)
    if not router.hostname:
        raise InvalidInput("the server does not know its routers' URL; give it with --router")
    if router.hostname not in ("127.0.0.1", "::1"):
        return router.geturl()
    host = f"[{api.host}]" if ":" in api.host else api.host
    return f"{router.scheme}://{host}:{router.port}"
