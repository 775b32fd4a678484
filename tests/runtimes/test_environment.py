import os
import sys
from pathlib import Path

import psutil
import pytest

from harness import APPS, function, pool, until

CONSOLE = {"path": str(APPS / "console")}
LOCALE = ("LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_TIME")
SECRETS = ("value-from-the-file", "value-inherited")


@pytest.fixture(scope="module")
def server(module_up):
    def reading(name, *sources, **spec):
        return function(name, code=CONSOLE, envFrom=sources, **spec)

    layered = [{"file": "first.env"}, {"file": "second.env"}, {"inherit": ["D", "E"]}]
    secret = [{"file": "secret.env"}, {"inherit": ["INHERITED"]}]
    file_server = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "$(PORT)"]
    project = module_up(
        pool(env=dict.fromkeys("AB", "pool")),
        pool("exec", runtime="exec", warm={"min": 1}),
        function(code=CONSOLE, env={"OWN": "function"}),
        pool("ascii", env={"LC_ALL": "C", "PYTHONUTF8": "0"}, warm={"min": 0}),
        function("ascii", pool="ascii", code=CONSOLE),
        function("zoned", code=CONSOLE, env={"TZ": "ABC-5"}),
        reading("layered", *layered, env={"E": "function"}),
        reading("changing", {"file": "changing.env"}),
        reading("late", {"file": "late.env"}),
        reading("unset", {"inherit": ["NEVER_SET"]}),
        reading("garbled", {"file": "garbled.env"}),
        reading("secret", *secret),
        reading("secret-exec", *secret, pool="exec", command=file_server),
        files={
            "first.env": "B=first\nC=first\nPORT=1\nHOTSEAT_TENANT=impostor\n",
            "second.env": "C=second\nD=second\n",
            "secret.env": f"FILED={SECRETS[0]}\n",
            "garbled.env": f"GOOD=1\nFILED='{SECRETS[0]}\n",
        },
        env={
            "AMBIENT": "ambient-value",
            "LC_SMUGGLED": "ambient-value",
            "HOTSEAT_TOKEN": "ambient-value-of-the-token",
            "INHERITED": SECRETS[1],
            "D": "inherited",
            "E": "inherited",
        },
        start=False,
    )
    project.env = {k: v for k, v in project.env.items() if not k.startswith("LC_") or "SMUG" in k}
    project.env["LC_TIME"] = "C"
    return project.start()


def test_an_instance_has_exactly_the_promised_variables_before_its_code_runs(server, evaluate):
    env = evaluate("ENV_AT_IMPORT", "acme")
    (instance,) = server.instances("Serving", function="app", tenant="acme")
    workspace = evaluate("os.getcwd()", "acme")

    assert env["LC_TIME"] == "C"
    assert {name: value for name, value in env.items() if name not in LOCALE} == {
        "PATH": server.env["PATH"],
        "A": "pool",
        "B": "pool",
        "OWN": "function",
        "PORT": instance["address"].rpartition(":")[2],
        "HOME": workspace,
        "HOTSEAT_WORKSPACE": workspace,
        "HOTSEAT_CODE": str(Path(evaluate("sys.modules['main'].__file__", "acme")).parent),
        "HOTSEAT_TENANT": "acme",
        "HOTSEAT_FUNCTION": "app",
    }


def test_the_workspace_starts_with_links_to_the_code_and_nothing_else(evaluate):
    links = evaluate("{name: os.path.islink(name) for name in os.listdir()}", "fresh")
    assert links == {"main.py": True}
    assert evaluate("os.path.samefile('main.py', sys.modules['main'].__file__)", "fresh")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_nothing_of_ups_environment_is_in_the_kernels_copy_either(evaluate):
    block = evaluate("Path('/proc/self/environ').read_text()")
    names = {entry.partition("=")[0] for entry in block.split("\0") if entry}
    assert names - set(LOCALE) == {"PATH", "A", "B"}


