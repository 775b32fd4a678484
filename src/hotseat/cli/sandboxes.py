"""`hotseat exec` and `cp`"""

import contextlib
import os
import posixpath
import queue
import shutil
import signal
import sys
import termios
import threading
import tty
from collections.abc import Callable, Iterator

import click

from hotseat.cli import options
from hotseat.cli.connecting import Server, given_token, with_server
from hotseat.cli.options import option
from hotseat.client.processes import Process
from hotseat.client.sandbox import Sandbox
from hotseat.client.site import Site
from hotseat.model.errors import HotseatError, InvalidInput
from hotseat.model.keys import SeatKey, parse_key
from hotseat.model.text import quoted
from hotseat.model.values import Duration

_PIECE_BYTES = 256 * 1024
_SILENCE_SECONDS = 3600
_TIMED_OUT = 124
_ANY_SHELL = 'exec "$(command -v bash || echo sh)"'


def _sandbox(
    server: Server, function: str, tenant: str | None, namespace: str | None, router: str | None
) -> Sandbox:
    if tenant is None:
        raise click.UsageError("name the sandbox's tenant with --tenant")
    seat = SeatKey(parse_key(function, namespace), tenant)
    site = Site(server.api, given_token(), router, server.folder, _SILENCE_SECONDS, server.trust)
    return Sandbox(site, seat)


@click.command("exec")
@click.argument("function")
@click.argument("command", metavar="[-- COMMAND...]", nargs=-1)
@option("--tenant", type=options.read_tenant, metavar="TENANT", help="The tenant.")
@options.namespace
@option("-i", "--interactive", is_flag=True, help="Pass standard input on.")
@option("-t", "--tty", "terminal", is_flag=True, help="Give the command a terminal.")
@option("--cwd", metavar="DIR", help="Where it starts. Default: the workspace.")
@options.duration("--timeout", default="0s", help="End it and all it has started; 0s is never.")
@options.router
@with_server
def exec_(
    server: Server,
    function: str,
    command: tuple[str, ...],
    tenant: str | None,
    namespace: str | None,
    interactive: bool,
    terminal: bool,
    cwd: str | None,
    timeout: Duration,
    router: str | None,
) -> None:
    """Run a command in a sandbox, and exit with its status; 124 after --timeout.

    \b
      hotseat exec sandbox --tenant acme -- ls -l
      hotseat exec sandbox --tenant acme -it
    """
    box = _sandbox(server, function, tenant, namespace, router)
    if not command and not interactive:
        raise click.UsageError("give a command after --, or -it for a shell")
    with (
        box.stream(
            command or _ANY_SHELL,
            cwd=cwd,
            env={"TERM": os.environ["TERM"]} if terminal and "TERM" in os.environ else None,
            timeout=timeout.seconds or None,
            terminal=_size() if terminal else None,
            open_input=interactive,
        ) as stream,
        _raw() if terminal and interactive and os.isatty(0) else contextlib.nullcontext(),
    ):
        if interactive:
            _in_background(lambda: _pass_input(stream.process))
        if terminal:
            _pass_sizes(stream.process)
        for chunk in stream:
            outlet = sys.stdout.buffer if chunk.stream == "stdout" else sys.stderr.buffer
            outlet.write(chunk.data)
            outlet.flush()
    if stream.timed_out:
        click.echo(f"the command was ended after {timeout}", err=True)
    sys.exit(_TIMED_OUT if stream.timed_out else stream.exit_code)


def _size() -> tuple[int, int]:
    columns, rows = shutil.get_terminal_size()
    return rows, columns


@contextlib.contextmanager
def _raw() -> Iterator[None]:
    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)


def _in_background(work: Callable[[], None]) -> None:
    def quietly() -> None:
        with contextlib.suppress(HotseatError):  # The output's end tells of the same.
            work()

    threading.Thread(target=quietly, daemon=True).start()


def _pass_input(process: Process) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(0, _PIECE_BYTES):
            if not process.write(data):
                return
    process.write(close=True)


def _pass_sizes(process: Process) -> None:
    changes: queue.SimpleQueue[bool] = queue.SimpleQueue()
    signal.signal(signal.SIGWINCH, lambda *_: changes.put(True))

    def resize() -> None:
        while changes.get():
            process.resize(*_size())

    _in_background(resize)


@click.command()
@click.argument("function")
@click.argument("source")
@click.argument("target")
@options.tenant
@options.namespace
@options.router
@with_server
def cp(
    server: Server,
    function: str,
    source: str,
    target: str,
    tenant: str | None,
    namespace: str | None,
    router: str | None,
) -> None:
    """Copy a file or a folder to or from a sandbox, whose path begins with a colon.

    As with `cp -r`, a target that is a folder receives the source under its own name. Links are
    left out. `-` is standard input or output.

    \b
      hotseat cp sandbox --tenant acme data.csv :
      hotseat cp sandbox --tenant acme :results ./results
    """
    if source.startswith(":") == target.startswith(":"):
        raise click.UsageError("begin exactly one of the paths with a colon, as in :data.csv")
    box = _sandbox(server, function, tenant, namespace, router)
    if source.startswith(":"):
        skipped = _download(box, source[1:] or ".", target)
    else:
        skipped = _upload(box, source, target[1:] or ".")
    for path in skipped:
        click.echo(f"left out {quoted(path)}", err=True)


def _upload(box: Sandbox, source: str, target: str) -> list[str]:
    if source == "-":
        box.files.write(target, sys.stdin.buffer)
        return []
    if not os.path.exists(source):
        raise InvalidInput(f"{quoted(source)}: no such file or folder")
    if target.endswith("/") or (
        box.files.exists(target) and box.files.stat(target).kind == "folder"
    ):
        target = posixpath.join(target, _name(source))
    return box.files.upload(source, target)


def _download(box: Sandbox, source: str, target: str) -> list[str]:
    if target == "-":
        sys.stdout.buffer.writelines(box.files.stream(source))
        return []
    if target.endswith("/") or os.path.isdir(target):
        target = os.path.join(target, _name(source))
    return box.files.download(source, target)


def _name(path: str) -> str:
    name = posixpath.basename(path.rstrip("/"))
    return "." if name == ".." else name
