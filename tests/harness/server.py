import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass
from email.message import Message
from functools import partial
from urllib.parse import urlencode, urlsplit

import psutil
import yaml

from harness.waiting import alive, until

HOTSEAT = [sys.executable, "-m", "hotseat"]
# A test names what it trusts. Reading the machine's authorities takes a tenth of a start.
NO_AUTHORITIES = {"SSL_CERT_FILE": os.devnull}


@dataclass(repr=False)
class Answer:
    status: int
    headers: Message
    body: bytes

    def __repr__(self):
        return f"<{self.status} {self.body[:300]!r}>"

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def instance(self):
        return self.headers["X-Hotseat-Instance"]

    @property
    def start(self):
        return self.headers["X-Hotseat-Start"]

    @property
    def error(self):
        return self.headers["X-Hotseat-Error"]


def send(port, method, target, headers, body=None, tls=None):
    kind = partial(http.client.HTTPSConnection, context=tls) if tls else http.client.HTTPConnection
    with contextlib.closing(kind("127.0.0.1", port, timeout=60)) as client:
        client.request(method, target, body, {k: v.encode() for k, v in headers.items()})
        response = client.getresponse()
        return Answer(response.status, response.headers, response.read())


class Up:
    """One project folder with its `hotseat.yaml`, its state folder, and `hotseat up` in it."""

    def __init__(self, folder, env=None):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.state = folder / ".hotseat"
        self.process = None
        self.tls = None  # a client's context, for a server that speaks TLS
        # No ambient variable may point a command at another server.
        self.env = {
            k: v for k, v in os.environ.items() if not k.startswith(("HOTSEAT_", "NOTIFY_"))
        }
        self.env |= NO_AUTHORITIES | (env or {})

    # Its files.

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def declare(self, *resources):
        self.write("hotseat.yaml", yaml.safe_dump_all(resources))

    @property
    def output(self):
        return (self.folder / "up.log").read_text()

    # Its life.

    def start(self, *arguments):
        """Return once it says that it is ready."""
        with (self.folder / "up.log").open("a") as log:
            self.process = subprocess.Popen(
                [*HOTSEAT, "up", "--port", "0", "--api-port", "0", *arguments],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        until(self._ready, 60)
        return self

    def _ready(self):
        assert self.process.poll() is None, self.output
        try:
            announced = json.loads((self.state / "server.json").read_text())
        except FileNotFoundError:
            return False
        if announced["pid"] != self.process.pid:
            return False
        self.port, self.api_port = (urlsplit(announced[key]).port for key in ("router", "api"))
        self.token = self.env.get("HOTSEAT_TOKEN") or (self.state / "token").read_text().strip()
        return send(self.api_port, "GET", "/readyz", {}, tls=self.tls).status == 200

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(60)

    def close(self):
        """Leave nothing running, and fail if Hotseat's own code raised."""
        if self.process is None:
            return
        if self.process.poll() is None:
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(2)
            self.process.kill()
        if self.process.wait() != 0:
            self.cli("down")
        assert "/src/hotseat/" not in self.output, self.output

    def kill(self, pid):
        """SIGKILL one of this server's processes, and wait until it is gone."""
        os.kill(pid, signal.SIGKILL)
        until(lambda: not alive(pid))

    @contextlib.contextmanager
    def frozen(self, pid):
        process = psutil.Process(pid)
        process.suspend()
        try:
            until(lambda: process.status() == psutil.STATUS_STOPPED)
            yield
        finally:
            process.resume()

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def routers(self):
        children = psutil.Process(self.process.pid).children()
        found = []
        for child in children:
            with contextlib.suppress(psutil.Error):
                found += [child] if "router" in child.cmdline() else []
        return found

    # As a caller.

    def call(self, path="/", tenant=None, *, function="app", method="GET", headers=None, body=None):
        """With `function=None`, the path and headers alone address the request."""
        sent = {"X-Hotseat-Function": function, "X-Hotseat-Tenant": tenant, **(headers or {})}
        return send(
            self.port,
            method,
            path,
            {k: v for k, v in sent.items() if v is not None},
            body,
            self.tls,
        )

    def connect(self, data=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=30)
        connection = self.tls.wrap_socket(connection) if self.tls else connection
        connection.sendall(data)
        return connection

    def begin(self, path="/", tenant="default", function="app"):
        """Send a GET, and leave reading its answer to the test."""
        head = f"GET /fn/{function}{path} HTTP/1.1\r\nHost: x\r\nX-Hotseat-Tenant: {tenant}\r\n\r\n"
        return self.connect(head.encode())

    # As an operator.

    def api(self, method, path, body=None):
        return send(
            self.api_port, method, path, {"Authorization": f"Bearer {self.token}"}, body, self.tls
        )

    def items(self, plural, **query):
        answer = self.api("GET", f"/api/v1/{plural}?{urlencode(query)}")
        assert answer.status == 200, answer
        return answer.json["items"]

    def instances(self, phase, **query):
        return [i for i in self.items("instances", **query) if i["phase"] == phase]

    def reasons(self, **query):
        return [event["reason"] for event in self.items("events", **query)]

    def messages(self, reason, **query):
        return [e["message"] for e in self.items("events", **query) if e["reason"] == reason]

    def ready(self, plural, name, namespace="default"):
        """The Ready condition; an empty one until the controller has seen the resource's spec."""
        resource = self.api("GET", f"/api/v1/{plural}/{namespace}/{name}").json
        status = resource.get("status")
        if not status or status["observedGeneration"] != resource["metadata"]["generation"]:
            return {"status": None, "reason": None, "message": ""}
        return next(c for c in status["conditions"] if c["type"] == "Ready")

    def cli(self, *arguments, stdin=None, status=0, env=None):
        done = subprocess.run(
            [*HOTSEAT, *arguments],
            cwd=self.folder,
            env=self.env | (env or {}),
            input=stdin or "",
            capture_output=True,
            text=True,
            timeout=90,
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "/src/hotseat/" not in done.stderr, done.stderr
        return done

    def call_once_known(self, **address):
        """An apply that does not wait can end before the router has heard of the function."""

        def answered():
            answer = self.call(**address)
            return [] if answer.error == "unknown-function" else [answer]

        return until(answered)[0]

    def apply_now(self, *resources):
        """Without the command's start-up. Only for resources that name no file."""
        answer = self.api("POST", "/api/v1/apply", json.dumps(resources))
        assert answer.status == 200, answer

    def apply(self, *resources, wait=True, status=0):
        flags = ["--wait"] if wait else []
        return self.cli(
            "apply", "-f", "-", *flags, stdin=yaml.safe_dump_all(resources), status=status
        )
