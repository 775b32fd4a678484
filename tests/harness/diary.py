"""The app that notes when each request begins and ends, in each way that it can be served."""

import contextlib
import http.client
import sqlite3
import sys
from collections import Counter

from harness.manifests import APPS, function, pool
from harness.server import Answer
from harness.waiting import until
from hotseat.model.instances import Instance
from hotseat.model.values import from_json

KINDS = ("asgi", "wsgi", "exec", "http")
CODE = APPS / "diary"
WEBSOCKET = (
    "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
)
UPLOAD = "Content-Length: 1000000000\r\n"


class Diary:
    """Each kind has a function of that name. A test keeps apart from others by its tenant."""

    def __init__(self, folder):
        self.folder = folder
        self._env = {"DIARY": str(folder), "HOST": "127.0.0.1"}

    def pools(self):
        warm = {"min": 1}
        command = [sys.executable, str(CODE / "main.py")]
        return [
            pool(warm=warm),
            pool("exec", runtime="exec", warm=warm),
            pool("http", runtime="http", command=command, env=self._env, warm=warm),
        ]

    def function(self, kind, name=None, **spec):
        own = {"code": {"path": str(CODE)}, "env": self._env}
        served = {
            "asgi": own,
            "wsgi": {**own, "handler": "main:wsgi"},
            "exec": {**own, "pool": "exec", "command": [sys.executable, "main.py"]},
            "http": {"pool": "http"},
        }
        return function(
            name or kind, **{"concurrency": 1, "scale": {"max": 1}, **served[kind], **spec}
        )

    def entries(self, tenant):
        path = self.folder / tenant
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []

    def story(self, tenant):
        """Such as `+a -a +b`."""
        return " ".join(sign + name for sign, _, name in self.entries(tenant))

    def until_begun(self, tenant, name):
        until(lambda: f"+{name}" in self.story(tenant).split())

    def most_at_once(self, tenant, skipped=0):
        """By the pid of each instance, after some first entries."""
        running, most = Counter(), Counter()
        for number, (sign, pid, _) in enumerate(self.entries(tenant)):
            running[pid] += 1 if sign == "+" else -1
            if number >= skipped:
                most[pid] = max(most[pid], running[pid])
        return most


def record_of(server, tenant):
    """A tenant's only instance, with what the admin API does not show."""
    with contextlib.closing(sqlite3.connect(server.state / "hotseat.db")) as db:
        records = [
            from_json(body, Instance) for (body,) in db.execute("SELECT body FROM instances")
        ]
    [record] = [record for record in records if record.seat and record.seat.tenant == tenant]
    return record


def counts(server, tenant):
    """A seat's running and queued requests."""
    return [(seat["inFlight"], seat["queued"]) for seat in server.items("seats", tenant=tenant)]


def until_counted(server, tenant, running, queued):
    until(lambda: counts(server, tenant) == [(running, queued)])


def answer_on(connection):
    with connection:
        response = http.client.HTTPResponse(connection)
        response.begin()
        return Answer(response.status, response.headers, response.read())


def connect_to(server, router):
    """A connection that this one of several workers has accepted."""
    with contextlib.ExitStack() as others:
        for other in server.routers():
            if other != router:
                others.enter_context(server.frozen(other.pid))
        connection = server.connect(b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n")
        assert connection.recv(4096).endswith(b"ok\n")
    return connection


def head(function, tenant, query="", lines="", method="GET"):
    return (
        f"{method} /fn/{function}/?{query} HTTP/1.1\r\nHost: x\r\n"
        f"X-Hotseat-Tenant: {tenant}\r\n{lines}\r\n"
    ).encode()
