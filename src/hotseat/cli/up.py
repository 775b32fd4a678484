"""`hotseat up`"""

import contextlib
import re
import socket
from pathlib import Path

import click
import uvloop

from hotseat.backends.local.state_folder import StateFolder
from hotseat.cli import machine, options, registry_options, skipper_options, tls_options
from hotseat.cli.connecting import given_read_only_token, given_token
from hotseat.cli.loading import loading
from hotseat.cli.options import option
from hotseat.cli.signals import StopSignals
from hotseat.cli.telemetry import Telemetry, telemetry_options
from hotseat.cli.watching import Project, default_manifest
from hotseat.cli.workers import Workers
from hotseat.model.errors import InvalidInput
from hotseat.model.values import Duration
from hotseat.router.forwarding import Network


@click.command()
@click.argument("paths", metavar="[FILE|DIR]...", nargs=-1, type=click.Path(path_type=Path))
@options.port
@option(
    "--api-port", type=options.PORT, metavar="PORT", default=8081, help="The port of the admin API."
)
@options.host
@options.state_dir
@option("--workers", type=click.IntRange(1, 256), metavar="N", default=1, help="Router processes.")
@option("--no-watch", is_flag=True, help="Apply the files once, and not when they change.")
@options.shutdown_timeout
@options.trusted_proxies
@tls_options.cert
@tls_options.key
@option("--router-url", metavar="URL", help="Where others reach --port. Default: its address.")
@option("--registry", metavar="URL", help="Keeps snapshots. Default: the state folder does.")
@registry_options.config
@options.registry_ca
@options.adopt_store
@options.hibernation_concurrency
@options.group_concurrency
@skipper_options.key
@telemetry_options()
def up(
    paths: tuple[Path, ...],
    port: int,
    api_port: int,
    host: str,
    state_dir: Path,
    workers: int,
    no_watch: bool,
    shutdown_timeout: Duration,
    trusted_proxies: list[Network],
    tls_cert: Path | None,
    tls_key: Path | None,
    router_url: str | None,
    registry: str | None,
    registry_config: Path | None,
    registry_ca: Path | None,
    adopt_store: str | None,
    hibernation_concurrency: int,
    group_concurrency: int,
    skipper_key: Path | None,
    telemetry: Telemetry,
) -> None:
    """Run everything on this machine, until Ctrl-C.

    Applies the manifests, by default ./hotseat.yaml, and again whenever they or their code change.
    """
    registry_options.check(registry, registry_config, registry_ca)
    site = registry_options.read(registry, registry_config, registry_ca) if registry else None
    if Path("-") in paths:
        raise InvalidInput('"up" reads files; for standard input use "hotseat apply -f -"')
    tls = tls_options.read(tls_cert, tls_key)
    if router_url and not re.fullmatch(r"https?://[^/@?#\s]+/?", router_url):
        raise InvalidInput("--router-url takes a scheme and a host, as in https://example.com:8443")
    folder = StateFolder(
        state_dir,
        [*filter(None, (skipper_key, registry_config, tls_key)), registry_options.docker_config()],
    )
    project = Project(paths or default_manifest(), folder.root)
    project.read()
    token, assigning_key = given_token(), skipper_options.read_key(skipper_key)
    machine.raise_open_file_limit()

    with contextlib.ExitStack() as stack:
        signals = stack.enter_context(StopSignals())
        stack.enter_context(folder.hold())
        callers = stack.enter_context(machine.listen(host, port, "--port"))
        api = stack.enter_context(machine.listen(host, api_port, "--api-port"))
        link = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        token = token or folder.ensure_token()
        read_only_token = given_read_only_token(token) or folder.ensure_token(read_only=True)
        own_url = machine.url_of(callers, tls)
        folder.announce(
            api=machine.url_of(api, tls), router=own_url, certificate=tls.chain if tls else None
        )
        routers = Workers(
            workers, callers, link.getsockname()[1], trusted_proxies, shutdown_timeout
        )
        stack.callback(routers.kill_all)
        routers.variables |= telemetry.router_variables()
        if tls:
            routers.variables |= {
                "HOTSEAT_TLS_CERT": str(tls.chain),
                "HOTSEAT_TLS_KEY": str(tls.key),
            }
        routers.start()
        with loading():  # Only now, so that the routers start meanwhile.
            from hotseat.backends.local.log_stand_in import standing_by
            from hotseat.cli.embedded import Embedded

        stack.enter_context(telemetry.running("controller"))
        stack.enter_context(standing_by(folder))
        embedded = Embedded(
            folder=folder,
            project=project,
            watch=not no_watch,
            token=token,
            workers=routers,
            router_url=(router_url or own_url).rstrip("/"),
            read_only_token=read_only_token,
            tls=tls,
            api_listener=api,
            link_listener=link,
            registry=site,
            forsaken_store=adopt_store,
            hibernation_workers=hibernation_concurrency,
            group_workers=group_concurrency,
            skipper_key=assigning_key,
            signals=signals,
        )
        uvloop.run(embedded.run())
