import base64

from harness import Traffic, pool, until
from harness.installation import SYSTEM
from harness.skipper import SERVER, deployment, header

TENANTS = ("acme", "globex")
UNPRIVILEGED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def test_a_deployment_serves_by_skippers_header_and_a_rollout_fails_no_request(
    installation, project
):
    secret = project.lab.api("GET", f"/api/v1/namespaces/{SYSTEM}/secrets/skipper").json
    public_key = base64.b64decode(secret["data"]["public"]).decode()
    command = ["python", "-c", SERVER.read_text()]
    env = {"HOST": "0.0.0.0", "PUBLIC_KEY": public_key}

    def roll_out(version):
        variables = env | {"PORT": "3000", "VERSION": version}
        server = {
            "name": "server",
            "image": installation.image,
            "command": command,
            "env": [{"name": name, "value": value} for name, value in variables.items()],
            "ports": [{"name": "http", "containerPort": 3000}],
            "readinessProbe": {"tcpSocket": {"port": "http"}, "periodSeconds": 1},
            "securityContext": UNPRIVILEGED,
        }
        annotations = {"skipper/port": "http"}
        project.lab.apply(deployment(project.namespace, [server], annotations=annotations))

    def call(number, name="echo"):
        sent = header(name, TENANTS[number % 2], project.namespace)
        return installation.call("/sleep/0.05", function=None, method="POST", headers=sent)

    def versions():
        return {call(number).json["version"] for number in range(4)}

    try:
        roll_out("1")
        project.kubectl("rollout", "status", "deployment/echo", "--timeout=120s")
        until(lambda: project.ready("functions", "echo")["status"] == "True")
        first = [call(0), call(1)]
        assert [answer.json["claims"]["sub"] for answer in first] == list(TENANTS)
        assert project.claimed() == {answer.instance for answer in first}
        logs = installation.cli("logs", "echo", "-n", project.namespace, "--tenant", "acme")
        assert "listening" in logs.stdout
        assert "skipper" in installation.cli("get", "pools", "-n", project.namespace).stdout

        with Traffic(call, 4) as traffic:
            roll_out("2")
            until(lambda: versions() == {"2"}, 120)
            until(lambda: not project.claimed() & {answer.instance for answer in first}, 60)
        assert traffic.failures == []

        spec = {"image": installation.image, "command": command, "env": env, "warm": {"min": 0}}
        project.apply(pool("declared", runtime="skipper", **spec))
        assert call(0, "declared").json["claims"]["sub"] == "acme"
    finally:
        project.kubectl("delete", "deployments", "--all")
