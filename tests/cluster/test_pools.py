import base64
import re

import pytest

from harness import function, until
from harness.installation import SYSTEM, name

HAS_TOKEN = "test -e /var/run/secrets/kubernetes.io && echo yes || echo no"


@pytest.mark.parametrize("runtime", ["http", "exec"])
def test_any_server_gets_its_code_and_one_tenant(project, declared, runtime):
    project.apply(*declared(runtime))

    answers = [project.served("/", tenant) for tenant in ("a", "b", "a")]

    assert [answer.json["callers"] for answer in answers] == [["a"], ["b"], ["a"]]
    assert answers[0].instance == answers[2].instance != answers[1].instance
    assert answers[0].json["code"] == ["server.py"]
    assert answers[0].json["tenant"] == ("a" if runtime == "exec" else None)


def test_a_secret_reaches_the_tenant_and_no_credential_does(project, declared):
    project.kubectl("create", "secret", "generic", "shop", "--from-literal=KEY=s3cret $(HOME)")
    project.apply(*declared(envFrom=[{"secret": "shop"}]))

    answer = project.served()

    assert answer.json["env"]["KEY"] == "s3cret $(HOME)"
    shown = project.kubectl("get", "pods,functions,events", "-o", "json")
    assert "s3cret" not in shown
    assert base64.b64encode(b"s3cret").decode() not in shown
    assert not any(key.decode() in answer.body.decode() for key in project.hotseat.keys().values())
    assert project.shell(answer.instance, f"{HAS_TOKEN}; id -u").split() == ["no", "65532"]


def test_only_controllers_have_a_service_account_token(hotseat):
    for role, expected in (("controller", "yes\n"), ("router", "no\n")):
        pod = name(hotseat.pods_of(role)[0])
        assert (
            hotseat.lab.kubectl("exec", "-n", SYSTEM, pod, "--", "sh", "-c", HAS_TOKEN) == expected
        )


def test_a_secret_of_another_namespace_is_not_found(project, new_project, declared):
    new_project().kubectl("create", "secret", "generic", "shop", "--from-literal=KEY=theirs")
    project.apply(*declared(envFrom=[{"secret": "shop"}]), wait=False)
    until(lambda: project.call().status != 404)

    answer = project.call()

    assert (answer.status, answer.error) == (502, "start-failed")


def test_each_oneshot_request_has_a_pod_that_then_goes(project, declared):
    project.apply(*declared(oneshot=True))

    answers = [project.served(router=router) for router in project.hotseat.pods_of("router")]

    assert [answer.json["served"] for answer in answers] == [1, 1]
    assert answers[0].instance != answers[1].instance
    until(lambda: not project.claimed())


def test_kubectl_applies_inline_code_and_reports_a_path_as_not_uploaded(project, declared):
    pool, _ = declared()
    text = "def app(environ, start):\n    start('200 OK', [])\n    return [b'inline']\n"
    resources = pool, function(code={"path": "./app"}), function("inline", code={"inline": text})
    project.lab.apply(*map(project.placed, resources))

    reason = "jsonpath={.status.conditions[0].reason}=CodeNotUploaded"
    project.kubectl("wait", f"--for={reason}", "function/app")
    [ready] = project.lab.get("-n", project.namespace, "function/app")["status"]["conditions"]
    assert (ready["type"], ready["status"]) == ("Ready", "False")
    assert "hotseat apply" in ready["message"]
    project.kubectl("wait", "--for=condition=Ready", "function/inline")
    assert project.served(function="inline").body == b"inline"


def refused_pods(lab):
    counter = r'^apiserver_request_total\{code="403".*resource="pods".*verb="POST".*\} (\d+)$'
    return sum(map(int, re.findall(counter, lab.api("GET", "/metrics").body.decode(), re.M)))


def test_a_quota_is_named_by_the_pool_and_the_503_and_is_not_hammered(project, declared):
    project.kubectl("create", "quota", "few", "--hard=pods=1")
    project.kubectl("wait", "quota/few", "--for=jsonpath={.status.used.pods}=0")
    project.apply(*declared(queue={"timeout": "8s"}))
    until(lambda: project.call("/", "a").status == 200, 60)
    before = refused_pods(project.lab)

    answer = project.call("/", "b")

    assert (answer.status, answer.error) == (503, "no-capacity")
    assert "quota: few" in answer.json["detail"]
    until(lambda: "quota: few" in project.kubectl("get", "pool/python", "-o=jsonpath={.status}"))
    assert 1 <= refused_pods(project.lab) - before <= 20
    project.served("/", "a")
    project.kubectl("delete", "quota/few")
    until(lambda: project.call("/", "b").status == 200, 90)
