"""The `hotseat` command."""

import contextlib
import importlib
import os
import sys

import click

from hotseat import __version__
from hotseat.cli.loading import loading
from hotseat.cli.signals import exit_on_stop_signal
from hotseat.model.errors import HotseatError, InvalidInput

# Imported on demand: a router should not carry the admin API, nor `get` wait for it to load.
_COMMANDS = {
    "init": "init",
    "up": "up",
    "down": "down",
    "apply": "changing",
    "get": "showing",
    "describe": "showing",
    "dashboard": "dashboard",
    "delete": "changing",
    "restart": "changing",
    "invoke": "calling",
    "logs": "calling",
    "token": "calling",
    "keys": "keys",
    "exec": "sandboxes",
    "cp": "sandboxes",
    "hibernate": "sleeping",
    "wake": "sleeping",
    "fork": "sleeping",
    "snapshot": "snapshots",
    "doctor": "doctor",
    "completion": "completion",
    "replay": "replay",
    "import": "importing",
    "controller": "controller",
    "router": "router",
    "agent": "agent",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        with loading():
            module = importlib.import_module(f"hotseat.cli.{_COMMANDS[cmd_name]}")
        # Some names are Python's own.
        command: click.Command = getattr(module, cmd_name, None) or getattr(module, f"{cmd_name}_")
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand as error:  # Click suggests only commands that are loaded.
            name = error.command_name
            raise click.NoSuchCommand(name, possibilities=_COMMANDS, ctx=ctx) from None


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="hotseat")
def hotseat() -> None:
    """Give every tenant a server of its own.

    Every option can also be set as a variable: --state-dir as HOTSEAT_STATE_DIR, and so on.
    """


def _open_closed_streams() -> None:
    """Else the next file or socket would get a closed stream's number, and its output."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), number)
            os.set_inheritable(number, True)
            setattr(sys, name, os.fdopen(number, "w" if number else "r"))


def main() -> None:
    if sys.argv[1:2] == ["up"]:
        exit_on_stop_signal()
    _open_closed_streams()
    if sys.argv[1:2] == ["__complete"]:
        from hotseat.cli.completing import complete

        complete(hotseat, sys.argv[2:])
        return
    try:
        hotseat(prog_name="hotseat")
    except HotseatError as error:
        click.echo(error, err=True)
        sys.exit(2 if isinstance(error, InvalidInput) else 1)
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        click.echo(f"{place}{error.strerror or error}", err=True)
        with contextlib.suppress(OSError):
            sys.stdout.close()  # If it is what failed, flushing it at exit would fail again.
        sys.exit(1)
