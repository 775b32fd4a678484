import copy
import json
import subprocess
import sys

import pytest

from harness.pods import SETTINGS, manifest
from hotseat.model.errors import StartFailed


def containers(pod):
    return {c["name"]: c for c in pod["spec"]["initContainers"] + pod["spec"]["containers"]}


@pytest.mark.parametrize(
    "spec",
    [{}, {"runtime": "exec", "image": "a"}, {"runtime": "http", "image": "a", "command": ["a"]}],
)
def test_a_pod_has_no_privilege_and_its_app_nothing_of_the_agents(spec):
    pod = manifest(**spec)
    assert pod["spec"]["automountServiceAccountToken"] is False
    assert pod["spec"]["enableServiceLinks"] is False
    assert pod["spec"]["securityContext"] == {
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    mounts = {}
    for name, container in containers(pod).items():
        assert container["securityContext"]["allowPrivilegeEscalation"] is False
        assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
        mounts[name] = {mount["mountPath"] for mount in container["volumeMounts"]}
    env = {entry["name"]: entry.get("value") for entry in containers(pod)["agent"]["env"]}
    assert mounts["agent"] - mounts["app"] == {env["HOTSEAT_STATE_DIR"]}


@pytest.mark.parametrize(
    ("template", "uid"),
    [
        ({}, 65532),
        ({"securityContext": {"runAsUser": 1000, "runAsGroup": 1000}}, 1000),
        ({"containers": [{"name": "app", "securityContext": {"runAsUser": 7}}]}, 7),
    ],
)
def test_the_agent_has_the_apps_user_and_a_group_of_its_own(template, uid):
    context = containers(manifest(podTemplate=template))["agent"]["securityContext"]
    assert (context["runAsUser"], context["runAsGroup"]) == (uid, 65531)


def test_only_python_has_a_default_image():
    assert containers(manifest())["app"]["image"] == SETTINGS.image
    own = containers(manifest(image="mine"))
    assert (own["app"]["image"], own["agent"]["image"]) == ("mine", SETTINGS.image)
    for runtime in ("exec", "http"):
        with pytest.raises(StartFailed, match=r"add spec\.image"):
            manifest(runtime=runtime)


def test_resources_are_the_apps_requests_and_limits():
    amounts = {"cpu": "500m", "memory": "256Mi"}
    app = containers(manifest(resources=amounts))["app"]
    assert app["resources"] == {"requests": amounts, "limits": amounts}


@pytest.mark.parametrize("nested", [True, False])
def test_a_template_is_merged_last(nested):
    secret = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}
    fields = {
        "runtimeClassName": "gvisor",
        "restartPolicy": "Always",
        "terminationGracePeriodSeconds": 100,
        "securityContext": {"runAsUser": 1000, "seccompProfile": None},
        "volumes": [{"name": "hotseat-workspace", "ephemeral": {}}, {"name": "more"}],
        "containers": [
            {"name": "app", "env": [secret], "restartPolicy": "Always"},
            {"name": "agent", "resources": {"limits": {"memory": "1Gi"}}},
            {"name": "extra", "image": "extra"},
        ],
    }
    template = {"metadata": {"labels": {"team": "a"}}, **({"spec": fields} if nested else fields)}
    before = copy.deepcopy(template)
    pod = manifest(env={"A": "1", "B": "2"}, podTemplate=template)
    assert template == before
    spec, by_name = pod["spec"], containers(pod)
    assert pod["metadata"]["labels"]["team"] == "a"
    assert (spec["runtimeClassName"], spec["restartPolicy"]) == ("gvisor", "Never")
    assert spec["securityContext"] == {"runAsNonRoot": True, "runAsUser": 1000}
    assert all(volume in spec["volumes"] for volume in fields["volumes"])
    assert [container["name"] for container in spec["containers"]] == ["app", "extra"]
    assert "restartPolicy" not in by_name["app"]
    assert secret in by_name["app"]["env"]
    assert {"name": "B", "value": "2"} in by_name["app"]["env"]
    assert json.loads(by_name["app"]["command"][-1])["drain_seconds"] == 95
    assert by_name["agent"]["resources"]["limits"] == {"memory": "1Gi"}
    assert by_name["agent"]["resources"]["requests"]


@pytest.mark.parametrize(
    ("template", "place"),
    [
        ({"spec": []}, "podTemplate.spec is not a mapping"),
        ({"containers": [{"image": "a"}]}, "podTemplate.containers is not a list"),
        ({"containers": [{"name": "app", "env": {"A": "1"}}]}, r"containers\[app\].env"),
        ({"securityContext": "root"}, "podTemplate.securityContext"),
        ({"metadata": {"namespace": "other"}}, "podTemplate.metadata.namespace"),
        ({"metadata": {"labels": {"hotseat.dev/seat": "a"}}}, "hotseat.dev/seat"),
    ],
)
def test_a_mistake_in_a_template_is_named(template, place):
    with pytest.raises(StartFailed, match=place):
        manifest(podTemplate=template)


def test_an_agent_starts_without_what_only_fetching_needs():
    code = "import sys, hotseat.cli.agent; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"aiohttp", "yaml", "tarfile", "lightkube", "uvicorn", "zstandard"} & set(loaded)
