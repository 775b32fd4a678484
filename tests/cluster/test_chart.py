import json

import pytest
import yaml

import hotseat
from harness.installation import SYSTEM
from harness.lab import CHART

CONTROLLER = f"system:serviceaccount:{SYSTEM}:hotseat-controller"


@pytest.fixture
def render(node_lab):
    def render(status=0, **values):
        command = ["helm", "template", "shop", CHART, "-n", "default", "-f", "-"]
        done = node_lab.run(*command, stdin=json.dumps(values), status=status)
        return done.stderr if status else list(filter(None, yaml.safe_load_all(done.stdout)))

    return render


def test_the_chart_has_the_packages_version():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == hotseat.__version__


def test_a_list_of_namespaces_gets_roles_and_policies_and_nothing_cluster_wide(render):
    objects = render(namespaces=["a", "b"])

    def places(kind):
        return {o["metadata"]["namespace"] for o in objects if o["kind"] == kind}

    assert all("namespace" in o["metadata"] for o in objects)
    assert places("Role") == places("RoleBinding") == {"a", "b", "default"}
    assert places("NetworkPolicy") == {"a", "b"}
    assert "replicasets" not in json.dumps(objects)


def test_the_api_server_accepts_the_chart_with_every_value_set(node_lab, render):
    placing = {
        "podAnnotations": {"a": "1"},
        "nodeSelector": {"disk": "ssd"},
        "tolerations": [{"key": "busy", "operator": "Exists"}],
        "affinity": {"podAntiAffinity": {}},
        "priorityClassName": "high",
    }
    objects = render(
        image={"repository": "example.com:5000/hotseat", "tag": "1", "pullSecrets": ["pull"]},
        registry={"url": "https://example.com/code", "secret": "push", "caConfigMap": "ca"},
        namespaceSelector="team in (a, b)",
        keys={"existingSecret": "mine"},
        logs={"format": "text", "level": "debug", "access": True},
        traces={
            "endpoint": "http://c:4318",
            "env": {"OTEL_TRACES_SAMPLER_ARG": 0.1},
            "secret": "s",
        },
        controller=placing | {"apiQps": 2000000, "tlsSecret": "api"},
        router=placing
        | {"url": "https://example.com", "trustedProxies": ["10.0.0.0/8"], "tlsSecret": "web"},
        networkPolicy={"namespaces": ["default"], "codeEgress": [{"ports": [{"port": 443}]}]},
    )

    node_lab.kubectl("create", "--dry-run=server", "-f", "-", stdin=yaml.safe_dump_all(objects))
    assert "Secret" not in {o["kind"] for o in objects}
    assert json.dumps(objects).count("--tls-cert=") == 2
    assert json.dumps(objects).count('"scheme": "HTTPS"') == 3
    assert "--api-qps=2000000" in json.dumps(objects)
    assert json.dumps(objects).count("http://c:4318") == 2
    assert json.dumps(objects).count("--access-log") == 1


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"namespaces": ["a"], "namespaceSelector": "b=c"}, "namespaceSelector"),
        ({"namespaces": ["Not A Name"]}, "namespaces"),
        ({"router": {"replica": 2}}, "replica"),
        ({"registry": {"url": "example.com/code"}}, "url"),
        ({"registry": {"url": "https://me:secret@example.com/code"}}, "url"),
    ],
)
def test_a_wrong_value_is_refused_by_name(render, values, named):
    assert named in render(status=1, **values)


@pytest.mark.parametrize(
    ("action", "allowed"),
    [
        ("create pods", True),
        ("create pods --subresource=exec", False),
        ("list secrets", False),
        ("create secrets", False),
        ("patch namespaces", False),
        ("create configmaps", False),
        ("patch replicasets", False),
        ("patch deployments", False),
        ("get nodes --subresource=proxy", False),
        ("create serviceaccounts --subresource=token", False),
    ],
)
def test_controllers_may_do_only_their_work(installation, action, allowed):
    asked = ["auth", "can-i", *action.split(), "-n", "default", "--as", CONTROLLER]
    assert installation.lab.kubectl(*asked, status=None) == ("yes\n" if allowed else "no\n")
