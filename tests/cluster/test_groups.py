from harness import group, pool, until
from harness.groups import Team, member_function


def test_a_group_of_pods_is_forked_suspended_resumed_and_deleted(project):
    hotseat = project.hotseat
    team, copy = (Team(hotseat.api, name, project.namespace) for name in ("team", "copy"))
    project.apply(pool(warm={"min": 0}), member_function(), group(replicas=1))
    project.served("/own", "team/agent-1")
    reached = project.served("/via/main/", "team/agent-1").json
    assert (reached["role"], reached["notes"]) == ("main", ["begun"])

    project.kubectl("patch", "group/team", "--type=merge", "-p", '{"spec": {"suspend": true}}')
    team.await_phase("Suspended")
    assert not project.claimed()
    assert "Suspended" in project.kubectl("get", "groups")
    hotseat.cli("fork", "group", f"team.{project.namespace}", "--to", "copy")
    copy.change(suspend=False, snapshotPolicy="never")
    copy.await_phase("Running")
    assert project.served("/", "copy/agent-1").json["notes"] == ["begun", "own"]

    project.kubectl("delete", "group/copy", "--timeout=90s")
    until(lambda: not project.claimed())
    assert not copy.snapshots("main")
    assert team.snapshots("main")
    assert "GroupSuspended" in project.kubectl("describe", "group/team")
