"""The Helm chart, installed on a lab's node."""

import base64
import contextlib
import functools
import json
from urllib.parse import urlencode

from harness.lab import CHART, REGISTRY
from harness.server import Up
from harness.waiting import until

SYSTEM = "hotseat-system"
# The API server then refuses any pod that could run as root or gain a privilege.
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
REPLICAS = {"controller": 3, "router": 2}


class Installation(Up):
    """Called and operated as `Up` is, through its two Services."""

    def __init__(self, lab, folder):
        super().__init__(folder)
        self.lab = lab
        self.values = None
        repository, tag = lab.hotseat_image().split(":")
        self.image = f"{repository}:{tag}"
        self._always = {
            "image": {"repository": repository, "tag": tag},
            "registry": {"url": f"{REGISTRY}/hotseat"},
        }
        if lab.api("GET", f"/api/v1/namespaces/{SYSTEM}").status == 404:
            lab.create_namespace(SYSTEM, RESTRICTED)

    # Its life.

    def install(self, **values):
        """Installs or upgrades, and returns once only the new pods are left."""
        self.values = None
        always = self.write("values.json", json.dumps(self._always))
        command = ["helm", "upgrade", "--install", "hotseat", CHART, "-n", SYSTEM, "--reset-values"]
        self.lab.run(*command, "-f", always, "-f", "-", stdin=json.dumps(values))
        self.await_rollout()
        self.values = values
        self.port, self.api_port = self._ports
        self.token = self.keys()["admin-token"].decode()
        self.env |= {
            "HOTSEAT_API": f"http://127.0.0.1:{self.api_port}",
            "HOTSEAT_TOKEN": self.token,
        }

    @functools.cached_property
    def _ports(self):
        forward = self.lab.network.forward
        return forward(self.service("router"), 80), forward(self.service("controller"), 8081)

    def await_rollout(self):
        for role, replicas in REPLICAS.items():
            self._kubectl("rollout", "status", f"deployment/hotseat-{role}", "--timeout=120s")
            until(functools.partial(self._in_service, role, replicas), 90)

    def _in_service(self, role, replicas):
        pods = self.pods_of(role)
        if len(pods) != replicas or not all(map(is_ready, pods)):
            return False
        rules = self.lab.run("iptables-save", "-t", "nat").stdout
        return all(f"--to-destination {address(pod)}:" in rules for pod in pods)

    @contextlib.contextmanager
    def without_controllers(self):
        scale = ["scale", "deployment/hotseat-controller", "--replicas"]
        self._kubectl(*scale, "0")
        try:
            until(lambda: not self.pods_of("controller"), 60)
            yield
        finally:
            self._kubectl(*scale, str(REPLICAS["controller"]))
            self.await_rollout()

    def _kubectl(self, *arguments):
        return self.lab.kubectl("-n", SYSTEM, *arguments)

    # What it consists of.

    def service(self, role):
        path = f"/api/v1/namespaces/{SYSTEM}/services/hotseat-{role}"
        return self.lab.api("GET", path).json["spec"]["clusterIP"]

    def keys(self):
        secret = self.lab.api("GET", f"/api/v1/namespaces/{SYSTEM}/secrets/hotseat-keys").json
        return {name: base64.b64decode(value) for name, value in secret["data"].items()}

    def pods_of(self, role):
        return self.pods(SYSTEM, f"app.kubernetes.io/component={role}")

    def pods(self, namespace, selector=""):
        query = urlencode({"labelSelector": selector})
        return self.lab.items(f"/api/v1/namespaces/{namespace}/pods?{query}")

    def logs(self, since):
        """What each controller and router has printed since that time, by the name of its pod."""
        path, query = f"/api/v1/namespaces/{SYSTEM}/pods", urlencode({"sinceTime": since})
        return {
            name(pod): self.lab.api("GET", f"{path}/{name(pod)}/log?{query}").body.decode()
            for pod in self.pods(SYSTEM)
        }


def name(pod):
    return pod["metadata"]["name"]


def address(pod):
    return pod["status"]["podIP"]


def is_ready(pod):
    conditions = {c["type"]: c["status"] for c in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


def process_of(lab, pod, container):
    """The id, inside the lab, of a container's first process."""
    statuses = pod["status"]["containerStatuses"] + pod["status"].get("initContainerStatuses", [])
    task = next(s["containerID"] for s in statuses if s["name"] == container).split("/")[-1]
    rows = lab.run("ctr", "-n", "k8s.io", "tasks", "list").stdout.splitlines()
    return next(row.split()[1] for row in rows if row.startswith(task))


class Project:
    """One namespace of an installation. Its function is `app`, unless a call names another."""

    def __init__(self, hotseat, namespace):
        self.hotseat, self.lab, self.namespace = hotseat, hotseat.lab, namespace

    def placed(self, resource):
        return resource | {"metadata": resource["metadata"] | {"namespace": self.namespace}}

    def apply(self, *resources, **options):
        return self.hotseat.apply(*map(self.placed, resources), **options)

    def kubectl(self, *arguments, **options):
        return self.lab.kubectl("-n", self.namespace, *arguments, **options)

    def shell(self, pod_name, script):
        return self.kubectl("exec", pod_name, "-c", "app", "--", "sh", "-c", script)

    def call(self, path="/", tenant="default", *, function="app", router=None):
        """Through the routers' Service, or straight to the pod `router`."""
        function = f"{function}.{self.namespace}"
        if router is None:
            return self.hotseat.call(path, tenant, function=function)
        headers = {"X-Hotseat-Function": function, "X-Hotseat-Tenant": tenant}
        return self.lab.http(address(router), 8080, path, headers=headers)

    def served(self, *arguments, **options):
        answer = self.call(*arguments, **options)
        assert answer.status == 200, answer
        return answer

    def items(self, plural):
        return self.hotseat.items(plural, namespace=self.namespace)

    def ready(self, plural, name):
        return self.hotseat.ready(plural, name, self.namespace)

    def pods(self, selector=""):
        return {name(pod): pod for pod in self.hotseat.pods(self.namespace, selector)}

    def claimed(self):
        return set(self.pods("hotseat.dev/seat"))
