import socket
from datetime import timedelta

import pyseto
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from harness.pods import SIGNER, program
from harness.registry import private_pem
from harness.server import send
from hotseat.model.errors import InstanceGone, InvalidInput
from hotseat.model.values import now, to_json
from hotseat.wire.agent_calls import ASSIGN, MAX_ORDER_BYTES, Order
from hotseat.wire.tokens import Signer, Verifier

STRANGER = Signer(private_pem(Ed25519PrivateKey.generate()))
PROGRAM = program(handler="wsgiref.simple_server:demo_app")


@pytest.fixture(scope="module")
def warm(module_pod):
    return module_pod()


def order(pod, tenant="acme"):
    return to_json(Order(instance=pod.instance(tenant), program=PROGRAM, env={}))


def token(pod, body, signer=SIGNER, action=ASSIGN, tenant="acme", age=0, **identity):
    audience, seat = pod.identity._replace(**identity), pod.instance(tenant).seat
    return signer.sign(action, audience, seat, body, now() - timedelta(seconds=age))


def post(pod, body, token):
    headers = {"Authorization": f"Bearer {token}"} if token is not None else {}
    return send(pod.agent_port, "POST", "/assign", headers, body)


def assert_refused(pod, answer, reason):
    assert answer.status == 401
    assert reason in answer.json["summary"]
    assert (pod.ask("/ready"), pod.ask("/claim"), pod.get().status) == (200, 409, 421)


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        ({"signer": STRANGER}, "not signed"),
        ({"action": "snapshot"}, "another action"),
        ({"namespace": "other"}, "another instance"),
        ({"name": "pod-2"}, "another instance"),
        ({"uid": "an-earlier-pod"}, "another instance"),
        ({"tenant": "other"}, "another seat"),
        ({"age": 120}, "expired"),
        ({"age": -120}, "not valid yet"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else value,
)
def test_a_token_for_anything_else_is_refused(warm, wrong, reason):
    body = order(warm)
    assert_refused(warm, post(warm, body, token(warm, body, **wrong)), reason)


def test_a_token_for_another_body_is_refused(warm):
    body = order(warm)
    changed = body.replace(b"demo_app", b"demo_apq")
    assert_refused(warm, post(warm, changed, token(warm, body)), "another body")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda good: None,
        lambda good: "",
        lambda good: "é",
        lambda good: "v4.public.",
        lambda good: "v4.public.AAAA",
        lambda good: good[:-8],
        lambda good: good[:20] + good[20:].swapcase(),
        lambda good: good + ".Zm9vdGVy",
        lambda good: good.replace("v4", "v2", 1),
        lambda good: good.replace("public", "local", 1),
        lambda good: pyseto.encode(pyseto.Key.new(4, "local", b"k" * 32), b"{}").decode(),
    ],
)
def test_what_is_no_token_is_refused(warm, spoil):
    body = order(warm)
    assert_refused(warm, post(warm, body, spoil(token(warm, body))), "not signed")


@pytest.mark.parametrize("age", [-20, 70])
def test_clocks_may_differ_a_little(warm, age):
    verifier = Verifier(SIGNER.public_pem, warm.identity)
    assert verifier.verify(token(warm, b"", age=age).encode(), ASSIGN).action == ASSIGN


def test_a_pod_that_refuses_the_token_is_given_up_for_another(warm):
    with pytest.raises(InstanceGone, match="not signed with this pod's key"):
        warm.assign(PROGRAM, {"LARGE": "x" * 4_000_000}, signer=STRANGER)


def test_an_order_that_is_too_large_or_unreadable_is_refused(warm):
    for body, status in ((b"x" * (MAX_ORDER_BYTES + 1), 413), (b"{}", 400)):
        assert post(warm, body, token(warm, body)).status == status


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"nonsense\r\n\r\n", b"400"),
        (b"POST /assign HTTP/1.1\r\nContent-Length: -1\r\n\r\n", b"400"),
        (b"GET /claim HTTP/1.1\r\nX: " + b"x" * 40_000 + b"\r\n\r\n", b"431"),
        (b"GET /assign HTTP/1.1\r\n\r\n", b"404"),
    ],
    ids=["syntax", "length", "head", "method"],
)
def test_a_bad_request_harms_nothing(warm, sent, status):
    with socket.create_connection(("127.0.0.1", warm.agent_port)) as connection:
        connection.sendall(sent)
        assert connection.recv(100).split()[1] == status
    assert warm.ask("/ready") == 200


def test_a_refusal_does_not_use_a_pod_up(pod):
    warm = pod()
    body = order(warm)
    assert post(warm, body, token(warm, body, tenant="other")).status == 401
    assert post(warm, body, token(warm, body)).status == 200


@pytest.mark.parametrize(
    "pem",
    [b"", b"key", private_pem(ec.generate_private_key(ec.SECP256R1()))],
    ids=["empty", "text", "curve"],
)
def test_a_signing_key_must_be_ed25519(pem):
    with pytest.raises(InvalidInput, match="openssl genpkey"):
        Signer(pem)
