"""The stage of a cluster: the chart, on a lab's node that the run starts for itself."""

import contextlib
import functools
import glob
import http.client
import itertools
import os
import signal
from pathlib import Path

from faults import processes
from faults.callers import WARM, resources
from faults.disks import Disk
from faults.stores import RegistryStore
from faults.tracebacks import tracebacks
from harness.installation import REPLICAS, SYSTEM, Installation, is_ready, name
from harness.lab import open_lab

_API_PORT, _REGISTRY_PORT = "6443", "5000"
_PODS = "/api/v1/namespaces/default/pods"


@contextlib.contextmanager
def open_cluster(folder):
    os.environ.pop("HOTSEAT_LAB_NODE", None)
    with open_lab("node") as lab:
        yield Cluster(lab, folder)


class Cluster:
    idle_seconds, pace_seconds = 6, 0.25

    def __init__(self, lab, folder):
        self._lab, self._versions = lab, itertools.count()
        self._root = Path("/proc", (lab.state / "init").read_text().strip(), "root")
        self.proc = self._root / "proc"
        self._told = set()
        disk = Disk(lab.run, lab.state / "registry", self._root)
        self.store = RegistryStore(disk.path)
        self.hotseat = Installation(lab, folder)
        self.hotseat.install()
        self._service = self.hotseat.service("router")
        self._roll_out()
        self.restarts = {
            "controllers": functools.partial(self._roll, "controller"),
            "routers": functools.partial(self._roll, "router"),
            "instances, by a rollout": self._roll_out,
            "instances, by deleting their pods": self._delete_pods,
            "registry": functools.partial(self._without, "registry", "TERM"),
            "API server": functools.partial(self._without, "api", "TERM"),
        }
        self.faults = {}
        for role in ("controller", "router", "instance"):
            self.faults |= {
                f"{role}s killed": lambda r, role=role: processes.kill(self._some(r, role)),
                f"{role}s paused": lambda r, role=role: processes.paused(self._some(r, role)),
                f"{role}s cut off": functools.partial(self._cut_off, role),
            }
        self.faults |= {
            "instances lost with their workspaces": self._lose_pods,
            "registry killed": lambda _: self._without("registry", "KILL"),
            "registry paused": lambda _: processes.paused(self._named("docker-registry")),
            "registry cut off": lambda _: self._closed(_REGISTRY_PORT),
            "API server killed": lambda _: self._without("api", "KILL"),
            "API server paused": lambda _: processes.paused(self._named("kube-apiserver")),
            "API server cut off": lambda _: self._closed(_API_PORT),
            "store's disk full": disk.full,
        }

    # What a run asks.

    def call(self, function, tenant):
        headers = {"X-Hotseat-Function": function, "X-Hotseat-Tenant": tenant}
        return self._lab.http(self._service, 80, method="POST", headers=headers)

    def is_whole(self):
        for role, replicas in REPLICAS.items():
            try:
                pods = self.hotseat.pods_of(role)
            except (OSError, http.client.HTTPException, AssertionError):
                return False
            if len(pods) != replicas or not all(map(is_ready, pods)):
                return False
        return True

    def instances(self):
        """The pods in which anything runs."""
        return set(self._by_pod("instance"))

    def new_crashes(self):
        """Keeps a copy of each log, which the kubelet would delete with its pod."""
        found = []
        for log in map(Path, glob.glob(f"{self._root}/var/log/pods/*/*/*.log")):
            with contextlib.suppress(FileNotFoundError):
                lines = log.read_text(errors="replace").splitlines(keepends=True)
                pod = log.parents[1].name.split("_")[1]
                self.hotseat.write(f"pods/{pod}.{log.parent.name}.{log.name}", "".join(lines))
                text = "".join(line.split(" ", 3)[-1] for line in lines)
                found += [crash for crash in tracebacks(text) if crash not in self._told]
                self._told.update(found)
        return found

    def take_down(self):
        self._lab.kubectl("delete", "functions,pools", "--all", "--wait=false")

    def leftovers(self):
        return sorted(self.instances() | set(map(name, self._lab.items(_PODS))))

    # Its processes.

    def _named(self, program):
        return [p for p in processes.table(self.proc) if p.name == program]

    def _by_pod(self, role):
        prefixes = tuple(f"{pool}-" for pool in WARM) if role == "instance" else f"hotseat-{role}-"
        pods = {}
        for process in processes.table(self.proc):
            for word in process.words("environ"):
                if word.startswith("HOSTNAME=") and (pod := word[9:]).startswith(prefixes):
                    pods.setdefault(pod, []).append(process)
        return pods

    def _some(self, random, role):
        """Of an instance, its app, its agent or both."""
        return processes.some(random, [*itertools.chain(*self._by_pod(role).values())])

    # Restarts.

    def _roll(self, role):
        self._lab.kubectl("-n", SYSTEM, "rollout", "restart", f"deployment/hotseat-{role}")
        self.hotseat.await_rollout()

    def _roll_out(self):
        version = next(self._versions)
        self.hotseat.apply(*resources(self.idle_seconds, version, image=self.hotseat.image))

    def _delete_pods(self):
        self._lab.kubectl("delete", "pods", "--selector=hotseat.dev/seat", "--ignore-not-found")

    # Faults.

    @contextlib.contextmanager
    def _without(self, server, how):
        self._lab.script(f"stop-{server}", how)
        yield
        self._lab.script(f"start-{server}")

    def _closed(self, port):
        """To every pod. The node's own parts still reach it."""
        return self._dropping([], ["INPUT", "-i", "cni0", "-p", "tcp", "--dport", port])

    @contextlib.contextmanager
    def _cut_off(self, role, random):
        """From everything, from the other pods, or from the API server and the registry."""
        with contextlib.ExitStack() as cuts:
            for process, *_ in processes.some(random, [*self._by_pod(role).values()]):
                pods = ["-m", "iprange", "--src-range", "10.88.0.2-10.88.255.255"]
                servers = ["-p", "tcp", "-m", "multiport", "--sports", f"443,{_REGISTRY_PORT}"]
                rule = ["INPUT", "!", "-i", "lo", *random.choice([[], pods, servers])]
                found = self._lab.run("ip", "netns", "identify", process.pid, status=None)
                if network := found.stdout.strip():
                    enter = ["nsenter", f"--net=/run/netns/{network}"]
                    cuts.enter_context(self._dropping(enter, rule))
            yield

    @contextlib.contextmanager
    def _dropping(self, enter, rule):
        def change(verb):
            done = self._lab.run(
                *enter, "iptables", "--wait", verb, *rule, "-j", "DROP", status=None
            )
            # A pod's network goes with the pod.
            assert not done.returncode or done.stderr.startswith("nsenter:"), done.stderr

        change("--insert")
        yield
        change("--delete")

    def _lose_pods(self, random):
        """As when a node dies, and an operator then forces its pods' deletion."""
        serving = [pod for pod in self._by_pod("instance").items() if any(p.tenant for p in pod[1])]
        lost = processes.some(random, serving)
        for _, members in lost:
            processes.kill(members, signal.SIGKILL)
        for pod, _ in lost:
            with contextlib.suppress(OSError, http.client.HTTPException):  # It may be down.
                self._lab.api("DELETE", f"{_PODS}/{pod}?gracePeriodSeconds=0")
