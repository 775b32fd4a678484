import json
import secrets

from harness import Traffic, function, pool, until
from harness.installation import SYSTEM
from harness.keeping import TALLY
from harness.server import send


def test_pods_of_the_old_key_are_claimed_and_saved_after_a_rotation(project):
    hotseat = project.hotseat
    file = hotseat.write("keys.pem", hotseat.keys()["signing-key"].decode())

    def change_keys(verb):
        hotseat.cli("keys", verb, "--key-file", file)
        patch = json.dumps({"stringData": {"signing-key": file.read_text()}})
        secret = "-n", SYSTEM, "patch", "secret", "hotseat-keys"
        project.lab.kubectl(*secret, "--patch-file", "/dev/stdin", stdin=patch)
        # A change to a pod makes its kubelet read the Secret now, and not within a minute.
        pods = "pods", "-l", "app.kubernetes.io/component=controller", "--overwrite"
        project.lab.kubectl("-n", SYSTEM, "annotate", *pods, f"keys={secrets.token_hex(4)}")

    def by_every_controller():
        headers = {"Authorization": f"Bearer {hotseat.token}"}
        addresses = [pod["status"]["podIP"] for pod in hotseat.pods_of("controller")]
        answers = [project.lab.http(a, 8081, "/api/v1/keys", headers=headers) for a in addresses]
        return {tuple(key["state"] for key in answer.json["items"]) for answer in answers}

    stateful = function(state="workspace", code={"path": str(TALLY)}, idleTimeout="never")
    project.apply(pool(warm={"min": 1}), stateful)
    assert project.served("/", "acme").json == 1
    until(lambda: [i for i in project.items("instances") if i["phase"] == "Warm"], 60)
    of_the_old_key = set(project.pods())

    with Traffic(lambda _: project.call("/", "acme"), 1) as traffic:
        change_keys("rotate")
        until(lambda: by_every_controller() == {("Signing", "Trusted")}, 120)
    assert traffic.failures == []
    assert "still needed" in hotseat.cli("keys", "retire", "--key-file", file, status=1).stderr

    for visits, is_old in ((2, True), (3, False)):
        hotseat.cli("hibernate", f"app.{project.namespace}", "--tenant", "acme")
        woken = project.served("/", "acme")
        assert (woken.json, woken.start) == (len(traffic.answers) + visits, "woken")
        assert (woken.instance in of_the_old_key) is is_old

    until(lambda: hotseat.items("keys")[1]["instances"] == 0, 60)
    change_keys("retire")
    until(lambda: by_every_controller() == {("Signing",)}, 120)


def test_the_charts_read_only_token_only_reads(hotseat):
    reader = {"Authorization": f"Bearer {hotseat.keys()['read-only-token'].decode()}"}

    assert send(hotseat.api_port, "GET", "/api/v1/server", reader).json["readOnly"]
    assert send(hotseat.api_port, "POST", "/api/v1/apply", reader).status == 403
