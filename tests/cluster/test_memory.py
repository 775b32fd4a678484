import pytest

from harness import pool, until
from harness.memory import BUILD_SECONDS, COUNTER, criu, evaluating, mindful, value_of

pytestmark = pytest.mark.timeout(BUILD_SECONDS)


def test_a_seats_processes_move_from_pod_to_pod_and_have_no_capability(hotseat, new_project):
    def ask(code, first="", tenant="acme"):
        answer = project.served(evaluating(code, first), tenant)
        return value_of(answer), answer.headers["X-Hotseat-Memory"]

    def command(verb, *more):
        hotseat.cli(verb, f"app.{project.namespace}", "--tenant", "acme", *more)

    def count():
        return ask("int(open('/tmp/count').read()) if os.path.exists('/tmp/count') else 0")[0]

    project = new_project({"hotseat": "on", "pod-security.kubernetes.io/enforce": "privileged"})
    image = project.lab.script("image", criu()).stdout.strip()
    project.apply(pool(image=image, memorySnapshots=True, warm={"min": 1}), mindful())
    first = f"x = 42; file = open('file', 'w'); file.write('a'); os.system({COUNTER!r})"
    assert ask("x", first) == (42, None)
    until(count)
    checks = hotseat.api("POST", "/api/v1/checks").json["items"]
    assert {check["outcome"] for check in checks} == {"Passed"}, checks
    assert {"rbac", "crds", "registry-delete", "pod-security", "criu"} <= {
        c["name"] for c in checks
    }

    command("hibernate")
    woken = ask("globals().get('x')")
    assert woken == (42, "restored"), project.items("events")
    before = count()
    until(lambda: count() > before)
    powers = ask("subprocess.getoutput('grep -E ^Cap[PE]\\\\|NoNew /proc/self/status').split()")[0]
    assert powers == ["CapPrm:", "0" * 16, "CapEff:", "0" * 16, "NoNewPrivs:", "1"]

    command("fork", "--to", "copy")
    code = "x, open('file').read(), os.environ['HOTSEAT_TENANT']"
    assert ask(code, "file.write('b'); file.flush()", "copy") == ((42, "ab", "copy"), "restored")
    assert ask("x") == (42, "restored")
    before = count()
    until(lambda: count() > before)
