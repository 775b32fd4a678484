import errno
import hashlib
import http.client
import ipaddress
import random
import socket
import ssl
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from cryptography import x509
from websockets.sync.client import connect

import hotseat
from harness import Traffic, function, pool, until
from harness.certificates import Authority
from harness.server import send
from hotseat.model.errors import HotseatError
from hotseat.proxy.tls import Certificate

PUBLIC = x509.DNSName("hotseat.example")
LOCAL = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
BULK = """
import os, random
async def app(scope, receive, send):
    if scope["type"] == "http":
        body = random.Random(0).randbytes(12_000_000)
        sized = [] if scope["path"] == "/dies" else [(b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": sized})
        await send({"type": "http.response.body", "body": body, "more_body": not sized})
        if not sized:
            os._exit(1)
"""


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def server(module_up, authority):
    """Its certificate does not name the address at which it is called."""
    authority.issue(PUBLIC)
    resources = pool(), function(), function("bulk", code={"inline": BULK})
    server = module_up(*resources, function("guarded", auth="token"), start=False)
    server.tls = authority.context()
    return server.start(*authority.options)


@pytest.fixture
def named(server, authority):
    """Meanwhile the certificate names the address."""
    authority.issue(LOCAL)
    yield server
    authority.issue(PUBLIC)


def presented(server, port):
    with server.tls.wrap_socket(socket.create_connection(("127.0.0.1", port), 30)) as connection:
        return connection.getpeercert(binary_form=True)


def test_the_instance_is_told_https_whatever_the_caller_says(server):
    headers = dict(server.call(headers={"X-Forwarded-Proto": "gopher"}).json["headers"])

    assert headers["x-forwarded-proto"] == "https"
    assert headers["forwarded"].endswith("proto=https")
    assert f"curl -H 'X-Hotseat-Tenant: acme' https://127.0.0.1:{server.port}/" in server.output


def test_neither_port_answers_plain_http(server):
    for port in (server.port, server.api_port):
        with pytest.raises((ConnectionError, http.client.HTTPException)):
            send(port, "GET", "/healthz", {})


@pytest.mark.parametrize("connection", ["keep-alive", "close"])
def test_large_bodies_pass_both_ways(server, connection):
    body, headers = random.Random(0).randbytes(12_000_000), {"Connection": connection}
    sha256 = hashlib.sha256(body).hexdigest()

    assert server.call(method="POST", body=body, headers=headers).json["sha256"] == sha256
    assert hashlib.sha256(server.call(function="bulk", headers=headers).body).hexdigest() == sha256


def test_a_response_that_is_cut_short_does_not_end_like_a_whole_one(server):
    plain = socket.create_connection(("127.0.0.1", server.port), 30)
    with server.tls.wrap_socket(plain, suppress_ragged_eofs=False) as connection:
        connection.sendall(b"GET /fn/bulk/dies HTTP/1.0\r\nX-Hotseat-Tenant: dying\r\n\r\n")

        with pytest.raises((ConnectionResetError, ssl.SSLEOFError)):
            connection.makefile("rb").read()


def test_a_renewal_cuts_no_request_stream_or_websocket(server, authority, tmp_path):
    release = tmp_path / "release"
    with (
        Traffic(lambda _: server.call()) as traffic,
        connect(f"wss://127.0.0.1:{server.port}/fn/app/", ssl=server.tls, proxy=None) as websocket,
        server.begin(f"/?stream=1&until={release}") as connection,
    ):
        events = http.client.HTTPResponse(connection)
        events.begin()
        assert events.readline() == b"data: first\n"

        renewed = authority.issue(PUBLIC)

        assert presented(server, server.port) == presented(server, server.api_port) == renewed
        release.touch()
        assert events.read() == b"\ndata: last\n\n"
        for message in ("text", bytes(900_000)):
            websocket.send(message)
            assert websocket.recv(30) == message
        traffic.let_through(10)
    assert traffic.failures == []


def test_files_that_are_spoiled_leave_the_last_certificate_in_use(server, authority):
    last = authority.issue(PUBLIC)
    assert presented(server, server.port) == last
    authority.key.write_text("half of a renewal")

    assert presented(server, server.port) == last
    until(lambda: "the last certificate stays in use" in server.output)
    assert authority.issue(PUBLIC) == presented(server, server.port)


