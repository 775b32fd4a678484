import json
import os
import signal
import socket
import subprocess

import pytest
import yaml

from harness import function, pool, until
from hotseat.cli.tables import table
from hotseat.model import manifest
from hotseat.model.values import to_plain

TENANT = "Zoë & co/1"


@pytest.fixture(scope="module")
def server(quick_up):
    server = quick_up(
        pool(),
        function(),
        function("broken", code={"inline": "raise KeyError('no such setting')"}),
        pool(namespace="staging", warm={"min": 0}),
        function(namespace="staging"),
    )
    server.call(tenant=TENANT)
    server.call(tenant="tester", function="app.staging")
    server.call(function="broken")
    return server


def test_a_route_is_listed_by_its_path_or_else_by_its_prefix():
    routes = [{"path": "/orders/{id}"}, {"host": "shop.example", "prefix": "/cart"}]
    (declared,) = manifest.read(json.dumps(function(routes=routes)).encode(), "test", None)

    _, row = table("functions", [to_plain(declared.resource)])

    assert "/orders/{id},shop.example/cart" in row.split()


def test_get_shows_a_table_of_all_namespaces_or_of_one(server):
    everywhere = server.cli("get", "pools").stdout.splitlines()
    staging = server.cli("get", "Pool", "-n", "staging").stdout.splitlines()

    assert [line.split()[:2] for line in everywhere] == [
        ["NAMESPACE", "NAME"],
        ["default", "python"],
        ["staging", "python"],
    ]
    assert [line.split()[0] for line in staging] == ["NAMESPACE", "staging"]


@pytest.mark.parametrize(
    ("kind", "shown"),
    [("functions", "broken"), ("seats", TENANT), ("instances", TENANT), ("events", "StartFailed")],
)
def test_every_kind_has_a_table(server, kind, shown):
    assert shown in server.cli("get", kind).stdout


def test_get_as_json_or_yaml_is_what_the_api_answers(server):
    listed = server.cli("get", "instances", "--function", "app.staging", "-o", "json").stdout
    [instance] = server.items("instances", namespace="staging")
    one = server.cli("get", "instance", f"{instance['name']}.staging", "-o", "yaml").stdout

    assert json.loads(listed) == {"items": [instance]}
    assert yaml.safe_load(one) == instance


def test_watching_one_function_shows_it_go_and_ends_quietly_on_ctrl_c(server, spawn):
    server.apply(function("watched"))
    watch = spawn(server, "get", "function", "watched", "-w")
    assert watch.stdout.readline().startswith("NAME")

    server.api("DELETE", "/api/v1/functions/default/watched")

    assert any("(gone)" in line for line in watch.stdout)
    watch.send_signal(signal.SIGINT)
    assert watch.wait(30) == 1
    assert watch.stderr.read().strip() == "Aborted!"


def test_describe_shows_the_traceback_of_code_that_does_not_start(server):
    until(lambda: server.ready("functions", "broken")["reason"] == "StartFailed")

    assert "KeyError: 'no such setting'" in server.cli("describe", "function", "broken").stdout


def test_describe_names_the_instance_of_a_pool_a_seat_and_itself(server):
    name = server.call(tenant=TENANT).instance

    for target in (["pool", "python"], ["seat", "app", "-t", TENANT], ["instance", name]):
        assert name in server.cli("describe", *target).stdout


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("get function nowhere", 1, "hotseat get functions"),
        ("describe seat app --tenant nobody", 1, "a request makes one"),
        ("restart pool nowhere", 1, "hotseat get pools"),
        ("logs nowhere", 1, "hotseat get functions"),
        ("get things", 2, "'functions'"),
        ("get pools --tenant acme", 2, "go with seats"),
        ("get seats --tenant a\tb", 2, "control characters"),
        ("get pools --api http://a..b", 2, "not a URL"),
        ("frobnicate", 2, "No such command"),
        ("doctr", 2, "Did you mean 'doctor'?"),
    ],
)
def test_a_mistake_gets_its_exit_status_and_a_cure(server, arguments, status, said):
    assert said in server.cli(*arguments.split(" "), status=status).stderr


def test_variables_find_the_server_without_a_state_folder(server, tmp_path):
    env = {"HOTSEAT_API": f"http://127.0.0.1:{server.api_port}", "HOTSEAT_TOKEN": server.token}

    env["HOTSEAT_STATE_DIR"] = str(tmp_path)

    assert "python" in server.cli("get", "pools", env=env).stdout
    for wrong, said in (
        ({"HOTSEAT_TOKEN": "wrong"}, "token is missing or wrong"),
        ({"HOTSEAT_API": f"127.0.0.1:{server.port}"}, "--api-port"),
    ):
        assert said in server.cli("get", "pools", env=env | wrong, status=1).stderr


def test_the_state_folders_token_goes_to_no_other_server(server):
    with socket.socket() as other:
        other.bind(("127.0.0.1", 0))
        api = ["--api", f"127.0.0.1:{other.getsockname()[1]}"]

        assert "set HOTSEAT_TOKEN" in server.cli("get", "pools", *api, status=1).stderr
        refused = server.cli("get", "pools", *api, env={"HOTSEAT_TOKEN": "t"}, status=1)
        assert "no answer" in refused.stderr


@pytest.mark.parametrize("arguments", [("get", "pools", "-o", "yaml"), ("invoke", "app")])
def test_a_closed_pipe_ends_a_command_quietly(server, spawn, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    process = spawn(server, *arguments, stdout=writer)
    os.close(writer)

    assert (process.stderr.read(), process.wait()) == ("", 1)


def test_output_that_cannot_be_written_is_a_plain_failure(server, spawn):
    with (server.folder / "hotseat.yaml").open() as read_only:
        process = spawn(server, "get", "pools", stdout=read_only, stderr=subprocess.PIPE)

    assert (process.stderr.read(), process.wait()) == ("Bad file descriptor\n", 1)
