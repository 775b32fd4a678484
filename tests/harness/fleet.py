"""Real controllers and routers, as processes, on the API server of an `api` lab."""

import contextlib
import functools
import itertools
import os
import re
import secrets
import signal
import socket
import subprocess
from collections import Counter

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from harness.api_relay import Relay
from harness.kubelet import Kubelet
from harness.manifests import function, pool
from harness.server import HOTSEAT, NO_AUTHORITIES, send
from harness.stand_in_pods import StandInPods
from harness.waiting import until
from hotseat.controller.shares import Shares
from hotseat.model.keys import Key, SeatKey
from hotseat.model.members import Member


class Role:
    def __init__(self, fleet, name, arguments):
        self.name = name
        self._log = fleet.folder / f"{name}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*HOTSEAT, *map(str, arguments)], env=fleet.env, stdout=log, stderr=log
            )

    @property
    def output(self):
        return self._log.read_text()

    def await_line(self, pattern):
        def found():
            assert self.process.poll() is None, self.output
            return re.search(pattern, self.output)

        return [int(number) for number in until(found, 90).groups()]

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(60)


class Fleet:
    """In a namespace of its own. Each controller calls the API server through its own `relay`."""

    def __init__(self, lab, folder):
        self.lab, self.folder = lab, folder
        self.namespace = lab.create_namespace(f"fleet-{secrets.token_hex(4)}")
        self.controllers, self.routers = {}, []
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("HOTSEAT_")}
        self.env |= NO_AUTHORITIES
        self.env |= {"HOTSEAT_TOKEN": "admin", "HOTSEAT_LINK_KEY": secrets.token_hex(8)}
        self._stack = contextlib.ExitStack()
        self.pods = self._stack.enter_context(StandInPods())
        self.kubelet = self._stack.enter_context(
            Kubelet(lab, self.namespace, ip=self.pods.address_for)
        )
        self._key = folder / "key.pem"
        self._key.write_bytes(
            Ed25519PrivateKey.generate().private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.PKCS8,
                serialization.NoEncryption(),
            )
        )

    def close(self):
        roles = [*self.routers, *self.controllers.values()]
        for role in roles:
            role.stop(signal.SIGKILL)
            print(f"--- {role.name}\n{role.output}")
        self._stack.close()
        self.lab.api("DELETE", f"/api/v1/namespaces/{self.namespace}")
        assert not [role.name for role in roles if "Traceback" in role.output]

    # Processes.

    def start_controllers(self, *names, apart=False, more=()):
        """`apart` gives each a ring of its own."""
        for name in names:
            system = (
                self.lab.create_namespace(f"{self.namespace}-{name}") if apart else self.namespace
            )
            running = Relay(self.lab).running()
            relay = self.pods.run(running.__aenter__())
            self._stack.callback(lambda r=running: self.pods.run(r.__aexit__(None, None, None)))
            kubeconfig = self.folder / f"{name}.kubeconfig"
            kubeconfig.write_text(
                self.lab.kubeconfig.read_text().replace(self.lab.server, relay.server)
            )
            arguments = [
                *("controller", "--host", "127.0.0.1", "--advertise", "127.0.0.1"),
                *("--api-port", 0, "--link-port", 0, "--name", name, "--image", "none"),
                *("--system-namespace", system, "--namespaces", self.namespace),
                *("--signing-key", self._key, "--kubeconfig", kubeconfig, *more),
            ]
            self.controllers[name] = Role(self, name, arguments)
            self.controllers[name].relay = relay
        for role in map(self.controllers.get, names):
            role.api_port, role.link_port = role.await_line(r"API at .*:(\d+), link at port (\d+)")
        running = [role for role in self.controllers.values() if role.process.poll() is None]
        for role in () if apart else running:
            until(lambda role=role: self.metric(role, "hotseat_controllers_linked") == len(running))

    def spawn_router(self, home):
        address = f"127.0.0.1:{self.controllers[home].link_port}"
        arguments = ["router", "--controller", address, "--port", 0]
        self.routers.append(Role(self, f"router-{len(self.routers)}", arguments))
        return self.routers[-1]

    def start_routers(self, *homes):
        routers = [*map(self.spawn_router, homes)]
        for router in routers:
            (router.port,) = router.await_line(r"serves on .*:(\d+)")
        return routers

    @contextlib.contextmanager
    def lagging(self, *names):
        """These controllers hear nothing from their watches meanwhile."""
        relays = [self.controllers[name].relay for name in names]
        self.pods.run(_call_each([relay.hold_watches for relay in relays]))
        try:
            yield
        finally:
            self.pods.run(_call_each([relay.free_watches for relay in relays]))

    # Resources.

    def declare(self, warm, *, pool_spec=None, **function_spec):
        """The pool `python` and the function `app`."""
        self.lab.apply(
            pool(namespace=self.namespace, warm={"min": warm}, **(pool_spec or {})),
            function(namespace=self.namespace, code={"inline": "app = None"}, **function_spec),
        )

    def await_warm(self, count):
        """Until every controller knows of the same warm instances, that many. Returns their names.

        Controllers that start together may each fill the pool, so no other may be unclaimed.
        """
        running = [role for role in self.controllers.values() if role.process.poll() is None]

        def agreed():
            pods = self.stored_pods("%21hotseat.dev/seat")
            names = {pod["metadata"]["name"] for pod in pods}
            views = ({i["name"] for i in self.instances(role, "Warm")} for role in running)
            return len(names) == count and all(view == names for view in views) and [names]

        for role in running:
            until(lambda role=role: self.items(role, "functions"))
        return until(agreed, 60)[0]

    def stored_pods(self, selector=""):
        return self.lab.items(f"/api/v1/namespaces/{self.namespace}/pods?labelSelector={selector}")

    def owner(self, key, names):
        """Whose key this is, in a ring of these controllers."""
        return next(name for name in names if _shares(name, tuple(names)).owns(key))

    def tenants_of(self, name, names, count):
        app = Key(self.namespace, "app")
        tenants = (f"tenant-{number}" for number in range(10_000))
        own = (t for t in tenants if self.owner(SeatKey(app, t), names) == name)
        return list(itertools.islice(own, count))

    # Looking on.

    def items(self, role, plural):
        headers = {"Authorization": "Bearer admin"}
        return send(role.api_port, "GET", f"/api/v1/{plural}", headers).json["items"]

    def instances(self, role, phase):
        return [i for i in self.items(role, "instances") if i["phase"] == phase]

    def metric(self, role, name):
        text = send(role.api_port, "GET", "/metrics", {}).body.decode()
        return float(re.search(rf"^{re.escape(name)} (.*)$", text, re.MULTILINE)[1])

    def claim_writes(self, name):
        """What the API server answered to this controller's claims: "won" or "lost"."""
        calls = self.controllers[name].relay.calls
        applies = [
            call
            for call in calls
            if call.is_a("PATCH", "pods") and "apply-patch" in call.request.content_type
        ]
        return Counter("lost" if b'"Failure"' in (c.answer or b"") else "won" for c in applies)

    # As a caller.

    def call(self, router, tenant, path="/"):
        headers = {"X-Hotseat-Function": f"app.{self.namespace}", "X-Hotseat-Tenant": tenant}
        return send(router.port, "POST", path, headers, b"")

    def begin(self, router, tenant, path="/"):
        connection = socket.create_connection(("127.0.0.1", router.port), timeout=60)
        target = f"/fn/app.{self.namespace}{path}"
        connection.sendall(
            f"GET {target} HTTP/1.1\r\nHost: x\r\nX-Hotseat-Tenant: {tenant}\r\n\r\n".encode()
        )
        return connection


@functools.cache
def _shares(name, names):
    shares = Shares(name)
    for member in names:
        shares.members.put(member, Member(name=member, host="", port=0))
    return shares


async def _call_each(functions):
    for each in functions:
        each()
