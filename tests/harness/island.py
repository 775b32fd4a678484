"""A machine of the test's own making: its network, its resolver and an ordinary user.

`python -m harness.island FOLDER`, in new network and mount namespaces, prints what tenants of a
`hotseat up` there can reach, as JSON.
"""

import json
import os
import socket
import stat
import subprocess
import sys
import threading
from pathlib import Path

import hotseat
from harness.debian import cache_folder
from harness.jails import SERVER, connecting, inmates, inside, reading
from harness.server import Up

NOBODY = 65534
OWN, REMOTE, RESOLVER = "198.51.100.1", "203.0.113.1", "127.0.0.53"
SLIRP_GATEWAY, SLIRP_RESOLVER = "10.0.2.2", "10.0.2.3"


def run(*command):
    subprocess.run(command, check=True)


def make_network(folder):
    run("ip", "link", "set", "lo", "up")
    run("ip", "address", "add", f"{OWN}/32", "dev", "lo")
    # Answered here, though no interface has it: the stand-in for another machine.
    run("ip", "route", "add", "local", f"{REMOTE}/32", "dev", "lo")
    (folder / "resolv.conf").write_text(f"nameserver {RESOLVER}\n")
    run("mount", "--bind", folder / "resolv.conf", "/etc/resolv.conf")
    resolver = socket.socket(type=socket.SOCK_DGRAM)
    resolver.bind((RESOLVER, 53))
    threading.Thread(target=resolve, args=[resolver], daemon=True).start()


def resolve(resolver):
    """Every name is `REMOTE`."""
    while True:
        query, asker = resolver.recvfrom(512)
        question = query[12 : query.index(b"\0", 12) + 5]
        record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(REMOTE)
        records = [record] if question[-4:-2] == b"\0\1" else []
        head = query[:2] + b"\x81\x80\0\1\0" + bytes([len(records)]) + b"\0\0\0\0"
        resolver.sendto(head + question + b"".join(records), asker)


def become_nobody(folder):
    """With the usual /dev/net/tun, and a way to what this test runs from."""
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/dev/net")
    os.mknod("/dev/net/tun", stat.S_IFCHR, os.makedev(10, 200))
    os.chmod("/dev/net/tun", 0o666)
    sources = Path(hotseat.__file__).parents[1], Path(__file__).parents[1]
    needed = {*sources, Path(sys.prefix), Path(sys.base_prefix), cache_folder()}
    for path, descriptor in [(path, os.open(path, os.O_PATH)) for path in sorted(needed)]:
        for above in reversed(path.parents):
            if above.exists() and not above.stat().st_mode & stat.S_IXOTH:
                run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", above)
        if not path.exists():
            path.mkdir(parents=True)
            run("mount", "-c", "--bind", f"/proc/{os.getpid()}/fd/{descriptor}", path)
    os.chown(folder, NOBODY, NOBODY)
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)


def look_around(folder):
    (folder / "secret").write_text("private")
    server = Up(folder / "project", {"HOME": str(folder)})
    server.write("server.py", SERVER["server.py"])
    server.declare(
        *inmates("python", "none", name="plain"),
        *inmates("python", name="closed"),
        *inmates("python", name="outbound", network="outbound"),
        *inmates("http", name="outbound-http", network="outbound"),
    )
    server.start()
    try:
        with socket.create_server(("0.0.0.0", 0)) as listener:
            port = listener.getsockname()[1]
            probes = {
                "remote": connecting(port, REMOTE),
                "remote by name": connecting(port, "remote.test"),
                "own address": connecting(port, OWN),
                "loopback": connecting(port),
                "admin API": connecting(server.api_port),
                "home": reading(folder / "secret"),
                "state": f"result = bool(open({str(server.state / 'token')!r}).read())",
            }
            names = "plain", "closed", "outbound", "outbound-http"
            seen = {n: {k: inside(server, n, probe) for k, probe in probes.items()} for n in names}
            seen["loopback by way of slirp"] = [
                inside(server, "outbound", connecting(port, address, seconds=2))
                for address in (SLIRP_GATEWAY, SLIRP_RESOLVER)
            ]
            return seen | {"user": server.state.stat().st_uid}
    finally:
        server.close()


if __name__ == "__main__":
    os.umask(0o022)
    make_network(place := Path(sys.argv[1]))
    if "--as-nobody" in sys.argv:
        become_nobody(place)
    print(json.dumps(look_around(place)))
