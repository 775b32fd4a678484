"""Every credential here is a canary: it is used, made to fail, and then looked for."""

import contextlib
import json
import sys

import psutil
import pytest

from harness import APPS, function, pool
from harness.registry import Registry, docker_config
from harness.server import send
from hotseat.model import manifest
from hotseat.model.errors import InvalidInput
from hotseat.model.redaction import redacted

CANARY = "c4nary"
PLAIN_SERVER = str(APPS / "plain_server")
QUIET = {"inline": "def app(environ, start):\n    start('200 OK', [])\n    return []\n"}


def command_lines(server):
    lines = []
    for process in (psutil.Process(server.process.pid), *server.descendants()):
        with contextlib.suppress(psutil.Error):
            lines.append(" ".join(process.cmdline()))
    return lines


def test_no_credential_reaches_a_log_an_event_an_error_or_a_command_line(up, tmp_path):
    sources = [{"file": "secrets.env"}, {"inherit": ["INHERITED"]}]
    secret = {"envFrom": sources, "env": {"OWN": f"{CANARY}-own"}}
    seen = []
    with Registry(tmp_path, auth=True) as registry:
        login = f"http://me:{CANARY}-password@{registry.host}"

        def fetched(name, url):
            return function(name, code={"url": url, "sha256": "0" * 64})

        server = up(
            pool(env={"SHARED": f"{CANARY}-pool"}, warm={"min": 1}),
            pool("exec", runtime="exec", env={"SHARED": f"{CANARY}-pool"}, warm={"min": 0}),
            function(code=QUIET, auth="token", **secret),
            function(
                "served",
                pool="exec",
                code={"path": PLAIN_SERVER},
                command=[sys.executable, "server.py"],
                **secret,
            ),
            function("broken", code={"inline": "raise RuntimeError"}, **secret),
            function("garbled", code=QUIET, envFrom=[{"file": "garbled.env"}]),
            function("stateful", code=QUIET, state="workspace"),
            fetched("refused", f"{login}/v2/?signature={CANARY}-query"),
            fetched("unreachable", f"http://me:{CANARY}@127.0.0.1:1/a.zip?signature={CANARY}"),
            arguments=[
                *("--access-log", "--log-level", "debug"),
                *("--registry", f"http://{registry.host}/x", "--registry-config", "docker.json"),
            ],
            env={
                "HOTSEAT_TOKEN": f"{CANARY}-admin",
                "HOTSEAT_READ_ONLY_TOKEN": f"{CANARY}-reader",
                "INHERITED": f"{CANARY}-inherited",
            },
            files={
                "secrets.env": f"FROM_FILE={CANARY}-file\n",
                "garbled.env": f'FINE=1\nKEY="{CANARY}-unclosed\n{CANARY} alone\n',
                "docker.json": docker_config(registry.host, password=CANARY).decode(),
            },
        )
        token = server.api("POST", "/api/v1/tokens?function=app&tenant=acme").json["token"]
        assert server.call(f"/?key={CANARY}", headers={"X-Hotseat-Token": token}).status == 200
        assert server.call(function="served").status == 200
        for name in ("broken", "garbled", "stateful", "refused", "unreachable"):
            seen.append(server.call(tenant="acme", function=name))
        for path in (f"/_hotseat/port/{token}/", f"/_hotseat/group/{token[:-2]}/a", f"/{token}"):
            seen.append(server.call(path, function=None))
        seen.append(server.call(headers={"X-Hotseat-Token": f"{CANARY}-caller"}))
        wrong = {"Authorization": f"Bearer {CANARY}-wrong"}
        seen.append(send(server.api_port, "GET", "/api/v1/pools", wrong))
        assert all(answer.status >= 400 for answer in seen), seen
        for plural in ("events", "seats", "instances", "findings"):
            seen.append(server.api("GET", f"/api/v1/{plural}"))
        seen.append(server.api("POST", "/api/v1/checks"))
        seen.append(server.api("GET", "/metrics"))
        conditions = [each["status"]["conditions"] for each in server.items("functions")]
        lines = command_lines(server)
        link_key = server.routers()[0].environ()["HOTSEAT_LINK_KEY"]
        assert server.stop() == 0

    logs = [path.read_text() for path in (server.state / "logs").rglob("*") if path.is_file()]
    answers = [f"{answer.headers}{answer.body.decode()}" for answer in seen]
    encoded = json.loads(docker_config("h", password=CANARY))["auths"]["h"]["auth"]
    assert "/_hotseat/port/" in server.output
    assert any("server.py" in line for line in lines)
    for text in (server.output, json.dumps(conditions), *answers, *lines, *logs):
        for canary in (CANARY, token[20:-20], link_key, encoded):
            assert canary not in text


@pytest.mark.parametrize(
    ("words", "env"),
    [
        (["up", "--port", "0", "--api-port", "0", "--registry", f"me:{CANARY}@127.0.0.1:1"], {}),
        (["get", "pools"], {"HOTSEAT_API": f"http://me:{CANARY}@127.0.0.1:1"}),
        (["get", "pools"], {"HOTSEAT_API": "ftp://127.0.0.1:1", "HOTSEAT_TOKEN": f"{CANARY}\x01"}),
    ],
)
def test_a_commands_refusal_does_not_repeat_a_credential(up, words, env):
    refused = up(start=False).cli(*words, env=env, status=2)

    assert refused.stderr
    assert CANARY not in refused.stdout + refused.stderr


@pytest.mark.parametrize(
    "spec",
    [
        {"env": {f"KEY={CANARY}": ""}},
        {"env": {"KEY": [CANARY]}},
        {"envFrom": [{"inherit": [f"KEY={CANARY}"]}]},
        {"code": {"oci": f"me:{CANARY}@registry.example/app"}},
        {"code": {"url": f"ftp://me:{CANARY}@files.example/app.zip"}},
    ],
)
def test_a_manifests_mistake_is_named_without_the_credential_in_it(spec):
    with pytest.raises(InvalidInput) as refused:
        manifest.read(json.dumps(function(**spec)).encode(), "app.json", None)

    assert f"spec.{next(iter(spec))}" in str(refused.value)
    assert CANARY not in str(refused.value)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at https://me:p@ss@host/a?sig=1 now", "at https://<hidden>@host/a?<hidden> now"),
        ("GET /_hotseat/port/v4.public.AAAAAAAAAAAAAAAA-_/x", "GET /_hotseat/port/<hidden>/x"),
        (
            "registry http://host/repo@sha256:00, or a@b?",
            "registry http://host/repo@sha256:00, or a@b?",
        ),
    ],
)
def test_redacting_hides_logins_queries_and_tokens_and_nothing_else(text, shown):
    assert redacted(text) == shown
