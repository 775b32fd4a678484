"""The containers of a real pod manifest, run as processes on loopback."""

import asyncio
import contextlib
import json
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from harness.artifacts import closing
from harness.registry import private_pem
from harness.server import send
from harness.waiting import until
from hotseat.backends.kubernetes.pod_spec import PodSettings, pod_for
from hotseat.controller.agents import PodAgents
from hotseat.model.functions import Program
from hotseat.model.instances import Claim, Instance, Phase, Start
from hotseat.model.keys import Key, SeatKey
from hotseat.model.pools import PoolSpec
from hotseat.model.values import from_plain, now
from hotseat.wire.keyring import Keyring
from hotseat.wire.tokens import Audience, Signer

SIGNER = Signer(private_pem(Ed25519PrivateKey.generate()))
SETTINGS = PodSettings("hotseat:test", SIGNER.public_pem)
POOL = Key("team", "pool")


def manifest(**spec):
    return pod_for("pod-1", POOL, from_plain(spec, PoolSpec), SETTINGS)


def program(**fields):
    return from_plain({"pool": POOL.name, **fields}, Program)


def as_kubelet_expands(text, env):
    def fill(match):
        return "$" if match[1] is None else env.get(match[1], match[0])

    return re.sub(r"\$\$|\$\(([^)]*)\)", fill, text)


@contextlib.contextmanager
def reserved_port():
    """Nobody is given this port, though a server that sets SO_REUSEADDR can listen on it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


class Pod:
    """With `mounted` the app has the workspace as a mount, by which its agent knows it."""

    def __init__(self, folder, mounted=False, **spec):
        self._mounts = mounted
        self.manifest = manifest(**{"image": "app:test", **spec})
        self.spec = from_plain(spec, PoolSpec)
        self.folder, self.private = folder / "shared", folder / "private"
        for path in (self.folder / "code", self.folder / "workspace", self.private):
            path.mkdir(parents=True)
        self._log = folder / "log"
        self._held = contextlib.ExitStack()
        self.port, self.agent_port = (self._held.enter_context(reserved_port()) for _ in "ab")
        self.gate_port = self._held.enter_context(reserved_port())
        self.identity = Audience(POOL.namespace, "pod-1", secrets.token_hex(8))
        self.secret = secrets.token_hex(16)
        self.app = self.agent = None

    def start(self):
        self.start_agent()
        self.start_app()
        until(lambda: self.ask("/ready") == 200)
        return self

    def start_agent(self):
        (container,) = self.manifest["spec"]["initContainers"]
        moved = {
            "HOTSEAT_PORT": self.agent_port,
            "HOTSEAT_APP_PORT": self.port,
            "HOTSEAT_GATE_PORT": self.gate_port,
            "HOTSEAT_STATE_DIR": self.private,
        }
        self.agent = self._run(container, moved)
        until(lambda: self.ask("/claim"))

    def start_app(self):
        self.app = self._run(self.manifest["spec"]["containers"][0], {"PORT": self.port})

    def announce_deletion(self):
        (container,) = self.manifest["spec"]["initContainers"]
        hook = container["lifecycle"]["preStop"]["exec"]["command"]
        subprocess.run([word.replace("/tmp", str(self.private)) for word in hook], check=True)

    def stop_agent(self):
        self.agent.terminate()
        assert self.agent.wait(30) == 0

    def _run(self, container, moved):
        fields = {f"metadata.{name}": value for name, value in self.identity._asdict().items()}
        fields["status.podIP"] = "127.0.0.1"
        env = {"PATH": f"{os.path.dirname(sys.executable)}:{os.defpath}", "LANG": "C.UTF-8"}
        env |= {name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ}
        for variable in container["env"]:
            if source := variable.get("valueFrom"):
                value = fields[source["fieldRef"]["fieldPath"]]
            else:
                value = as_kubelet_expands(self._mounted(variable["value"]), env)
            env[variable["name"]] = str(moved.get(variable["name"], value))
        command = [as_kubelet_expands(self._mounted(word), env) for word in container["command"]]
        if "hotseat.runtime.pod" in command:
            setup = {**json.loads(command[-1]), "folder": str(self.folder), "host": "127.0.0.1"}
            command[-1] = json.dumps(setup)
        if self._mounts and container["name"] == "app":
            script = 'mount --bind "$0" "$0" && cd "$PWD" && exec "$@"'
            unshare = ["unshare", "-m" if os.geteuid() == 0 else "-rm"]
            command = [*unshare, "sh", "-c", script, str(self.folder / "workspace"), *command]
        with self._log.open("ab") as log:
            process = subprocess.Popen(
                command,
                env=env,
                cwd=self._mounted(container.get("workingDir", "/")),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._held.callback(kill, process)
        return process

    def _mounted(self, text):
        return re.sub(r"^/hotseat\b", str(self.folder), text)

    def close(self):
        self._held.close()

    @property
    def output(self):
        return self._log.read_text() if self._log.exists() else ""

    def instance(self, tenant="acme"):
        seat = SeatKey(Key(POOL.namespace, "fn"), tenant)
        return Instance(
            name=self.identity.name,
            uid=self.identity.uid,
            pool=POOL,
            pool_revision="1",
            runtime=self.spec.runtime,
            readiness_path=self.spec.readiness_path,
            phase=Phase.CLAIMED,
            since=now(),
            created_at=now(),
            host="127.0.0.1",
            port=self.port,
            agent_port=self.agent_port,
            claim=Claim(seat=seat, revision="1", secret=self.secret, start=Start.CLAIMED),
        )

    def assign(self, program, env=None, *, instance=None, signer=SIGNER, registry=None, own=None):
        """As a controller does. `own` is the namespace's Docker config."""

        async def call():
            async with closing(pod_agents(signer, registry, own)) as agents:
                await agents.assign(instance or self.instance(), program, env or {})

        asyncio.run(call())

    def ask(self, path):
        """The agent's status; None while it does not listen."""
        try:
            return send(self.agent_port, "GET", path, {}).status
        except ConnectionError:
            return None

    def get(self, target="/", **headers):
        return send(self.port, "GET", target, {"X-Hotseat-Claim": self.secret, **headers})


def keyring_of(signer=SIGNER):
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(signer.private_pem)
        keys = Keyring(Path(file.name))
        keys.reload()
    return keys


def pod_agents(signer=SIGNER, registry=None, own=None):
    async def docker_config_of(namespace):
        return own if namespace == POOL.namespace else None

    return PodAgents(keyring_of(signer), registry, docker_config_of)


def kill(process):
    """As when a container is killed: nothing in it is left."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
