"""A jail's network namespace: entering it, and giving it a way out."""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
from collections.abc import Iterable

import psutil

# Where slirp4netns answers for this machine's resolver.
RESOLVER = "10.0.2.3"

_GATEWAY = "10.0.2.2"
_SLIRP_OPTIONS = (
    *("--configure", "--mtu=65520", "--disable-host-loopback"),
    *("--enable-seccomp", "--netns-type=path"),
)
# Clouds hand out the machine's credentials there.
_LINK_LOCAL = "169.254.0.0", 16
_NS_GET_USERNS = 0xB701
_RTM_NEWROUTE, _CREATE_AND_CONFIRM = 24, 0x405
_MAIN_TABLE, _STATIC, _PROHIBIT, _DESTINATION = 254, 4, 8, 1


def join(pid: int, slirp: str | None) -> subprocess.Popen[bytes] | None:
    """From now on this process's new sockets are in the network of that one; those it has stay
    where they are. It must have one thread. Gives the way out, if any. Raises OSError."""
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    owner = fcntl.ioctl(network, _NS_GET_USERNS)
    barred = [_LINK_LOCAL, *((address, 32) for address in _own_addresses())] if slirp else []
    _enter(owner)
    # Between the two: it may now build its own sandbox, and still has this machine's network.
    way_out = _start_slirp(slirp, network) if slirp else None
    _enter(network)
    _prohibit(barred)
    return way_out


def _enter(namespace: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, 0):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), "setns")
    os.close(namespace)


def _own_addresses() -> set[str]:
    """A server that listens on all of them is as private as one on the loopback."""
    return {
        each.address
        for addresses in psutil.net_if_addrs().values()
        for each in addresses
        if each.family == socket.AF_INET and not each.address.startswith("127.")
    } - {RESOLVER, _GATEWAY}


def _start_slirp(program: str, network: int) -> subprocess.Popen[bytes]:
    ready, its_ready = os.pipe()
    its_exit, _ = os.pipe()  # The other end closes with this process, and ends it.
    options = [f"--ready-fd={its_ready}", f"--exit-fd={its_exit}"]
    # Its sandbox has only these two, and it must read which resolver to ask.
    if os.path.realpath("/etc/resolv.conf").startswith(("/etc/", "/run/")):
        options.append("--enable-sandbox")
    options += [f"/proc/self/fd/{network}", "tap0"]
    with open(
        os.memfd_create("slirp", os.MFD_ALLOW_SEALING | os.MFD_CLOEXEC), "w+", errors="replace"
    ) as said:
        process = subprocess.Popen(
            [program, *_SLIRP_OPTIONS, *options],
            env={},
            stdout=subprocess.DEVNULL,
            stderr=said,
            pass_fds=[network, its_ready, its_exit],
            start_new_session=True,
        )
        os.close(its_ready)
        os.close(its_exit)
        if not os.read(ready, 1):
            said.seek(0)
            raise OSError(f"slirp4netns failed: {said.read().strip()}")
        # A tenant can make it complain without end.
        fcntl.fcntl(said, fcntl.F_ADD_SEALS, fcntl.F_SEAL_GROW)
    os.close(ready)
    return process


def _prohibit(networks: Iterable[tuple[str, int]]) -> None:
    """The tenant has no capability with which to change a route, or to send past one."""
    for address, bits in networks:
        route = struct.pack(
            "8BI", socket.AF_INET, bits, 0, 0, _MAIN_TABLE, _STATIC, 0, _PROHIBIT, 0
        )
        route += struct.pack("HH4s", 8, _DESTINATION, socket.inet_aton(address))
        head = struct.pack("IHHII", 16 + len(route), _RTM_NEWROUTE, _CREATE_AND_CONFIRM, 0, 0)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as kernel:
            kernel.send(head + route)
            if number := -struct.unpack_from("i", kernel.recv(4096), 16)[0]:
                raise OSError(number, os.strerror(number), f"a route for {address}")
