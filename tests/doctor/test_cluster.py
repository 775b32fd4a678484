"""A real controller on a real API server, with the chart's own Roles."""

import base64
import contextlib
import secrets

import pytest
import yaml

from harness import function, pool, until
from harness.fleet import Fleet
from harness.lab import CHART
from harness.registry import Registry
from hotseat.doctor import rights

RBAC = "/apis/rbac.authorization.k8s.io/v1"
FUNCTIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/functions.hotseat.dev"
MERGE = "application/merge-patch+json"


def chart_rbac(lab, namespace, *values):
    command = ["helm", "template", "hotseat", CHART, "-n", namespace, "-s", "templates/rbac.yaml"]
    settings = (f"--set={value}" for value in values)
    return [each for each in yaml.safe_load_all(lab.run(*command, *settings).stdout) if each]


@pytest.fixture(scope="module")
def fleet(api_lab, tmp_path_factory):
    """Its controller also serves `other`, and has no login at the registry."""
    folder = tmp_path_factory.mktemp("fleet")
    with contextlib.closing(Fleet(api_lab, folder)) as fleet, Registry(folder, auth=True) as store:
        own = fleet.namespace
        fleet.other = api_lab.create_namespace(f"other-{secrets.token_hex(4)}")
        api_lab.apply(*chart_rbac(api_lab, own, f"namespaces={{{own},{fleet.other}}}"))
        config = base64.b64encode(store.docker_config).decode()
        secret = {"metadata": {"name": "hotseat-registry"}, "data": {".dockerconfigjson": config}}
        assert api_lab.api("POST", f"/api/v1/namespaces/{own}/secrets", secret).status == 201
        api_lab.apply(pool(namespace=own, warm={"min": 0}))
        api_lab.apply(function(namespace=own, code={"inline": "app = None"}, state="workspace"))
        kubeconfig = api_lab.kubeconfig_with(api_lab.token_of("hotseat-controller", own))
        more = "--kubeconfig", kubeconfig, "--namespaces", f"{own},{fleet.other}"
        fleet.start_controllers("one", more=(*more, "--registry", store.url))
        fleet.env["HOTSEAT_API"] = f"http://127.0.0.1:{fleet.controllers['one'].api_port}"
        yield fleet
        api_lab.api("DELETE", f"/api/v1/namespaces/{fleet.other}")


def await_report(run, condition):
    """The API server's authorizer and its published schemas follow a write after a moment."""
    return until(lambda: condition(report := run()) and report, 60)


def test_the_rights_that_are_reviewed_are_exactly_the_charts(api_lab):
    values = "namespaceSelector=a=b", "skipper.enabled=true"
    rules = {each["kind"]: each.get("rules") for each in chart_rbac(api_lab, "system", *values)}
    remit = rights.Remit("system", (), "a=b", "hotseat-meter", skipper_deployments=True)
    reviewed = {"Role": rights.in_system_namespace, "ClusterRole": rights.in_served_namespaces}
    for kind, rights_of in reviewed.items():
        assert set(rights_of(remit)) == {
            (verb, rule["apiGroups"][0], resource, name)
            for rule in rules[kind]
            for resource in rule["resources"]
            for verb in rule["verbs"]
            for name in rule.get("resourceNames", [""])
        }


def test_a_controller_passes_with_the_charts_roles_and_a_namespaces_own_login(doctor, fleet):
    report = await_report(lambda: doctor(fleet), lambda report: not report.failed)
    assert report.outcomes["rbac"] == report.outcomes["crds"] == "Passed"
    assert f"/hotseat/seats/{fleet.namespace}/doctor_trial deleted it" in report.text


def test_a_role_without_a_verb_is_named_also_without_a_controller(doctor, fleet):
    roles = f"{RBAC}/namespaces/{fleet.other}/roles"
    [role] = fleet.lab.items(roles)
    path = f"{roles}/{role['metadata']['name']}"
    less = [
        rule | {"verbs": ["get", "list", "watch", "create"]}
        if (rule["apiGroups"], rule["resources"]) == ([""], ["pods"])
        else rule
        for rule in role["rules"]
    ]
    fleet.lab.api("PATCH", path, {"rules": less}, MERGE)
    try:
        inside = await_report(lambda: doctor(fleet), lambda report: "rbac" in report.failed)
        outside = doctor(
            fleet,
            *("--kubeconfig", fleet.lab.kubeconfig, "--system-namespace", fleet.namespace),
            *("--namespaces", f"{fleet.namespace},{fleet.other}"),
        )
    finally:
        fleet.lab.api("PATCH", path, {"rules": role["rules"]}, MERGE)
    for report in (inside, outside):
        summary = report.checks["rbac"]["summary"]
        assert summary == f"the controllers may not:\npatch, delete pods in {fleet.other}"


def test_a_crd_of_an_earlier_release_is_named_with_its_missing_field(doctor, fleet):
    versions = fleet.lab.api("GET", FUNCTIONS).json["spec"]["versions"]
    field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/drainTimeout"
    removal = [{"op": "remove", "path": field}]
    assert fleet.lab.api("PATCH", FUNCTIONS, removal, "application/json-patch+json").status == 200
    try:
        report = await_report(lambda: doctor(fleet), lambda report: "crds" in report.failed)
    finally:
        fleet.lab.api("PATCH", FUNCTIONS, {"spec": {"versions": versions}}, MERGE)
    assert report.checks["crds"]["summary"] == "the CRD for Functions lacks spec.drainTimeout"
    await_report(lambda: doctor(fleet), lambda report: "crds" not in report.failed)


def test_pod_security_that_refuses_a_memory_pool_fails_until_the_cure_is_run(doctor, fleet):
    lab, namespace = fleet.lab, fleet.other
    lab.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=baseline")
    lab.apply(pool(namespace=namespace, image="criu", memorySnapshots=True, warm={"min": 0}))
    try:
        report = await_report(lambda: doctor(fleet), lambda report: "pod-security" in report.failed)
        assert "CHECKPOINT_RESTORE" in report.said("pod-security")
        assert report.outcomes["criu"] == "Warning"
        lab.run(*report.checks["pod-security"]["cure"].splitlines()[0].split()[1:])
        await_report(lambda: doctor(fleet), lambda r: r.outcomes["pod-security"] == "Passed")
        pods = lab.items(f"/api/v1/namespaces/{namespace}/pods")
        assert not [pod for pod in pods if pod["metadata"]["name"].startswith("doctor-")]
    finally:
        lab.api("DELETE", f"/apis/hotseat.dev/v1/namespaces/{namespace}/pools/python")