def test_a_renewal_that_could_not_be_opened_at_first_is_taken_up(tmp_path, monkeypatch):
    (authority := Authority(tmp_path)).issue(PUBLIC)
    certificate = Certificate(Path(authority.options[1]), authority.key)
    authority.issue(PUBLIC)

    def is_renewed():
        certificate.context.sni_callback(connection := SimpleNamespace(), None, None)
        return connection.context is not certificate.context

    with monkeypatch.context() as patch:
        lack = Mock(side_effect=OSError(errno.EMFILE, "Too many open files"))
        patch.setattr(ssl.SSLContext, "load_cert_chain", lack)
        assert not is_renewed()
    until(is_renewed)


def test_the_commands_for_sandboxes_know_the_state_folders_certificate(server):
    assert '"tenant": "acme"' in server.cli("cp", "guarded", "-t", "acme", ":any", "-").stdout


def test_commands_the_sdk_and_up_itself_know_the_state_folders_certificate(server):
    assert '"tenant": "acme"' in server.cli("invoke", "guarded", "--tenant", "acme").stdout
    with hotseat.Client(state_dir=server.state) as client:
        assert client.call("guarded", tenant="acme").json()["tenant"] == "acme"

    manifest = server.folder / "hotseat.yaml"
    manifest.write_text(manifest.read_text().replace("name: guarded", "name: renamed"))
    until(lambda: server.api("GET", "/api/v1/functions/default/guarded").status == 404)


def test_completion_believes_the_authority_that_is_named(named, authority, tmp_path):
    api = f"https://127.0.0.1:{named.api_port}"
    env = {"HOTSEAT_API": api, "HOTSEAT_TOKEN": named.token, "HOTSEAT_STATE_DIR": str(tmp_path)}

    done = named.cli("__complete", "zsh", "60", "get", "--ca", authority.ca, "pools", "", env=env)

    assert done.stdout.split() == ["words", "python"]


def test_a_client_elsewhere_needs_the_authority_and_the_right_name(named, authority, tmp_path):
    api = f"https://127.0.0.1:{named.api_port}"
    env = {"HOTSEAT_API": api, "HOTSEAT_TOKEN": named.token, "HOTSEAT_STATE_DIR": str(tmp_path)}

    assert "HOTSEAT_CA" in named.cli("get", "pools", env=env, status=1).stderr
    named.cli("invoke", "app", "--ca", authority.ca, env=env)
    with hotseat.Client(api, named.token, state_dir=tmp_path, ca=authority.ca) as client:
        assert client.call("app").status == 200
        client.close()
        authority.issue(PUBLIC)
        with pytest.raises(HotseatError, match="mismatch"):
            client.list("pools")


def test_the_state_folders_token_goes_to_no_other_certificate_of_its_authority(server, authority):

    authority.issue(PUBLIC)
    presented(server, server.api_port)
    authority.issue(PUBLIC)
    authority.key.write_text("so that the server goes on with the last one")
    try:
        with hotseat.Client(state_dir=server.state) as client, pytest.raises(HotseatError) as error:
            client.list("pools")
    finally:
        authority.issue(PUBLIC)
    assert "CERTIFICATE_VERIFY_FAILED" in str(error.value)


def test_a_caller_that_never_answers_the_close_does_not_hold_up_stopping(up, authority):
    authority.issue(PUBLIC)
    server = up(start=False)
    server.tls = authority.context()
    server.start(*authority.options, "--shutdown-timeout", "10m")

    with server.connect(b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n") as idle:
        response = http.client.HTTPResponse(idle)
        response.begin()
        response.read()

        assert server.stop() == 0

        assert idle.recv(1) == b""


def test_files_that_are_no_pair_are_refused_at_the_start(up, tmp_path):
    project, authority = up(start=False), Authority(tmp_path)
    authority.issue(PUBLIC)
    ports = "--port", "0", "--api-port", "0"

    def refusal(*options):
        return project.cli("up", *ports, *options, status=2).stderr

    assert "give both" in refusal("--tls-cert", authority.cert)
    assert "is not the key of" in refusal("--tls-cert", authority.ca, "--tls-key", authority.key)
