"""Suspending, forking and deleting a group, under `hotseat up`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Traffic, group, hibernation, pool, until
from harness.groups import Team, member_function


def running(team, **spec):
    team.declare(replicas=1, toolboxes={"browser": "tool"}, **spec).await_phase("Running")
    for member in ("main", "agent-1"):
        team.notes(member, member)
    return team


def test_each_suspension_confirms_snapshots_of_its_own_and_frees_every_instance(team):
    running(team)
    seen = set()
    for note in ("first", "second"):
        team.notes("agent-1", note)

        team.change(suspend=True)
        team.await_phase("Suspended")

        assert team.instances == []
        tag = team.members["agent-1"]["snapshot"]
        assert tag in set(team.snapshots("agent-1")) - seen
        seen.update(team.snapshots("agent-1"))
        for refused in (team.call("main"), team.call("browser", function="tool")):
            assert (refused.error, b"suspend" in refused.body) == ("held", True)
        team.change(suspend=False)
        team.await_phase("Running")

    assert team.notes("agent-1") == ["begun", "agent-1", "first", "second"]
    assert "GroupWaking" in team.reasons


def test_a_snapshot_that_is_deleted_while_suspended_is_no_longer_named(team):
    running(team).change(suspend=True)
    team.await_phase("Suspended")

    team.server.cli("delete", "seat", "app", "--tenant", f"{team.name}/agent-1")

    team.await_phase("Suspended")
    assert team.members["agent-1"]["snapshot"] is None


def test_resuming_leaves_alone_a_member_that_a_hibernation_holds(team):
    running(team).change(suspend=True)
    team.await_phase("Suspended")
    team.server.apply_now(hibernation(team.name, tenant=f"{team.name}/agent-1"))

    team.change(suspend=False)
    team.await_phase("Running")

    assert team.members["agent-1"]["phase"] == "Held"
    assert len(team.starts("agent-1")) == 1
    team.server.cli("delete", "hibernation", team.name)
    team.await_member("agent-1", "Ready")


def test_resuming_says_that_it_waits_for_capacity_and_evicts_no_member(server):
    first, second = Team(server.api, "first"), Team(server.api, "second")
    server.apply(
        pool("small", warm={"min": 0}, maxInstances=2),
        member_function("cramped", pool="small"),
        group("first", function="cramped", replicas=1, suspend=True),
        group("second", function="cramped"),
    )
    holder = second.members["main"]["instance"]

    first.change(suspend=False)

    until(lambda: first.ready.get("reason") == "WaitingForCapacity")
    assert first.status["phase"] == "Waking"
    assert 'Pool "small" is at maxInstances' in first.ready["message"]
    assert second.members["main"]["instance"] == holder
    second.change(suspend=True)
    first.await_phase("Running")
    assert "Evicted" not in server.reasons(function="cramped")


@pytest.mark.parametrize(
    ("policy", "kept"), [("always", {"main", "agent-1"}), ("main-only", {"main"}), ("never", set())]
)
def test_deleting_removes_the_instances_and_applies_the_policy(team, policy, kept):
    running(team, snapshotPolicy=policy)

    team.server.cli("delete", "group", team.name)

    assert team.instances == []
    assert {member for member in ("main", "agent-1") if team.snapshots(member)} == kept
    team.declare(replicas=1).await_phase("Running")
    assert ("main" in team.notes("main")) == ("main" in kept)


def test_a_fork_has_every_members_files_and_fails_no_request(team):
    running(team)
    copy, browser = team.kin("b"), team.members["browser"]["instance"]

    with Traffic(lambda _: team.call("agent-1").status, 2) as traffic:
        until(lambda: traffic.answers)
        done = team.server.cli("fork", "group", team.name, "--to", copy.name)
        team.await_phase("Running")

    assert done.stdout == f"group/{copy.name} forked from group/{team.name}\n"
    assert set(traffic.answers) == {200}
    assert team.members["browser"]["instance"] == browser
    copy.await_phase("Running")
    assert copy.notes("agent-1", "new") == ["begun", "agent-1", "new"]
    assert copy.call("main", "/via/browser/").json["group"] == copy.name
    assert copy.notes("main") == team.notes("main") == ["begun", "main"]
    assert team.notes("agent-1") == ["begun", "agent-1"]


def test_a_fork_onto_what_exists_is_refused_and_harms_nothing(team):
    running(team, snapshotPolicy="never")
    other, before = team.kin("b"), team.members
    other.notes("agent-1", "precious")

    def fork(name, status):
        return team.server.cli("fork", "group", team.name, "--to", name, status=status).stderr

    assert "exists" in fork(team.name, 1)
    assert "a-z" in fork("No Name", 2)
    assert "has state" in fork(other.name, 1)

    until(lambda: not other.exists)
    assert other.notes("agent-1") == ["precious"]
    assert team.members == before


def test_the_main_agents_open_request_still_reaches_the_others(team):
    running(team).control("main", "wait").touch()

    with ThreadPoolExecutor() as threads:
        open_request = threads.submit(team.call, "main", "/via/agent-1/late?wait")
        until(lambda: any(instance["inFlight"] for instance in team.instances))
        team.change(suspend=True)
        until(lambda: any(instance["phase"] == "Draining" for instance in team.instances))
        team.control("main", "wait").unlink()

        assert open_request.result().json["notes"][-1] == "late"
    team.await_phase("Suspended")


def test_a_slip_in_a_functions_name_costs_no_state(team):
    running(team, snapshotPolicy="never")

    team.change(agent={"function": "slip", "replicas": 1})
    until(lambda: len(team.status.get("members", ())) == 3 and len(team.instances) == 1)
    team.change(agent={"function": "app", "replicas": 1})

    team.await_phase("Running")
    assert team.notes("agent-1") == ["begun", "agent-1"]


def test_in_a_full_pool_a_sub_agent_makes_way_for_its_main_agent(server):
    team = Team(server.api, "tight")
    server.apply(
        pool("single", warm={"min": 0}, maxInstances=1), member_function("tight", pool="single")
    )
    server.apply_now(group("tight", function="tight", replicas=1))
    until(lambda: team.ready.get("reason") == "WaitingForCapacity")
    (first,) = team.instances

    server.kill(first["pid"])

    until(lambda: team.members["main"]["instance"] not in (None, first["name"]))
    team.delete()
