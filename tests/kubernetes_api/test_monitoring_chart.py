import json

import pytest
import yaml

from harness.lab import CHART
from harness.prometheus import ALERTS, MONITORING


@pytest.fixture
def render(api_lab):
    def render(**values):
        command = ["helm", "template", "shop", CHART, "-n", "default", "-f", "-"]
        objects = yaml.safe_load_all(api_lab.run(*command, stdin=json.dumps(values)).stdout)
        return {(o["kind"], o["metadata"]["name"]): o for o in objects if o}

    return render


def pod_of(objects, role):
    return objects["Deployment", f"shop-hotseat-{role}"]["spec"]["template"]


def test_by_default_only_the_controllers_pods_ask_to_be_scraped(render):
    objects = render(controller={"podAnnotations": {"mine": "1"}})

    assert pod_of(objects, "controller")["metadata"]["annotations"] == {
        "mine": "1",
        "prometheus.io/scrape": "true",
        "prometheus.io/port": "8081",
        "prometheus.io/scheme": "http",
    }
    assert pod_of(objects, "router")["metadata"]["annotations"] == {}
    assert not {kind for kind, _ in objects} & {"PodMonitor", "PrometheusRule", "ConfigMap"}


def test_the_operators_objects_select_the_controllers_and_carry_the_files(render):
    wanted = {"annotations": False, "podMonitor": True, "rules": True, "dashboard": True}
    objects = render(monitoring=wanted | {"labels": {"release": "prometheus"}})

    pod, monitor = pod_of(objects, "controller"), objects["PodMonitor", "shop-hotseat"]
    rules, board = (
        objects["PrometheusRule", "shop-hotseat"],
        objects["ConfigMap", "shop-hotseat-grafana"],
    )
    assert pod["metadata"] == {
        "annotations": {},
        "labels": monitor["spec"]["selector"]["matchLabels"],
    }
    (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
    assert endpoint == {"port": "api", "scheme": "http", "honorLabels": True}
    assert {"name": "api", "containerPort": 8081} in pod["spec"]["containers"][0]["ports"]
    assert rules["spec"] == yaml.safe_load(ALERTS.read_text())
    assert board["data"] == {"hotseat.json": (MONITORING / "grafana.json").read_text()}
    assert board["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert {o["metadata"]["labels"]["release"] for o in (monitor, rules, board)} == {"prometheus"}


def test_controllers_that_speak_tls_are_scraped_over_it(render):
    monitoring = {"podMonitor": True, "tlsConfig": {"serverName": "api.example.com"}}
    objects = render(controller={"tlsSecret": "certificate"}, monitoring=monitoring)

    (endpoint,) = objects["PodMonitor", "shop-hotseat"]["spec"]["podMetricsEndpoints"]
    assert (endpoint["scheme"], endpoint["tlsConfig"]) == ("https", monitoring["tlsConfig"])
    annotations = pod_of(objects, "controller")["metadata"]["annotations"]
    assert annotations["prometheus.io/scheme"] == "https"
