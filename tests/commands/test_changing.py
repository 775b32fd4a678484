import pytest
import yaml

from harness import PROBE, function, pool, until


@pytest.fixture(scope="module")
def server(quick_up):
    return quick_up(pool(), function())


def names(server):
    return {item["metadata"]["name"] for item in server.items("functions")}


def test_apply_uploads_code_relative_to_its_file_and_wait_means_the_new_version(server):
    source = (PROBE / "main.py").read_text()
    server.write("shop/app.yaml", yaml.safe_dump(function("shop", code={"path": "./src"})))

    for version, outcome in (("1", "created"), ("2", "configured"), ("2", "unchanged")):
        server.write("shop/src/main.py", f"{source}os.environ['VERSION'] = '{version}'\n")
        said = server.cli("apply", "-f", "shop/app.yaml", "--wait").stdout

        assert said == f"function/shop {outcome}\n"
        assert server.call(function="shop").json["version"] == version


def test_a_folder_is_applied_whole_or_not_at_all_and_deleted_by_the_same_name(server):
    server.write("both/a.yaml", yaml.safe_dump(function("first")))
    server.write("both/b.yaml", yaml.safe_dump(function("second", code={"path": "./nowhere"})))

    assert "both/b.yaml:" in server.cli("apply", "-f", "both", status=2).stderr
    assert not {"first", "second"} & names(server)

    server.write("both/b.yaml", yaml.safe_dump(function("second")))
    server.cli("apply", "-f", "both")
    assert {"first", "second"} <= names(server)

    server.cli("delete", "-f", "both")
    assert not {"first", "second"} & names(server)


def test_what_get_prints_applies_as_unchanged(server):
    env = {"A": "010", "B": "yes", "C": "two\n lines \n", "D": "é\x85\u2028", "E": "", "F": "1e3"}
    server.apply(function("odd", env=env, code={"inline": "\tapp = 1 \r\n"}), wait=False)

    for kind, form in (("functions", "yaml"), ("functions", "json"), ("pools", "yaml")):
        printed = server.cli("get", kind, "-o", form).stdout
        said = server.cli("apply", "-f", "-", stdin=printed).stdout

        assert {line.split()[1] for line in said.splitlines()} == {"unchanged"}


def test_wait_fails_and_says_why_when_a_resource_cannot_become_ready(server):
    assert "PoolNotFound" in server.apply(function("lost", pool="nowhere"), status=1).stderr


def test_wait_fails_and_says_why_when_a_hibernation_names_no_function(server):
    hold = {
        "apiVersion": "hotseat.dev/v1",
        "kind": "Hibernation",
        "metadata": {"name": "astray"},
        "spec": {"seat": {"function": "mistyped", "tenant": "acme"}},
    }

    assert "is not ready: FunctionNotFound" in server.apply(hold, status=1).stderr


def test_wait_gives_up_after_its_timeout(server):
    slow = yaml.safe_dump(pool("slow", runtime="http", command=["sleep", "100"]))

    done = server.cli("apply", "-f", "-", "--wait", "--wait-timeout", "0.2", stdin=slow, status=1)

    assert "not ready after 0.2 s" in done.stderr


@pytest.mark.parametrize("target", [("function", "app"), ("pool", "python")])
def test_restart_replaces_instances(server, target):
    before = server.call().instance

    server.cli("restart", *target, "--wait")

    assert server.call().instance != before


def test_deleting_a_seat_leaves_other_tenants_alone(server):
    doomed, other = (server.call(tenant=tenant).instance for tenant in ("a/b &ü", "other"))

    server.cli("delete", "seat", "app", "--tenant", "a/b &ü")

    assert server.call(tenant="a/b &ü").instance != doomed
    assert server.call(tenant="other").instance == other


def test_delete_goes_on_past_a_missing_name_and_then_fails(server):
    server.apply(function("brief"))

    done = server.cli("delete", "fn", "nowhere", "brief", status=1)

    assert '"nowhere"' in done.stderr
    assert done.stdout == "function/brief deleted\n"
    until(lambda: server.call(function="brief").error == "unknown-function")


@pytest.mark.parametrize(
    "arguments",
    [
        "delete function app --tenant acme",
        "delete -f hotseat.yaml -n staging",
        "delete function app Not/A/Name",
        "delete function",
        "delete seat app",
        "apply",
        "apply -f -",
    ],
)
def test_wrong_usage_exits_2_and_deletes_nothing(server, arguments):
    assert server.cli(*arguments.split(), status=2).stderr
    assert "app" in names(server)
