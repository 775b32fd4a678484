from harness import function, pool, until
from harness.installation import process_of
from harness.keeping import TALLY, shell_path
from harness.lab import REGISTRY


def tally(**pool_spec):
    stateful = function(state="workspace", code={"path": str(TALLY)}, idleTimeout="never")
    return pool(warm={"min": 0}, **pool_spec), stateful


def hibernate(project):
    project.hotseat.cli("hibernate", f"app.{project.namespace}", "--tenant", "acme")


def visit(project):
    answer = project.served("/", "acme")
    return answer.instance, (answer.json, answer.start)


def shell(project, script):
    return project.served(shell_path(script), "acme").json


def test_a_seat_moves_from_one_machine_to_a_pod_and_from_that_to_another(project, up):
    host, port = REGISTRY.removeprefix("http://").split(":")
    registry = f"http://127.0.0.1:{project.lab.network.forward(host, int(port))}/hotseat"
    laptop = up(
        *map(project.placed, tally()),
        arguments=["--registry", registry],
        env={"DOCKER_CONFIG": str(project.hotseat.folder)},
    )
    assert laptop.call("/", "acme", function=f"app.{project.namespace}").json == 1
    assert laptop.stop() == 0

    project.apply(*tally())
    first, seen = visit(project)
    assert seen == (2, "woken")
    shell(project, "mkdir locked; echo kept >locked/file; chmod 0 locked/file locked")
    hibernate(project)
    assert first not in project.pods()

    second, seen = visit(project)
    assert seen == (3, "woken")
    assert second != first
    script = "stat -c %a tally.db locked; chmod -R u+rX locked; cat locked/file lifespan"
    assert shell(project, script).split() == ["600", "0", "kept", *["up", "down"] * 2, "up"]


def test_a_pod_saves_itself_when_its_app_is_killed_and_when_it_is_deleted_unwatched(project):
    project.apply(*tally())
    first, _ = visit(project)
    project.lab.run("kill", "-KILL", process_of(project.lab, project.pods()[first], "app"))
    until(lambda: first not in project.pods(), 60)
    second, seen = visit(project)
    assert seen == (2, "woken")

    pods = project.hotseat.pods_of("controller")
    controllers = [process_of(project.lab, pod, "controller") for pod in pods]
    project.lab.run("kill", "-STOP", *controllers)
    try:
        project.kubectl("delete", "pod", second)
    finally:
        project.lab.run("kill", "-CONT", *controllers)
    assert visit(project)[1] == (3, "woken")


def test_a_lost_agent_costs_nothing_and_a_lost_pod_is_recovered_from_its_snapshot(project):
    project.apply(*tally(podTemplate={"securityContext": {"runAsUser": 1234}}))
    first, _ = visit(project)
    agent = shell(project, "grep -l '^Gid:.65531' /proc/[0-9]*/status").split("/")[2]
    looks = f"for f in environ mem maps root/tmp/duty.json; do head -c1 /proc/{agent}/$f; done 2>&1"
    assert shell(project, looks).count("Permission denied") == 4

    shell(project, f"kill -KILL {agent}")
    until(lambda: first not in project.pods(), 60)
    second, seen = visit(project)
    assert seen == (2, "woken")

    pod = project.pods()[second]
    project.lab.run("kill", "-KILL", *(process_of(project.lab, pod, c) for c in ("app", "agent")))
    project.kubectl("delete", "pod", second, "--force", "--grace-period=0", "--ignore-not-found")
    assert visit(project)[1] == (2, "recovered")
