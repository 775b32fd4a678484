"""`hotseat agent`."""

import asyncio
from pathlib import Path

import click

from hotseat.agent.pod_apps import APPS
from hotseat.agent.sidecar import Sidecar, SidecarSettings
from hotseat.cli.log import logging_to_stderr
from hotseat.cli.options import PORT, option
from hotseat.cli.telemetry import Telemetry, telemetry_options
from hotseat.model.pools import Runtime
from hotseat.wire.tokens import Audience

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@option("--namespace", required=True, help="The pod's namespace.")
@option("--name", required=True, help="The pod's name.")
@option("--uid", required=True, help="The pod's uid.")
@option("--public-key", required=True, metavar="PEM", help="Verifies the controllers' tokens.")
@option("--runtime", required=True, type=click.Choice([r.value for r in APPS]), help="The pool's.")
@option("--readiness-path", help="The pool's.")
@option("--folder", required=True, type=_FOLDER, help="The folder that the app shares.")
@option("--state-dir", required=True, type=_FOLDER, help="A folder that the app cannot see.")
@option("--host", required=True, metavar="IP", help="The pod's address.")
@option("--port", type=PORT, default=8079, help="The port for controllers, routers and probes.")
@option("--app-port", type=PORT, default=8080, help="The app's port.")
@option("--gate-port", type=PORT, default=8078, help="The port for requests under a limit.")
@option("--grace-seconds", type=click.IntRange(0), default=30, help="The pod's grace period.")
@telemetry_options("access_log", "otlp_endpoint")
def agent(
    namespace: str,
    name: str,
    uid: str,
    public_key: str,
    runtime: str,
    readiness_path: str | None,
    folder: Path,
    state_dir: Path,
    host: str,
    port: int,
    app_port: int,
    gate_port: int,
    grace_seconds: int,
    telemetry: Telemetry,
) -> None:
    """Run the sidecar of a pod. Controllers start it; you do not."""
    settings = SidecarSettings(
        identity=Audience(namespace, name, uid),
        public_key=public_key,
        runtime=Runtime(runtime),
        readiness_path=readiness_path,
        folder=folder,
        state=state_dir,
        host=host,
        port=port,
        app_port=app_port,
        gate_port=gate_port,
        grace_seconds=grace_seconds,
    )
    pod = {"namespace": namespace, "instance": name}
    with logging_to_stderr(telemetry.log_format, telemetry.log_level, **pod):
        asyncio.run(Sidecar(settings).run())
