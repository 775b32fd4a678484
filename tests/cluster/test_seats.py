import contextlib
import ipaddress
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import until
from harness.installation import address, process_of


def test_calls_reuse_one_pod_also_after_status_and_labels_are_rewritten(project, declared):
    project.apply(*declared())
    routers = project.hotseat.pods_of("router")

    def ten_calls():
        return {project.served(router=routers[n % 2]).instance for n in range(10)}

    [first] = ten_calls()
    project.kubectl("label", "function/app", "pool/python", "team=blue")
    emptied = json.dumps([{"op": "replace", "path": "/status/conditions", "value": []}])
    project.kubectl("patch", "function/app", "--subresource=status", "--type=json", "-p", emptied)
    project.kubectl("wait", "--for=condition=Ready", "function/app")

    assert ten_calls() == {first}
    assert project.claimed() == {first}


def test_a_namespace_is_served_once_it_has_the_label(hotseat, new_project, declared):
    project = new_project(labels={})
    assert "hotseat=on" in project.apply(*declared(), status=2).stderr

    project.kubectl("label", f"namespace/{project.namespace}", "hotseat=on")
    project.apply(*declared())

    assert len({project.served().instance for _ in range(10)}) == 1


def test_no_count_sticks_wherever_a_caller_leaves(project, declared):
    # The app never finishes what its callers left, and would use all of its grace period.
    brief = {"podTemplate": {"terminationGracePeriodSeconds": 2}}
    project.apply(*declared(warm=1, pool_spec=brief, idleTimeout="5s", env={"HOLD_START": "/tmp"}))
    [warm] = until(lambda: project.hotseat.instances("Warm", namespace=project.namespace), 60)
    project.shell(warm["name"], "touch /tmp/default")
    name = f"app.{project.namespace}"

    def counts():
        return [(seat["queued"], seat["inFlight"]) for seat in project.items("seats")]

    with project.hotseat.begin(function=name):
        until(lambda: counts() == [(1, 0)])
    project.shell(warm["name"], "rm /tmp/default")
    assert project.served().instance == warm["name"]

    upload = f"POST /fn/{name}/ HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nhalf".encode()
    with (
        project.hotseat.connect(upload),
        project.hotseat.begin("/?until=/never", function=name),
        project.hotseat.begin("/?stream=1&until=/never", function=name) as stream,
    ):
        assert stream.recv(12) == b"HTTP/1.1 200"
        until(lambda: counts() == [(0, 3)])

    until(lambda: counts() in ([(0, 0)], []))
    until(lambda: not project.claimed(), 60)


def test_an_app_that_exits_is_not_restarted_at_its_claimed_address(project, declared):
    restarting = {"podTemplate": {"spec": {"restartPolicy": "Always"}}}
    project.apply(*declared(pool_spec=restarting))
    first = project.served("/", "a").instance

    assert project.call("/?exit=1", "a").error == "instance-failed"

    after = project.served("/", "a")
    assert (after.json["tenant"], after.json["served"]) == ("a", 1)
    until(lambda: project.claimed() == {after.instance} != {first})
    until(lambda: [(s["queued"], s["inFlight"]) for s in project.items("seats")] == [(0, 0)])


def test_a_pod_whose_agent_restarts_is_replaced(project, declared):
    project.apply(*declared("exec"))
    first = project.served("/", "a").instance

    project.lab.run("kill", "-KILL", process_of(project.lab, project.pods()[first], "agent"))

    after = project.served("/", "a")
    assert after.instance != first
    assert after.json["tenant"] == "a"
    until(lambda: first not in project.pods(), 60)


@contextlib.contextmanager
def deaf_to_controllers(lab, router, watched):
    """Yields a function that counts the router's attempts to connect to the address `watched`."""
    inside = ["nsenter", "--net", "--target", process_of(lab, router, "router")]
    lab.run(*inside, "iptables", "-A", "INPUT", "-p", "tcp", "--sport", "8082", "-j", "DROP")
    lab.run(*inside, "iptables", "-A", "OUTPUT", "-p", "tcp", "--syn", "-d", watched)

    def attempts():
        rules = lab.run(*inside, "iptables-save", "--counters").stdout
        return int(re.search(r"\[(\d+):\d+\] -A OUTPUT", rules)[1])

    try:
        yield attempts
    finally:
        lab.run(*inside, "iptables", "--flush")


def give_out_next(hotseat, wanted):
    """The node gives a pod the first free address after the one in this file."""
    lab = hotseat.lab
    leases = lab.state / "var/lib/cni/networks/lab"
    until(lambda: not (leases / wanted).exists())
    (leases / "last_reserved_ip.0").write_text(str(ipaddress.ip_address(wanted) - 1))
    # Its neighbours would go on using the old pod's hardware address for 40 s.
    forget = ["ip", "neighbour", "flush", "to", wanted]
    lab.run(*forget)
    for role in ("controller", "router"):
        for pod in hotseat.pods_of(role):
            lab.run("nsenter", "--net", "--target", process_of(lab, pod, role), *forget)


@pytest.mark.parametrize("runtime", ["python", "exec"])
def test_a_stale_router_sends_nothing_to_the_next_owner_of_an_address(project, declared, runtime):
    project.apply(*declared(runtime, queue={"timeout": "60s"}))
    stale, fresh = project.hotseat.pods_of("router")
    first = project.served("/", "a", router=stale).instance
    reused = address(project.pods()[first])

    with ThreadPoolExecutor(1) as caller:
        with deaf_to_controllers(project.lab, stale, reused) as attempts:
            project.kubectl("delete", "pod", first, "--grace-period=1")
            give_out_next(project.hotseat, reused)
            second = project.served("/", "b", router=fresh).instance
            assert address(project.pods()[second]) == reused
            assert attempts() == 0
            late = caller.submit(project.served, "/", "a", router=stale)
            until(attempts)
        assert late.result().json["tenant"] == "a"

    theirs = project.served("/", "b", router=fresh).json
    assert theirs["served"] == 2 if runtime == "python" else theirs["callers"] == ["b"]
