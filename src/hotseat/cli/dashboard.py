"""`hotseat dashboard`."""

from urllib.parse import quote

import click

from hotseat.cli.connecting import Server, given_token, with_server
from hotseat.client.finding import find_admin


@click.command()
@with_server
def dashboard(server: Server) -> None:
    """Print a link that signs in to the dashboard.

    The link holds the token, after a "#", which a browser sends to no server.
    """
    server.admin.server()  # A link with a wrong token would fail later, and say less.
    url, token = find_admin(server.api, given_token(), server.folder)
    base = (url if "://" in url else f"http://{url}").rstrip("/")
    # No browser is started: any user could read its arguments in the process list.
    click.echo("Paste this into a browser. It holds the token, so keep it to yourself.", err=True)
    click.echo(f"{base}/#token={quote(token, safe='', errors='surrogateescape')}")
