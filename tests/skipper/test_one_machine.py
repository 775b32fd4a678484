import itertools
import signal
import sys
from datetime import datetime, timedelta

import pytest

from harness import Traffic, function, pool, until
from harness.skipper import SERVER, header, key_pair

PUBLIC_KEY_FILE = ".hotseat/skipper-public-key.pem"


def skipper_pool(name="echo", warm=0, env=None, **spec):
    env = {"HOST": "127.0.0.1", "PUBLIC_KEY_FILE": PUBLIC_KEY_FILE} | (env or {})
    command = [sys.executable, str(SERVER)]
    return pool(name, runtime="skipper", command=command, env=env, warm={"min": warm}, **spec)


def declared(name, on=None, **spec):
    resource = function(name, pool=on or name, **spec)
    del resource["spec"]["code"]
    return resource


def call(server, *arguments, path="/", headers=None, **fields):
    sent = header(*arguments, **fields) | (headers or {})
    return server.call(path, function=None, method="POST", headers=sent)


def serving(server, tenant):
    return {i["name"] for i in server.instances("Serving", tenant=tenant)}


def told(traffic, metadata):
    served = (answer for answer in traffic.answers if getattr(answer, "status", None) == 200)
    return {a.instance for a in served if a.json["function"]["metadata"] == metadata}


@pytest.fixture(scope="module")
def server(module_up):
    return module_up(
        skipper_pool(warm=2),
        *(pool(warm={"min": 0}), function("python")),
        *(skipper_pool("locked"), declared("locked", auth="token", scale={"max": 2})),
        *(skipper_pool("renamed"), declared("other", "renamed")),
        *(skipper_pool("routed"), declared("routed", routes=[{"prefix": "/routed"}])),
    )


def test_a_pool_needs_no_function_and_its_server_verifies_the_assign_call(server):
    scale = {"min_instances": 0, "max_instances": 3, "target_cpu_usage_milli": 4_000_000_000}
    fields = {"tenant": "zoë", "metadata": 'say "é"\x7f', "scale": scale}
    first, second = (call(server, headers={"X-Skipper-Token": "own"}, **fields) for _ in "12")

    assert (first.status, second.start, second.instance) == (200, "reused", first.instance)
    zeros = {"target_memory_usage_mib": 0, "target_in_flight_requests": 0}
    identity = {"namespace": "default", "deployment": "echo"}
    assert first.json["function"] == identity | fields | {"scale": scale | zeros}
    claims = first.json["claims"]
    issued, expires = (datetime.fromisoformat(claims[name]) for name in ("iat", "exp"))
    assert (claims["sub"], claims["nbf"], expires - issued) == ("zoë", claims["iat"], timedelta(7))
    assert "X-Skipper-Function" not in first.json["headers"]
    assert first.json["headers"]["X-Skipper-Token"] == "own"
    assert call(server, tenant="another").instance != first.instance


def test_new_metadata_keeps_the_seat_and_replaces_its_instances_without_a_failure(server):
    fields = {"tenant": "changing", "metadata": "one", "scale": {"minInstances": 2}}
    fields["scale"] |= {"max_instances": 2}
    with Traffic(lambda _: call(server, **fields)) as traffic:
        until(lambda: len(serving(server, "changing")) == 2)
        old = serving(server, "changing")
        fields["metadata"] = "two"
        # A request with the old metadata may arrive late, and win for a moment.
        until(lambda: len(now := serving(server, "changing")) == 2 and now <= told(traffic, "two"))
        assert not serving(server, "changing") & old

    assert traffic.failures == []
    assert call(server, **fields).json["function"]["metadata"] == "two"
    assert server.reasons(tenant="changing").count("Replaced") == 2


def test_the_header_sets_the_scale_of_its_own_seat_only(server):
    scale = {"max_instances": 2, "target_in_flight_requests": 1}
    with Traffic(lambda _: call(server, tenant="busy", path="/sleep/0.2", scale=scale), 4):
        until(lambda: len(serving(server, "busy")) == 2)
        assert call(server, tenant="quiet").status == 200

    assert len(serving(server, "quiet")) == 1
    assert call(server, tenant="busy").status == 200
    until(lambda: len(serving(server, "busy")) == 1)


