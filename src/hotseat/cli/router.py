"""`hotseat router`"""

import logging
import os
import socket
from pathlib import Path

import click
import uvloop

from hotseat.cli import machine, options, tls_options
from hotseat.cli.options import option
from hotseat.cli.telemetry import Telemetry, telemetry_options
from hotseat.compat.fission.dialect import FissionDialect
from hotseat.compat.skipper.dialect import SkipperDialect
from hotseat.model.values import Duration
from hotseat.router.forwarding import Network
from hotseat.router.process import RouterSettings, run_router

LINK_KEY_VARIABLE = "HOTSEAT_LINK_KEY"

# Short enough to have linked elsewhere before the other controllers give up on a silent one.
_PATIENCE_SECONDS = 6

log = logging.getLogger(__name__)


def router_name(pid: int) -> str:
    return f"router {socket.gethostname()}/{pid}"


def link_key() -> bytes:
    if not os.environ.get(LINK_KEY_VARIABLE):
        raise click.UsageError(f"set {LINK_KEY_VARIABLE}, alike for routers and controllers")
    return os.fsencode(os.environ[LINK_KEY_VARIABLE])


@click.command()
@option("--controller", required=True, metavar="HOST:PORT", help="The controller's link address.")
@options.host
@options.port
@options.trusted_proxies
@tls_options.cert
@tls_options.key
@options.shutdown_timeout
@options.duration("--linger", default="0s", help="How long to go on accepting after SIGTERM.")
@option("--worker-of", type=int, hidden=True, help='The listening descriptor that "up" passed.')
@telemetry_options()
def router(
    controller: str,
    host: str,
    port: int,
    trusted_proxies: list[Network],
    tls_cert: Path | None,
    tls_key: Path | None,
    shutdown_timeout: Duration,
    linger: Duration,
    worker_of: int | None,
    telemetry: Telemetry,
) -> None:
    """Run one router. "hotseat up" starts its own.

    It and its controller must have the same HOTSEAT_LINK_KEY.
    """
    controller_host, _, controller_port = controller.rpartition(":")
    if not controller_host or not controller_port.isdecimal() or int(controller_port) > 65535:
        raise click.BadParameter("write it as HOST:PORT", param_hint="--controller")
    tls = tls_options.read(tls_cert, tls_key)
    if worker_of is not None:
        machine.die_with_parent()

    def listen() -> socket.socket:
        if worker_of is not None:
            return socket.socket(fileno=worker_of)
        listener = machine.listen(host, port, "--port")
        log.info("the router serves on %s", machine.url_of(listener, tls))
        return listener

    machine.raise_open_file_limit()
    machine.keep_freed_memory()
    settings = RouterSettings(
        name=router_name(os.getpid()),
        controller=(controller_host.strip("[]"), int(controller_port)),
        link_key=link_key(),
        trusted_proxies=trusted_proxies,
        shutdown_timeout=shutdown_timeout.seconds,
        linger=linger.seconds,
        # A worker's controller is its parent: there is no other to turn to.
        patience=_PATIENCE_SECONDS if worker_of is None else None,
        dialects=(SkipperDialect(), FissionDialect()),
        tls=tls,
        warns_of_exposure=worker_of is None,  # "up" does, once for all its routers.
        access_log=telemetry.access_log,
    )
    with telemetry.running("router", quietly=worker_of is not None):
        uvloop.run(run_router(listen, settings))
