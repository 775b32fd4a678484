import json
import sys

from harness import until
from harness.installation import address, is_ready, name
from harness.lab import PROJECT, REGISTRY


def test_the_chart_serves_the_example_from_pods_and_client_commands_work(hotseat, new_project):
    project = new_project(namespace="default")
    controllers, routers = hotseat.pods_of("controller"), hotseat.pods_of("router")
    assert (len(controllers), len(routers)) == (3, 2)

    hotseat.cli("apply", "-f", str(PROJECT / "examples" / "hello"), "--wait")
    code = project.lab.get("function", "hello")["spec"]["code"]
    assert REGISTRY.removeprefix("http://") in code["oci"]
    assert "@sha256:" in code["oci"]
    until(lambda: len(hotseat.instances("Warm", namespace="default")) == 2, 60)

    answers = [
        hotseat.call("/fn/hello/", tenant, function=None) for tenant in ("acme", "globex", "acme")
    ]
    assert [(a.json["tenant"], a.json["requests"], a.start) for a in answers] == [
        ("acme", 1, "claimed"),
        ("globex", 1, "claimed"),
        ("acme", 2, "reused"),
    ]
    acme, globex = answers[0].instance, answers[1].instance
    assert project.claimed() == {acme, globex}
    for router in routers:
        assert project.served("/", "acme", function="hello", router=router).instance == acme

    for controller in controllers:
        env = {"HOTSEAT_API": f"http://{address(controller)}:8081", "HOTSEAT_TOKEN": hotseat.token}

        def inside(*arguments, env=env):
            return project.lab.run(sys.executable, "-m", "hotseat", *arguments, env=env).stdout

        seats = json.loads(inside("get", "seats", "-n", "default", "-o", "json"))["items"]
        assert {s["tenant"]: s["instances"] for s in seats} == {"acme": [acme], "globex": [globex]}
    assert json.loads(inside("invoke", "hello", "/orders", "--tenant", "globex"))["requests"] == 2
    until(lambda: "GET /orders" in hotseat.cli("logs", "hello", "--tenant", "globex").stdout)
    assert "Ready" in hotseat.cli("describe", "function", "hello").stdout
    assert hotseat.reasons(namespace="default")

    hotseat.cli("delete", "seat", "hello", "--tenant", "globex")
    until(lambda: project.claimed() == {acme})
    hotseat.cli("restart", "function", "hello", "--wait")
    assert project.served("/", "acme", function="hello").instance != acme
    hotseat.cli("delete", "function", "hello")
    until(lambda: not project.claimed())
    hotseat.cli("delete", "pool", "python")
    until(lambda: not project.pods())

    for pod in hotseat.pods_of("controller") + hotseat.pods_of("router"):
        assert is_ready(pod)
        assert pod["status"]["containerStatuses"][0]["restartCount"] == 0, name(pod)


def test_the_admin_api_wants_the_generated_token(hotseat):
    refused = hotseat.cli("get", "pools", env={"HOTSEAT_TOKEN": "another"}, status=1)
    assert "token" in refused.stderr.lower()
