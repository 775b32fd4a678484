"""Starting, scaling and rebuilding a group's members, under `hotseat up`."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import group, until
from harness.groups import member_function


def test_the_main_agent_is_ready_first_and_the_others_begin_as_its_forks(team):
    team.control("main", "wait").touch()
    team.declare(replicas=2, toolboxes={"browser": "tool"})
    until(lambda: team.starts("main"))

    with ThreadPoolExecutor() as threads:
        early = threads.submit(team.notes, "agent-2")
        until(lambda: team.server.items("seats", tenant=f"{team.name}/agent-2"))
        assert team.status["phase"] == "Pending"
        assert [i["tenant"] for i in team.instances] == [f"{team.name}/main"]
        team.control("main", "wait").unlink()
        assert early.result() == ["begun"]

    team.await_phase("Running")
    assert team.notes("agent-1", "mine") == ["begun", "mine"]
    assert team.notes("main") == ["begun"]
    assert team.status["ready"] == 4
    assert team.reasons == ["GroupScaling", "GroupRunning"]
    described = team.server.cli("describe", "group", team.name).stdout
    assert team.members["browser"]["instance"] in described
    assert "GroupRunning" in described
    assert "4/4" in team.server.cli("get", "groups").stdout


def test_members_stay_awake_while_an_ordinary_seat_is_reaped(team):
    team.declare(toolboxes={"browser": "tool"}).await_phase("Running")
    before = team.members

    for function in ("app", "tool"):
        assert team.call("stranger", function=function).json["role"] is None
    until(lambda: len(team.instances) == 2)

    assert team.members == before


def test_at_most_eight_start_at_once(team):
    names = [f"agent-{number}" for number in range(1, 11)]
    for name in names:
        team.control(name, "wait").touch()
    team.declare(function="tool", replicas=10)

    until(lambda: all(map(team.starts, names[:8])))
    assert len(team.instances) == 9
    team.control("agent-3", "wait").unlink()
    until(lambda: team.starts("agent-9"))

    assert not team.starts("agent-10")
    assert len(team.instances) == 10


def test_members_know_their_role_and_reach_each_other_and_nobody_else(team):
    team.declare(replicas=1, toolboxes={"vault": "secret"}).await_phase("Running")

    listed = team.call("agent-1", "/via").json["members"]
    vault = team.call("main", "/via/vault/").json

    assert [(m["name"], m["role"]) for m in listed] == [
        ("main", "main"),
        ("agent-1", "agent"),
        ("vault", "toolbox"),
    ]
    assert (vault["group"], vault["member"], vault["role"]) == (team.name, "vault", "toolbox")
    assert team.call("main", "/via/agent-2/").json["code"] == "unknown-function"
    token = vault["group_url"].rpartition("/")[2]
    headers = {"Host": "a.example.com", "X-Hotseat-Token": token}
    assert team.server.call("/", "acme", function=None, headers=headers).status == 403

    team.delete()
    until(lambda: not team.exists)
    team.declare(toolboxes={"vault": "secret"}).await_phase("Running")
    assert team.server.call(f"/_hotseat/group/{token}/vault/", function=None).status == 403


@pytest.mark.parametrize(("policy", "kept"), [("always", ["own"]), ("main-only", [])])
def test_a_member_that_is_removed_goes_and_its_state_follows_the_policy(team, policy, kept):
    team.declare(replicas=2, toolboxes={"browser": "tool"}, snapshotPolicy=policy)
    team.await_phase("Running")
    team.notes("agent-2", "own")
    stays = team.members["agent-1"]["instance"]

    team.declare(replicas=1, snapshotPolicy=policy).await_phase("Running")

    assert list(team.members) == ["main", "agent-1"]
    assert {i["name"] for i in team.instances} == {stays, team.members["main"]["instance"]}
    team.declare(replicas=2, snapshotPolicy=policy).await_phase("Running")
    assert team.notes("agent-2") == ["begun", *kept]


def test_a_toolbox_that_changes_its_function_leaves_the_old_seat(team):
    team.declare(toolboxes={"browser": "tool"}).await_phase("Running")

    team.declare(toolboxes={"browser": "secret"}).await_phase("Running")

    assert sorted(i["function"] for i in team.instances) == ["app", "secret"]


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["main"], "kept for an agent"), (["agent-7"], "kept for an agent"), (["a", "a"], "own name")],
)
def test_names_that_collide_are_refused(server, names, cause):
    declared = group()
    declared["spec"]["toolboxes"] = [{"name": name, "function": "tool"} for name in names]

    assert cause in server.apply(declared, status=2).stderr


def test_a_function_that_is_missing_is_named_and_awaited(team):
    team.declare(toolboxes={"browser": "late"})
    until(lambda: 'no function "late"' in team.ready.get("message", ""))

    team.server.apply(member_function("late"))

    team.await_phase("Running")


def test_a_member_that_dies_is_rebuilt_with_its_files(team):
    team.declare(replicas=1).await_phase("Running")
    pid = team.call("agent-1", "/own").json["pid"]

    team.server.kill(pid)

    until(lambda: team.members["agent-1"]["failures"] == 1)
    team.await_phase("Running")
    assert len(team.starts("agent-1")) == 2
    assert team.notes("agent-1") == ["begun", "own"]


def test_a_failed_main_agent_fails_the_group_until_it_recovers(team):
    team.control("main", "fail").touch()
    team.declare(replicas=1).await_phase("Failed")

    assert team.ready["reason"] == "MainFailed"
    assert "not ready" in team.members["agent-1"]["message"]
    team.control("main", "fail").unlink()

    team.await_phase("Running")


def test_a_member_that_keeps_failing_is_set_aside_across_a_restart_until_the_spec_changes(team):
    server = team.server
    team.control("browser", "fail").touch()
    team.declare(toolboxes={"browser": "tool"})
    until(lambda: team.members.get("browser", {}).get("failures") == 4)

    server.stop()
    server.start()
    team.await_member("browser", "SetAside")

    starts = team.starts("browser")
    pauses = [later - earlier for earlier, later in itertools.pairwise(starts)]
    assert all(pause >= least for pause, least in zip(pauses, (0, 1, 5, 30), strict=True))
    assert (team.status["phase"], team.ready["reason"]) == ("Running", "MemberSetAside")
    assert team.reasons.count("MemberFailed") == 5
    team.control("browser", "fail").unlink()
    team.change(snapshotPolicy="never")
    team.await_member("browser", "Ready")
    assert team.members["browser"]["failures"] == 0


@pytest.mark.parametrize("value", ["0", "-1", "many"])
def test_a_concurrency_that_is_no_positive_number_is_refused(server, value):
    for refused in (
        server.cli("up", f"--group-concurrency={value}", status=2),
        server.cli("up", env={"HOTSEAT_GROUP_CONCURRENCY": value}, status=2),
    ):
        assert "--group-concurrency" in refused.stderr
