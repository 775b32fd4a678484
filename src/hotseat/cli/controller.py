"""`hotseat controller`"""

import contextlib
import re
import socket
from pathlib import Path

import click
import uvloop

from hotseat.cli import machine, options, skipper_options, tls_options
from hotseat.cli.connecting import given_read_only_token, given_token
from hotseat.cli.loading import loading
from hotseat.cli.options import option
from hotseat.cli.router import link_key
from hotseat.cli.telemetry import Telemetry, telemetry_options
from hotseat.model.errors import InvalidInput
from hotseat.model.keys import NAME_PATTERN
from hotseat.model.members import Member


@click.command()
@option("--host", default="0.0.0.0", help="The address to listen on.")
@option("--api-port", type=options.PORT, default=8081, help="The port of the admin API.")
@option("--link-port", type=options.PORT, default=8082, help="For routers and other controllers.")
@option("--name", help="Unique among the controllers. Default: the host's name.")
@option("--advertise", required=True, metavar="IP", help="Where other controllers reach this one.")
@option("--system-namespace", required=True, help="Where the controllers keep their Leases.")
@option("--namespaces", metavar="A,B", help="The namespaces to serve. Default: all.")
@option("--namespace-selector", metavar="LABELS", help="Serve the namespaces with these labels.")
@option("--image", required=True, help="Hotseat's image, for agents and Python pools.")
@option(
    "--signing-key",
    type=options.FILE,
    required=True,
    help="Ed25519 keys in PEM, newest first. The file may change.",
)
@option(
    "--registry", metavar="URL", help="Keeps uploaded code and snapshots; http:// for plain HTTP."
)
@option("--registry-config", type=options.FILE, help="Its credentials, as Docker's config.json.")
@options.registry_ca
@options.adopt_store
@options.hibernation_concurrency
@options.group_concurrency
@option("--router-url", metavar="URL", default="", help='Where "hotseat invoke" finds a router.')
@option("--kubeconfig", type=options.FILE, help="Default: the pod's service account.")
@option("--api-qps", type=click.FloatRange(0, min_open=True), default=200.0, help="Calls a second.")
@option("--api-burst", type=click.IntRange(1), default=400, help="Calls that may come at once.")
@option("--kubelet-account", help="The service account as which kubelets are read. Default: none.")
@option("--kubelet-port", type=options.PORT, default=10250, help="Where kubelets listen.")
@tls_options.cert
@tls_options.key
@skipper_options.deployments
@skipper_options.key
@telemetry_options("access_log")
def controller(
    host: str,
    api_port: int,
    link_port: int,
    name: str | None,
    advertise: str,
    system_namespace: str,
    namespaces: str | None,
    namespace_selector: str | None,
    image: str,
    signing_key: Path,
    registry: str | None,
    registry_config: Path | None,
    registry_ca: Path | None,
    adopt_store: str | None,
    hibernation_concurrency: int,
    group_concurrency: int,
    router_url: str,
    kubeconfig: Path | None,
    api_qps: float,
    api_burst: int,
    kubelet_account: str | None,
    kubelet_port: int,
    tls_cert: Path | None,
    tls_key: Path | None,
    skipper_deployments: bool,
    skipper_key: Path | None,
    telemetry: Telemetry,
) -> None:
    """Run one controller on Kubernetes. The Helm chart sets all of this.

    HOTSEAT_TOKEN is the admin token, HOTSEAT_READ_ONLY_TOKEN an optional one that changes nothing,
    and HOTSEAT_LINK_KEY what routers and controllers share.
    """
    # Only now, or "hotseat --help" would wait for them.
    with loading():
        from hotseat.backends.kubernetes.backend import KubernetesSettings
        from hotseat.backends.kubernetes.pod_spec import PodSettings
        from hotseat.cli.clustered import Clustered
        from hotseat.compat.skipper.tokens import SkipperKey
        from hotseat.snapshots.code_artifact import CodeRegistry
        from hotseat.snapshots.vault import RegistrySite
        from hotseat.wire.keyring import Keyring

    token, key = given_token(), link_key()
    if token is None:
        raise click.UsageError("set HOTSEAT_TOKEN to the admin API's token")
    if namespaces and namespace_selector:
        raise click.UsageError("give --namespaces or --namespace-selector, not both")
    name = name or socket.gethostname()
    served = tuple((namespaces or "").replace(",", " ").split())
    for word in (name, system_namespace, *served):
        if not re.fullmatch(NAME_PATTERN, word):
            raise InvalidInput(f'"{word}" is not a name; a name has only a-z, 0-9 and -')
    read_only_token, tls = given_read_only_token(token), tls_options.read(tls_cert, tls_key)
    keys = Keyring(signing_key)
    oldest = keys.signers[-1]
    assigning_key = skipper_options.read_key(skipper_key) or SkipperKey.derived(oldest)
    config, ca = (path.read_bytes() if path else None for path in (registry_config, registry_ca))
    machine.raise_open_file_limit()

    with contextlib.ExitStack() as stack:
        stack.enter_context(telemetry.running("controller"))
        link = stack.enter_context(machine.listen(host, link_port, "--link-port"))
        clustered = Clustered(
            settings=KubernetesSettings(
                kubeconfig=kubeconfig,
                name=name,
                system_namespace=system_namespace,
                namespaces=served,
                selector=namespace_selector,
                pods=PodSettings(
                    image=image,
                    agent_env=telemetry.log_variables(),
                    public_key=keys.current.public_pem,
                ),
                qps=api_qps,
                burst=api_burst,
                kubelet_account=kubelet_account,
                kubelet_port=kubelet_port,
            ),
            member=Member(name=name, host=advertise, port=link.getsockname()[1]),
            keys=keys,
            skipper_source="" if skipper_key else oldest.id,
            read_only_token=read_only_token,
            tls=tls,
            registry=CodeRegistry(registry, config, ca) if registry else None,
            snapshots=RegistrySite(registry, config, ca) if registry else None,
            forsaken_store=adopt_store,
            hibernation_workers=hibernation_concurrency,
            group_workers=group_concurrency,
            skipper_deployments=skipper_deployments,
            skipper_key=assigning_key,
            token=token,
            link_key=key,
            router_url=router_url,
            api_listener=stack.enter_context(machine.listen(host, api_port, "--api-port")),
            link_listener=link,
        )
        uvloop.run(clustered.run())
