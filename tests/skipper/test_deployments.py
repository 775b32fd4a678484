"""Real controllers and ReplicaSets. The pods are stand-ins, which accept any assignment."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import function, until
from harness.fleet import Fleet
from harness.kubelet import Kubelet, container
from harness.server import send
from harness.skipper import deployment, header
from hotseat.backends.kubernetes.pod_spec import APP_PORT
from hotseat.compat.skipper.header import pool_named
from hotseat.model.keys import Key
from hotseat.model.values import now

MERGE = "application/merge-patch+json"
SERVER = {"name": "app", "image": "none", "ports": [{"containerPort": APP_PORT}]}


class Cluster:
    def __init__(self, fleet, kubelet):
        self.fleet, self.kubelet = fleet, kubelet
        self.lab, self.namespace = fleet.lab, fleet.namespace
        self.controller = fleet.controllers["one"]

    def deploy(self, name, containers=(SERVER,), **more):
        """Returns once every controller has its pods warm."""
        made = deployment(self.namespace, list(containers), name, **more)
        self.lab.apply(made)
        pool, replicas = pool_named(self.namespace, name).name, made["spec"]["replicas"]
        for role in self.fleet.controllers.values():
            until(lambda role=role: len(self.names(pool, "Warm", role)) == replicas)
        self.await_router(name)

    def await_router(self, name):
        until(lambda: self.call(name, tenant=" ").error == "bad-tenant")

    def names(self, pool, phase, role=None):
        found = self.fleet.instances(role or self.controller, phase)
        return {instance["name"] for instance in found if instance["pool"] == pool}

    def ready(self, plural, name):
        items = self.fleet.items(self.controller, plural)
        found = [item for item in items if item["metadata"]["name"] == name]
        return next((c for item in found for c in item["status"]["conditions"]), {"reason": None})

    def call(self, name, **fields):
        sent = header(name, namespace=self.namespace, **fields)
        return send(self.fleet.routers[0].port, "POST", "/", sent, b"")

    def pod_path(self, name=""):
        return f"/api/v1/namespaces/{self.namespace}/pods/{name}".rstrip("/")

    def pod(self, name):
        return self.lab.api("GET", self.pod_path(name)).json.get("metadata", {})

    def replica_set(self, name):
        path = f"/apis/apps/v1/namespaces/{self.namespace}/replicasets"
        return until(lambda: self.lab.items(f"{path}?labelSelector=skipper/deployment={name}"))[0]

    def assign_as_skipper(self, pod, name, tenant, *, ready=True, **fields):
        time = f"{now():%Y-%m-%dT%H:%M:%SZ}"
        told = header(name, tenant, **{"namespace": self.namespace} | fields)
        annotations = {
            "skipper/function": told["X-Skipper-Function"],
            "skipper/replica-set": self.replica_set(name)["metadata"]["name"],
            "skipper/assigned-at": time,
            **({"skipper/ready-at": time} if ready else {}),
        }
        patch = {"metadata": {"labels": {"skipper/tenant": tenant}, "annotations": annotations}}
        assert self.lab.api("PATCH", self.pod_path(pod), patch, MERGE).status == 200


@pytest.fixture(scope="module")
def cluster(api_lab, tmp_path_factory):
    with contextlib.closing(Fleet(api_lab, tmp_path_factory.mktemp("fleet"))) as fleet:
        fleet.start_controllers("one", "two", more=["--skipper-deployments"])
        fleet.start_routers("one")
        labels = {"skipper/deployment": None}
        with Kubelet(api_lab, fleet.namespace, ip=fleet.pods.address_for, labels=labels) as kubelet:
            yield Cluster(fleet, kubelet)


def test_a_claim_leaves_skippers_marks_and_the_deployment_refills_the_pool(cluster):
    cluster.deploy("Marks.v1")
    pool = pool_named(cluster.namespace, "Marks.v1").name
    spare = cluster.names(pool, "Warm")

    plain, odd = (cluster.call("Marks.v1", tenant=t, metadata="m") for t in ("acme", "a/b c"))

    assert plain.instance in spare
    pod = cluster.pod(plain.instance)
    marks = pod["annotations"]
    assert pod["labels"]["skipper/tenant"] == "acme"
    assert marks["skipper/replica-set"] == cluster.replica_set("Marks.v1")["metadata"]["name"]
    assert marks["skipper/assigned-at"] <= marks["skipper/ready-at"]
    told = json.loads(marks["skipper/function"])
    assert (told["deployment"], told["tenant"], told["metadata"]) == ("Marks.v1", "acme", "m")
    assert len(cluster.pod(odd.instance)["labels"]["skipper/tenant"]) == 32
    until(lambda: len(cluster.names(pool, "Warm") - {plain.instance, odd.instance}) == 2)
    assert cluster.fleet.stored_pods("hotseat.dev/pool") == []


@pytest.mark.parametrize(("name", "port"), [("named", "web"), ("numbered", str(APP_PORT))])
def test_the_annotation_outranks_the_first_port(cluster, name, port):
    first = {"name": "first", "image": "none", "ports": [{"containerPort": 1}]}
    second = SERVER | {"ports": [{"name": "web", "containerPort": APP_PORT}]}
    cluster.deploy(name, [first, second], replicas=1, annotations={"skipper/port": port})

    assert cluster.call(name).status == 200


def test_pods_that_skipper_assigned_are_adopted_as_they_are(cluster):
    cluster.deploy("adopted", replicas=3)
    kept, stuck, foreign = cluster.names("adopted", "Warm")
    cluster.assign_as_skipper(foreign, "adopted", "foreign", namespace="elsewhere")
    cluster.assign_as_skipper(stuck, "adopted", "stuck", ready=False)
    cluster.assign_as_skipper(kept, "adopted", "kept", metadata="old")
    for role in cluster.fleet.controllers.values():
        until(lambda role=role: cluster.names("adopted", "Serving", role) == {kept})

    until(lambda: not cluster.pod(stuck).get("name"))

    answer = cluster.call("adopted", tenant="kept", metadata="old")
    assert (answer.instance, answer.start) == (kept, "reused")
    assert "deletionTimestamp" not in cluster.pod(foreign)
    until(lambda: cluster.call("adopted", tenant="kept", metadata="new").instance != kept)
    until(lambda: not cluster.pod(kept).get("name"))


def test_a_pod_that_its_replica_set_deletes_after_the_claim_gets_no_request(cluster):
    """The ReplicaSet never lets go of this pod, as if it had yet to see the claim."""
    cluster.deploy("vanishing", replicas=1)
    owner = cluster.replica_set("vanishing")["metadata"]
    reference = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner["name"]}
    metadata = {
        "name": "doomed",
        "labels": {"skipper/deployment": "vanishing"},
        "ownerReferences": [reference | {"uid": owner["uid"]}],
    }
    (sound,) = cluster.names("vanishing", "Warm")
    cluster.kubelet.unready(Key(cluster.namespace, sound))
    cluster.lab.api(
        "POST", cluster.pod_path(), {"metadata": metadata, "spec": {"containers": [SERVER]}}
    )
    for role in cluster.fleet.controllers.values():
        until(lambda role=role: cluster.names("vanishing", "Warm", role) == {"doomed"})

    with ThreadPoolExecutor() as threads:
        answer = threads.submit(cluster.call, "vanishing")
        until(lambda: "skipper/tenant" in cluster.pod("doomed")["labels"])
        cluster.names("vanishing", "Claimed")  # The routers have been heard since.
        cluster.lab.api("DELETE", cluster.pod_path("doomed"))
        ready = {"conditions": [{"type": "Ready", "status": "True"}]}
        cluster.kubelet.report(Key(cluster.namespace, sound), ready)

    assert (answer.result().status, answer.result().instance) == (200, sound)


def test_a_server_that_was_restarted_is_claimed_while_warm_and_given_up_once_claimed(cluster):
    cluster.deploy("restarted", replicas=1)
    (name,) = cluster.names("restarted", "Warm")

    def restart(at):
        last = {"terminated": {"exitCode": 1, "finishedAt": at}}
        status = container("app", {"running": {}}, restartCount=1, lastState=last)
        cluster.kubelet.report(Key(cluster.namespace, name), {"containerStatuses": [status]})

    restart("2020-01-01T00:00:00Z")
    assert cluster.call("restarted").instance == name
    restart(f"{now():%Y-%m-%dT%H:%M:%SZ}")

    until(lambda: not cluster.pod(name).get("name"))
    assert cluster.call("restarted").status == 200


def test_a_deployment_that_cannot_work_says_why(cluster):
    portless = deployment(cluster.namespace, [SERVER | {"ports": []}], "portless")
    clinging = deployment(cluster.namespace, [SERVER], "clinging")
    del clinging["spec"]["selector"]["matchExpressions"]
    limited = function("limited", cluster.namespace, pool="clinging", concurrency=1)
    del limited["spec"]["code"]

    cluster.lab.apply(portless, clinging, limited)

    until(lambda: cluster.ready("pools", "portless")["reason"] == "NoPort")
    until(lambda: cluster.ready("pools", "clinging")["reason"] == "WrongSelector")
    until(lambda: cluster.ready("functions", "limited")["reason"] == "WrongForPool")


def test_an_invalid_function_does_not_leave_its_pool_open(cluster):
    cluster.deploy("guarded", replicas=1)
    invalid = function("guarded", cluster.namespace)
    invalid["spec"] = {"pool": "guarded", "auth": "token", "tenants": {"pattern": "("}}

    cluster.lab.apply(invalid)
    until(lambda: cluster.call("guarded").error == "unknown-function")

    cluster.lab.kubectl("delete", "-n", cluster.namespace, "function/guarded")
    until(lambda: cluster.call("guarded").status == 200)


def test_deleting_the_deployment_ends_its_pool_and_its_claimed_pods(cluster):
    cluster.deploy("deleted", replicas=1)
    claimed = cluster.call("deleted").instance

    cluster.lab.kubectl("delete", "-n", cluster.namespace, "deployment/deleted")

    until(lambda: not cluster.pod(claimed).get("name"))
    until(lambda: cluster.call("deleted").error == "unknown-function")


def test_the_generated_public_key_is_a_fact(cluster):
    path = f"/api/v1/namespaces/{cluster.namespace}/configmaps/hotseat-facts"

    def facts():
        return json.loads(cluster.lab.api("GET", path).json.get("data", {}).get("facts.json", "{}"))

    assert "BEGIN PUBLIC KEY" in until(lambda: facts().get("skipper-public-key"))
