"""`hotseat keys`"""

from collections.abc import Sequence
from pathlib import Path

import click

from hotseat.backends.local.state_folder import write_private
from hotseat.cli import options
from hotseat.cli.connecting import Server, with_server
from hotseat.cli.options import option
from hotseat.model.errors import HotseatError, InvalidInput
from hotseat.model.reports import KeyReport, KeyState
from hotseat.model.values import from_plain
from hotseat.wire.keyring import MAX_KEYS, Keyring

_key_file = option(
    "--key-file",
    type=options.FILE,
    help="A copy of the controllers' signing-key. Default: the state folder's keys.",
)


@click.group()
def keys() -> None:
    """Rotate the keys that sign tokens. No request fails meanwhile."""


@keys.command("list")
@with_server
def list_(server: Server) -> None:
    """Show which key signs, and what relies on the others."""
    rows = [(key.id, key.state, key.instances, _remark(key)) for key in _reports(server)]
    for row in [("KEY", "STATE", "INSTANCES", "REMARK"), *rows]:
        click.echo("{:12}  {:7}  {:<9}  {}".format(*row).rstrip())


@keys.command()
@_key_file
@with_server
def rotate(server: Server, key_file: Path | None) -> None:
    """Add a new key, which takes over the signing. Tokens of the old ones stay valid."""
    from hotseat.compat.skipper.tokens import SkipperKey
    from hotseat.wire.tokens import Signer, new_private_pem

    ring, new = _ring(server, key_file), Signer(new_private_pem())
    if len(ring.signers) >= MAX_KEYS:
        raise HotseatError(f'there are {MAX_KEYS} keys already; "hotseat keys retire" makes room')
    if key_file is None and not server.folder.skipper_key.exists():
        # Servers have its public half in their own settings, so it must outlive its source.
        write_private(
            server.folder.skipper_key,
            SkipperKey.derived(ring.signers[-1]).private_pem,
            durably=True,
        )
    _store(server, key_file, ring, [signer.private_pem for signer in (new, *ring.signers)])
    click.echo(f"key {new.id} added")


@keys.command()
@_key_file
@options.deliberate("--force", help="Even if instances rely on them, as after a leak.")
@with_server
def retire(server: Server, key_file: Path | None, force: bool) -> None:
    """Remove all keys but the newest. Every token that they signed stops working."""
    ring = _ring(server, key_file)
    newest, *older = ring.signers
    if not older:
        raise HotseatError('there is only one key; "hotseat keys rotate" adds its successor')
    if not force and (key_file or server.folder.running()):
        _refuse_if_needed(_reports(server), newest.id)
    _store(server, key_file, ring, [newest.private_pem])
    for signer in older:
        click.echo(f"key {signer.id} retired")


@keys.command()
@option("--key-file", type=options.FILE, required=True, help="The controllers' signing-key.")
def skipper(key_file: Path) -> None:
    """Print the private key that is derived for Skipper, to keep it past a rotation."""
    from hotseat.compat.skipper.tokens import SkipperKey

    click.echo(SkipperKey.derived(Keyring(key_file).signers[-1]).private_pem, nl=False)


def _ring(server: Server, key_file: Path | None) -> Keyring:
    folder = server.folder
    if key_file:
        return Keyring(key_file)
    if server.api:
        raise InvalidInput(
            "--api or HOTSEAT_API names a server, whose keys are not on this side of it; "
            "give --key-file, or unset that to change the state folder's"
        )
    if not folder.is_one():
        raise HotseatError(f"{folder.root} is not a state folder; give --state-dir or --key-file")
    return folder.keyring()


def _store(server: Server, key_file: Path | None, ring: Keyring, pems: Sequence[bytes]) -> None:
    write_private(ring.path, b"".join(pems), durably=True)
    if key_file is None and server.folder.running():
        try:
            _reports(server)  # It answers once its routers have the change.
        except HotseatError as error:
            click.echo(f'"up" will read the keys within a second: {error}', err=True)


def _reports(server: Server) -> list[KeyReport]:
    return from_plain(server.admin.items("keys"), list[KeyReport])


def _refuse_if_needed(reports: Sequence[KeyReport], newest: str) -> None:
    if not any(key.id == newest and key.state is KeyState.SIGNING for key in reports):
        raise HotseatError(
            f"key {newest} does not sign yet; give it to the controllers, "
            'and wait until "hotseat keys list" says Signing'
        )
    for key in reports:
        if key.state is KeyState.TRUSTED and (key.instances or key.skipper):
            raise HotseatError(f"key {key.id} is still needed: {_remark(key)}; or give --force")


def _remark(key: KeyReport) -> str:
    remarks = []
    if key.missing_at:
        remarks.append(f"not yet read by {', '.join(key.missing_at)}")
    if key.state in (KeyState.TRUSTED, KeyState.RETIRED):
        if key.pools:
            remarks.append(f'replace its instances: "hotseat restart pool" {", ".join(key.pools)}')
        if key.skipper:
            remarks.append('Skipper\'s key comes from it: keep that with "hotseat keys skipper"')
    return "; ".join(remarks)
