import time
from concurrent.futures import ThreadPoolExecutor

from harness import Traffic, function, pool, until
from harness.installation import SYSTEM, address, name, process_of


def test_routers_serve_with_every_controller_and_the_api_server_down(project, declared):
    other_pool, other = declared("exec")
    other_pool["metadata"]["name"] = other["metadata"]["name"] = other["spec"]["pool"] = "other"
    project.apply(*declared(), other_pool, other)
    before = {f: project.served(function=f).instance for f in ("app", "other")}
    routers = project.hotseat.pods_of("router")

    def instances(router):
        return {f: project.served(function=f, router=router).instance for f in before}

    assert [instances(router) for router in routers] == [before, before]
    with project.hotseat.without_controllers(), project.lab.api_server_down():
        assert [instances(router) for router in (*routers, None)] == [before] * 3

    assert instances(None) == before
    assert project.served("/", "newcomer").json["tenant"] == "newcomer"


def test_nothing_survives_of_what_was_deleted_while_no_controller_ran(project):
    cold = {"warm": {"min": 0}}
    project.apply(
        *(pool(**cold), function("kept"), function("deleted")),
        *(pool("deleted", warm={"min": 1}), function("poolless", pool="deleted")),
    )
    kept, *_ = (project.served(function=f).instance for f in ("kept", "deleted", "poolless"))

    with project.hotseat.without_controllers():
        # Kubernetes' own garbage collector would otherwise do the work.
        project.kubectl("delete", "--cascade=orphan", "pool/deleted", "function/deleted")
        assert len(project.claimed()) == 3

    until(lambda: set(project.pods()) == {kept}, 60)
    assert project.served(function="kept").instance == kept


def paced(project):
    """Leaves the node enough of the processors to start pods."""

    def send(caller):
        time.sleep(0.03)
        return project.call("/", f"tenant-{caller}")

    return Traffic(send, callers=2)


def both_serving(traffic):
    """The callers' instances. One that is claimed but has not answered may still be replaced."""

    def instances():
        assert traffic.failures == []
        return {answer.instance for answer in traffic.answers}

    until(lambda: len(instances()) >= 2, 60)
    assert len(instances()) == 2
    return instances()


def test_killing_every_controller_under_load_changes_no_instance(project, declared):
    project.apply(*declared(idleTimeout="5s"))
    hotseat, lab = project.hotseat, project.lab
    victims = [process_of(lab, pod, "controller") for pod in hotseat.pods_of("controller")]

    def restarts():
        pods = hotseat.pods_of("controller")
        return [pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods]

    before = restarts()
    with paced(project) as traffic:
        claimed = both_serving(traffic)
        lab.run("kill", "-KILL", *victims)
        until(lambda: restarts() == [count + 1 for count in before], 60)
        hotseat.await_rollout()
        # By when a tenant that came after the restart is reaped, the others could have been.
        newcomer = project.served("/", "newcomer").instance
        until(lambda: newcomer not in project.pods(), 60)

    assert traffic.failures == []
    assert {answer.instance for answer in traffic.answers} == claimed == project.claimed()


def refuses(lab, router):
    try:
        lab.network.connect(address(router), 8080).close()
    except ConnectionRefusedError:
        return True
    return False


def test_a_router_that_is_deleted_under_load_drops_nothing(project, declared):
    project.apply(*declared())
    leaving = project.hotseat.pods_of("router")[0]
    instance = project.served("/", "tenant-0").instance

    with ThreadPoolExecutor(1) as caller, paced(project) as traffic:
        held = caller.submit(project.served, "/?stream=1&until=/tmp/go", "tenant-0", router=leaving)
        try:
            until(lambda: any(seat["inFlight"] for seat in project.items("seats")))
            project.lab.kubectl("delete", "pod", "-n", SYSTEM, name(leaving), "--wait=false")
            until(lambda: refuses(project.lab, leaving))
        finally:
            project.shell(instance, "touch /tmp/go")
        assert held.result().body.endswith(b"data: last\n\n")
        project.hotseat.await_rollout()

    assert traffic.failures == []


def test_an_upgrade_under_load_keeps_the_keys_and_every_request(new_project, declared):
    """It goes to a list of namespaces and then to all, so each form of RBAC serves a claim."""
    project = new_project()
    hotseat = project.hotseat
    project.apply(*declared(warm=1))
    keys = hotseat.keys()
    rolled = {"router": {"podAnnotations": {"rolled": project.namespace}}}

    with paced(project) as traffic:
        claimed = both_serving(traffic)
        [warm] = until(lambda: hotseat.instances("Warm", namespace=project.namespace), 60)
        old = set(map(name, hotseat.pods(SYSTEM)))
        hotseat.install(namespaces=[project.namespace], **rolled)
        assert old.isdisjoint(map(name, hotseat.pods(SYSTEM)))
        assert project.served("/", "listed").instance == warm["name"]
        hotseat.install(**rolled)

    assert traffic.failures == []
    assert {answer.instance for answer in traffic.answers} == claimed
    assert hotseat.keys() == keys
    unlabelled = new_project(labels={})
    unlabelled.apply(*declared())
    assert len({unlabelled.served().instance for _ in range(10)}) == 1