@pytest.mark.parametrize(
    "tenant", ["../../escaped", "$(PORT) `id` ${HOME}; '\"\\", "A=b%00%s{0}", "名前🙂", "é" * 126]
)
def test_a_hostile_tenant_name_stays_text(server, evaluate, tenant):
    assert evaluate("os.environ['HOTSEAT_TENANT']", tenant) == tenant
    assert not [path for path in server.folder.rglob("*") if tenant[-7:] in path.name]


def test_a_tenant_that_the_locale_cannot_spell_arrives_as_utf_8(evaluate):
    assert evaluate("os.environb[b'HOTSEAT_TENANT'].decode()", "名前", "ascii") == "名前"


def test_a_caller_cannot_add_to_a_wsgi_apps_tenant_by_spelling_it_with_underscores(evaluate):
    headers = {"X_Hotseat_Tenant": "impostor"}
    assert evaluate("environ['HTTP_X_HOTSEAT_TENANT']", "acme", headers=headers) == "acme"


def test_a_functions_time_zone_takes_effect(evaluate):
    assert evaluate("load('time').timezone", function="zoned") == -5 * 3600


def test_env_outranks_later_sources_which_outrank_earlier_ones_and_the_pool(evaluate):
    env = evaluate("ENV_AT_IMPORT", "acme", "layered")

    assert [env[name] for name in "ABCDE"] == ["pool", "first", "second", "inherited", "function"]
    assert env["HOTSEAT_TENANT"] == "acme"
    assert env["PORT"] != "1"


def test_a_file_is_read_at_each_claim(server, evaluate):
    def value(tenant):
        return evaluate("os.environ['VALUE']", tenant, "changing")

    server.write("changing.env", "VALUE=before")
    assert value("a") == "before"
    server.write("changing.env", "VALUE=after")
    assert [value("a"), value("b")] == ["before", "after"]


@pytest.mark.parametrize(
    ("name", "cause"), [("unset", "NEVER_SET is not set"), ("garbled", "garbled.env:2")]
)
def test_an_unreadable_source_is_explained_to_the_operator_alone(server, name, cause):
    answer = server.call(function=name)

    assert (answer.status, answer.error) == (502, "start-failed")
    assert cause not in answer.json["detail"]
    until(lambda: cause in server.ready("functions", name)["message"])


def test_a_function_starts_once_its_missing_file_is_there(server):
    assert server.call(function="late").error == "start-failed"
    until(lambda: "late.env: No such file" in server.ready("functions", "late")["message"])

    server.write("late.env", "VALUE=1")

    until(lambda: server.call(function="late", method="POST", body="1").status == 200)


def test_values_from_env_from_are_never_shown_or_stored(server, evaluate, logs):
    values = "[os.environ['FILED'], os.environ['INHERITED']]"
    assert evaluate(values, function="secret") == list(SECRETS)
    assert server.call(function="secret-exec").status == 200
    assert server.call(function="garbled").status == 502

    kinds = ("pools", "functions", "seats", "instances", "events")
    shown = [str(server.items(kind)) for kind in kinds]
    shown += [server.output, logs("secret"), server.api("GET", "/metrics").body.decode()]
    shown += [server.cli("describe", "function", "secret").stdout]
    shown += [p.read_text("latin-1") for p in server.state.rglob("*") if p.is_file()]
    for process in psutil.Process(server.process.pid).children(recursive=True):
        shown.append(str(process.as_dict(["cmdline"])))
    assert not [text for text in shown for secret in SECRETS if secret in text]


@pytest.mark.parametrize("runtime", ["python", "exec"])
def test_a_long_state_folder_with_spaces_serves(up, tmp_path, runtime):
    state = tmp_path / ("a long [name] $(PORT) é " * 6).strip() / ("b" * 120)
    file_server = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "$(PORT)"]
    command = file_server if runtime == "exec" else []
    project = up(pool(runtime=runtime), function(command=command), start=False)
    project.state, project.env["HOTSEAT_STATE_DIR"] = state, str(state)

    assert project.start().call("/main.py?print=main.py").status == 200
    until(lambda: b"main.py" in project.api("GET", "/api/v1/logs?function=app").body)
    assert project.stop() == 0
    assert os.listdir(state / "instances") == []
