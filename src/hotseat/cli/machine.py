"""What a server process asks of the operating system."""

import asyncio
import contextlib
import ctypes
import errno
import os
import resource
import signal
import socket
import sys
import threading
import time
from pathlib import Path

from hotseat.cli.activation import inherited_listener
from hotseat.model.errors import HotseatError, InvalidInput
from hotseat.model.text import quoted
from hotseat.proxy.server import BACKLOG
from hotseat.proxy.tls import Certificate

# A router that was killed a moment ago may not have let go yet.
_BIND_SECONDS = 0.5
_PR_SET_PDEATHSIG = 1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_TRIM_SECONDS = 30


def listen(host: str, port: int, flag: str) -> socket.socket:
    if inherited := inherited_listener(port):
        return inherited
    deadline = time.monotonic() + _BIND_SECONDS
    ipv6 = ":" in host
    while True:
        try:
            return socket.create_server(
                (host.strip("[]"), port),
                family=socket.AF_INET6 if ipv6 else socket.AF_INET,
                backlog=BACKLOG,
                dualstack_ipv6=ipv6 and socket.has_dualstack_ipv6(),
            )
        except TypeError:
            raise InvalidInput(f"--host: {quoted(host)} is not a host name or an address") from None
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                at_port = error.errno in (errno.EADDRINUSE, errno.EACCES)
                cause = (
                    os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
                )
                raise HotseatError(
                    f"cannot listen on {host}:{port}: {cause}; "
                    f"choose another with {flag if at_port else '--host'}"
                ) from None
        time.sleep(0.02)


def url_of(listener: socket.socket, tls: Certificate | None = None) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    scheme = "https" if tls else "http"
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def output_files() -> list[Path]:
    """The files that standard output and error go to, where the system tells."""
    paths = (Path(os.path.realpath(f"/proc/self/fd/{number}")) for number in (1, 2))
    return [path for path in paths if os.path.isfile(path)]


def raise_open_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (1 << 20, 10_240):  # The second is the most that macOS is sure to allow.
        with contextlib.suppress(ValueError, OSError):
            limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, limit), hard))
            return


def keep_freed_memory() -> None:
    """Each read of a large body is a 256 KiB allocation. By default glibc returns those to the
    kernel, and the page faults that follow cost more than the copying."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 1 << 20)
        mallopt(_M_TRIM_THRESHOLD, 8 << 20)


def return_freed_memory(every_seconds: float = _TRIM_SECONDS) -> None:
    """Now, and again for as long as the event loop runs. A large dict whose keys come and go is
    rebuilt elsewhere from time to time, and glibc keeps each hole that this leaves in the heap."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        loop = asyncio.get_running_loop()

        def again() -> None:
            trim(ctypes.c_size_t(0))
            loop.call_later(every_seconds, again)

        again()


def die_with_parent() -> None:
    """Exit as soon as standard input closes, and on Linux even while stopped by a signal."""

    def wait() -> None:
        while os.read(0, 1):
            pass
        os._exit(1)

    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    threading.Thread(target=wait, daemon=True).start()


def notify_systemd(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
            sock.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)
