"""A real Kubernetes, run by lab/cluster.sh, and the ways into it. Benchmarks use it too."""

import contextlib
import http.client
import json
import os
import select
import shutil
import ssl
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from harness.lab_network import Network
from harness.server import Answer
from harness.waiting import until

PROJECT = Path(__file__).parents[2]
SCRIPT = PROJECT / "lab" / "cluster.sh"
CHART = PROJECT / "deploy" / "chart"
REGISTRY = "http://10.88.0.1:5000"  # in a node lab, for pods and for `Lab.http`
_KEEP_ALIVE_SECONDS = 30  # The API server allows 90.


class LabUnavailable(Exception):
    """This machine cannot run the lab; the message says why."""


@contextlib.contextmanager
def open_lab(mode):
    """An `api` or a `node` lab with the CRDs applied, which goes when the block or process ends.

    HOTSEAT_LAB_API or HOTSEAT_LAB_NODE may name the folder of one that is up, and that one stays.
    """
    with contextlib.ExitStack() as stack:
        named = os.environ.get(f"HOTSEAT_LAB_{mode.upper()}")
        folder = Path(named).resolve() if named else stack.enter_context(_started(mode))
        lab = stack.enter_context(contextlib.closing(Lab(folder)))
        assert lab.mode == mode, f"{folder} holds a lab of the mode {lab.mode}, not {mode}"
        lab.apply_crds()
        yield lab


@contextlib.contextmanager
def _started(mode):
    checked = subprocess.run([SCRIPT, "check", mode], capture_output=True, text=True)
    if checked.returncode:
        raise LabUnavailable(checked.stderr.strip())
    folder = Path(tempfile.mkdtemp(prefix="hotseat-lab-"))
    with (folder / "hold.log").open("w") as log:
        # In a session of its own, Ctrl-C cannot cut its clean-up short. That begins when its
        # input closes, so also after this process is killed.
        holder = subprocess.Popen(
            [SCRIPT, "hold", mode],
            env=os.environ | {"HOTSEAT_LAB_DIR": str(folder)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        )
    try:
        assert holder.stdout.readline() == b"ready\n", (folder / "hold.log").read_text()
        yield folder
    finally:
        holder.communicate(b"\n")
    assert holder.returncode == 0, (folder / "hold.log").read_text()
    shutil.rmtree(folder)


class Lab:
    """A lab that is up. `kubeconfig` is an administrator's, for any process on this machine."""

    def __init__(self, folder):
        self.folder = folder
        self.state = folder / "state"
        assert (self.state / "ready").exists(), f"no lab is up in {folder}"
        self.mode, self.token = self._read("mode"), self._read("admin.token")
        self.ca = self.state / "ca.crt"
        self._tls = ssl.create_default_context(cafile=self.ca)
        self._idle = []  # connections to the API server
        self._files = tempfile.TemporaryDirectory(dir=self.state)
        self.network = Network(int(self._read("init")))
        self.port = urlsplit(self._read("server")).port
        if self.mode == "node":
            self.port = self.network.forward("127.0.0.1", self.port)
        self.server = f"https://127.0.0.1:{self.port}"
        self.kubeconfig = self.kubeconfig_with(self.token)

    def _read(self, name):
        return (self.state / name).read_text().strip()

    def close(self):
        self._hang_up()
        self.network.close()
        self._files.cleanup()

    # Credentials.

    def kubeconfig_with(self, token):
        cluster = {"server": self.server, "certificate-authority": str(self.ca)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "user", "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "user"}}],
        }
        with tempfile.NamedTemporaryFile("w", dir=self._files.name, delete=False) as file:
            yaml.safe_dump(config, file)
        return Path(file.name)

    def token_of(self, service_account, namespace):
        return self.kubectl("create", "token", service_account, "-n", namespace).strip()

    # Commands.

    def script(self, *arguments, stdin="", status=0, env=None, timeout=300):
        """Run lab/cluster.sh on this lab. With `status=None` any exit status will do."""
        ambient = {
            name: value
            for name, value in os.environ.items()
            if name == "HOTSEAT_LAB_CACHE" or not name.startswith(("HOTSEAT_", "HELM_"))
        }
        done = subprocess.run(
            [SCRIPT, *map(str, arguments)],
            env=ambient | {"HOTSEAT_LAB_DIR": str(self.folder)} | (env or {}),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert status in (None, done.returncode), f"{arguments}: {done.stdout}{done.stderr}"
        return done

    def run(self, *command, **options):
        """Run a command inside, where this machine's files and the lab's addresses are."""
        return self.script("exec", *command, **options)

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", *arguments, **options).stdout

    def get(self, *arguments):
        """What `kubectl get` finds: `get("pods", "-n", "a")["items"]`."""
        return json.loads(self.kubectl("get", *arguments, "-o", "json"))

    def apply(self, *objects):
        self.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(objects))

    def apply_crds(self):
        if any((CHART / "crds").glob("*.yaml")):
            self.kubectl("apply", "--server-side", "--force-conflicts", "-f", CHART / "crds")
            definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
            until(lambda: all(map(_established, self.items(definitions))))
            # kubectl would go on believing the list of kinds that it read before.
            shutil.rmtree(self.state / "kubecache", ignore_errors=True)

    def hotseat_image(self):
        """Builds the image from src/ as it is now, gives it to the node, and returns its name."""
        return self.script("image").stdout.strip()

    @contextlib.contextmanager
    def api_server_down(self):
        """Kills the API server, and starts it again at the same address after the block."""
        self.script("stop-api")
        self._hang_up()
        try:
            yield
        finally:
            self.script("start-api")

    # Requests.

    def api(self, method, path, body=None, content_type="application/json"):
        """One call to the API server, far quicker than kubectl. `body` is sent as JSON."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type}
        client, text = self._connection(), None if body is None else json.dumps(body)
        answer = _exchange(client, method, path, headers, text)
        self._idle.append((client, time.monotonic() + _KEEP_ALIVE_SECONDS))
        return answer

    def _connection(self):
        """A handshake costs several times as much as a call."""
        with contextlib.suppress(IndexError):
            while True:
                client, good_until = self._idle.pop()
                if time.monotonic() < good_until and _is_open(client):
                    return client
                client.close()
        return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60, context=self._tls)

    def _hang_up(self):
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop()[0].close()

    def items(self, path):
        answer = self.api("GET", path)
        assert answer.status == 200, answer
        return answer.json["items"]

    def create_namespace(self, name, labels=None):
        """Returns once pods can be created in it."""
        metadata = {"name": name, "labels": labels or {}}
        answer = self.api("POST", "/api/v1/namespaces", {"metadata": metadata})
        assert answer.status == 201, answer
        account = f"/api/v1/namespaces/{name}/serviceaccounts/default"
        until(lambda: self.api("GET", account).status == 200)
        return name

    def http(self, host, port, target="/", *, method="GET", headers=None, body=None):
        """One request to a pod's or a Service's address."""
        client = http.client.HTTPConnection(host, port)
        client.sock = self.network.connect(host, port)
        with contextlib.closing(client):
            return _exchange(client, method, target, headers or {}, body)


def _established(definition):
    conditions = definition.get("status", {}).get("conditions") or []
    return any(c["type"] == "Established" and c["status"] == "True" for c in conditions)


def _exchange(client, method, target, headers, body):
    client.request(method, target, body, {k: v.encode() for k, v in headers.items()})
    response = client.getresponse()
    return Answer(response.status, response.headers, response.read())


def _is_open(client):
    if client.sock is None:
        return False
    poll = select.poll()
    poll.register(client.sock, select.POLLIN)
    return not poll.poll(0)
