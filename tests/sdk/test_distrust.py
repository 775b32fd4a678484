"""The SDK and a tenant that does not play along, and a server that does not stay put."""

from urllib.request import urlopen

import pytest

import hotseat
from harness import function, pool, until
from hotseat.backends.local.state_folder import StateFolder
from hotseat.client import sandbox

# It answers with its tenant's name. A number is the pause between events that never end.
LIAR = """
import time
def app(environ, start_response):
    start_response("200 OK", [])
    tenant = environ["HTTP_X_HOTSEAT_TENANT"]
    while tenant[0].isdigit():
        yield b"{}\\n"
        time.sleep(float(tenant))
    yield tenant.encode() + b"\\n"
"""


@pytest.fixture
def box(server, request):
    with hotseat.Client(token=server.token, state_dir=server.state, namespace="default") as client:
        yield (box := client.sandbox(request.node.name))
        box.delete()


def test_no_installations_state_folder_is_uploaded(box, tmp_path):
    with (other := StateFolder(tmp_path / "other")).hold():
        other.ensure_token()

    assert (
        box.files.upload(tmp_path, "all") == box.files.upload(other.root, "it") == [str(other.root)]
    )
    assert box.files.list("all") == []


def test_a_download_stops_at_its_limit(box, tmp_path):
    box.run("mkdir out; truncate -s 2M out/a out/b")

    with pytest.raises(hotseat.InvalidInput, match="limit"):
        box.files.download("out", tmp_path, max_bytes=3 << 20)

    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_a_redirect_stays_behind_the_ports_url(box):
    box.files.write("site/index.html", "found")
    box.start("python -m http.server 3000")
    until(
        lambda: (
            box.run(
                "python -c \"import socket; socket.create_connection(('127.0.0.1', 3000))\""
            ).exit_code
            == 0
        )
    )

    with urlopen(f"{box.url(3000)}site") as page:
        assert page.read() == b"found"


def test_an_exported_sandbox_can_be_imported(box, server, tmp_path):
    box.files.write("kept", "yes")
    box.hibernate()
    archive = str(tmp_path / "box.tar")

    server.cli("snapshot", "export", "sandbox", "--tenant", box.tenant, archive)
    server.cli("snapshot", "import", "sandbox", "--tenant", "imported", archive)

    script = "print(open('kept').read())"
    assert (
        server.cli("exec", "sandbox", "--tenant", "imported", "--", "python", "-c", script).stdout
        == "yes\n"
    )


def test_a_malformed_answer_is_a_typed_error_also_after_up_has_moved(up):
    server = up(pool(), function(code={"inline": LIAR}, auth="token"))
    with hotseat.Client(token=server.token, state_dir=server.state, namespace="default") as client:
        for answer in ('{"stdout":5}', '{"truncated":false}', '{"detail":"x"}'):
            with pytest.raises(hotseat.Unreachable, match="not a sandbox"):
                client.sandbox(answer, "app").python("1")

        server.stop()
        server.start()

        assert client.call("app", tenant="acme").text == "acme\n"


def test_a_timeout_holds_though_the_tenants_server_does_not_keep_it(up, monkeypatch):
    monkeypatch.setattr(sandbox, "GRACE_SECONDS", 0.1)
    server = up(pool(), function(code={"inline": LIAR}, auth="token"))
    with hotseat.Client(token=server.token, state_dir=server.state, namespace="default") as client:
        for pause in ("0.01", "3"):
            with pytest.raises(hotseat.Unreachable):
                client.sandbox(pause, "app").run("true", timeout=0.1)