def test_oneshot_requests_have_a_seat_of_their_own_and_each_its_own_metadata(server):
    shared = call(server, tenant="jobs")

    def send(number):
        answer = call(server, tenant="jobs", oneshot=True, metadata=f"job {number}")
        told = answer.json["function"]
        assert (told["metadata"], told["oneshot"]) == (f"job {number}", True)
        return answer

    with Traffic(send) as traffic:
        pass

    assert traffic.failures == []
    assert len({answer.instance for answer in traffic.answers}) == len(traffic.answers)
    until(lambda: serving(server, "jobs") == {shared.instance})


def test_only_200_accepts_an_assignment(server):
    refused = call(server, tenant="refused", metadata="answer 202")

    assert (refused.status, refused.error) == (502, "start-failed")
    assert "/__skipper/assign with 202" in refused.json["detail"]
    until(lambda: call(server, tenant="refused", metadata="fine").status == 200)


@pytest.mark.parametrize(
    "fields",
    [
        {"deployment": "python"},
        {"deployment": "missing"},
        {"deployment": "echo", "namespace": "elsewhere"},
        {"deployment": "echo-oneshot", "oneshot": False},
        {"deployment": "renamed"},
        {"deployment": "other"},
        {"deployment": "routed"},
        {"deployment": "locked", "oneshot": True},
    ],
    ids=str,
)
def test_the_header_reaches_only_what_is_meant_for_it(server, fields):
    answer = call(server, **fields)

    assert (answer.status, answer.error) == (404, "unknown-function")


def test_a_function_of_the_pools_name_keeps_its_auth_and_caps_the_scale(server):
    token = {"X-Hotseat-Token": server.cli("token", "locked", "--tenant", "holder").stdout.strip()}
    scale = {"min_instances": 50, "max_instances": 50}

    assert call(server, "locked", "holder").status == 401
    answer = call(server, "locked", "victim", scale=scale, headers=token)
    assert answer.json["claims"]["sub"] == answer.json["function"]["tenant"] == "holder"
    assert "from 1 to 2 instances" in until(lambda: server.messages("ScaledUp", tenant="holder"))[0]


@pytest.mark.parametrize("oneshot", [False, True])
def test_the_header_does_not_lead_to_the_assign_path(server, oneshot):
    answer = call(server, path="/__skipper/assign", oneshot=oneshot)

    assert (answer.status, answer.error) == (403, "forbidden")


def test_an_invalid_header_is_a_bad_request_that_names_the_field(server):
    answer = call(server, scale={"max_instances": 0})

    assert (answer.status, answer.error) == (400, "bad-request")
    assert "scale.max_instances" in answer.json["detail"]


def test_an_implied_function_can_be_looked_at_and_declared_but_not_deleted(server):
    server.apply(skipper_pool("later"))
    assert call(server, "later").status == 200
    assert "listening" in server.cli("logs", "later", "--tenant", "acme").stdout
    assert "Ready" in server.cli("describe", "function", "later").stdout
    assert 'follows from Pool "later"' in server.cli("delete", "function", "later", status=2).stderr

    server.apply(declared("later", auth="token"))

    assert call(server, "later").status == 401
    assert call(server, "later", oneshot=True).status == 404


def test_an_operators_key_signs_and_a_restart_keeps_each_seats_terms(up):
    private, public = key_pair()
    resource, arguments = skipper_pool(env={"PUBLIC_KEY": public}), ["--skipper-key", "key.pem"]
    server = up(resource, files={"key.pem": private}, arguments=arguments)
    first = call(server, metadata="kept")
    assert first.status == 200
    assert (server.folder / PUBLIC_KEY_FILE).read_text() == public

    server.stop(signal.SIGKILL)
    server.start(*arguments)
    server.cli("restart", "pool", "echo")
    until(lambda: (now := serving(server, "acme")) and first.instance not in now)

    assert server.call(tenant="acme", function="echo").json["function"]["metadata"] == "kept"


def test_a_key_that_is_none_is_refused_at_start(up):
    server = up(files={"key.pem": key_pair()[1]}, start=False)

    refusal = server.cli(
        "up", "--port", "0", "--api-port", "0", "--skipper-key", "key.pem", status=2
    )

    assert "not an unencrypted Ed25519 private key" in refusal.stderr


def test_tenants_whose_metadata_is_refused_lock_out_no_other(server):
    server.apply(skipper_pool("picky"))
    numbers = itertools.count()
    picky = {"deployment": "picky", "metadata": "answer 403"}

    with Traffic(lambda _: call(server, tenant=f"bad-{next(numbers)}", **picky).status, 1) as bad:
        until(lambda: len(bad.answers) >= 5)
        good = call(server, deployment="picky", tenant="good")

    assert set(bad.answers) == {502}
    assert good.status == 200
