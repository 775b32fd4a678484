from datetime import UTC, datetime, timedelta

from hypothesis import given, strategies as st
from msgspec.structs import replace

from hotseat.decisions.groups import MAX_STEPS, concerned, plan
from hotseat.decisions.members import News, Sight, Step
from hotseat.model.declared import Metadata
from hotseat.model.groups import (
    Agents,
    Group,
    GroupPhase,
    GroupSpec,
    MemberPhase,
    Role,
    SnapshotPolicy,
    Toolbox,
)

BEGINNING = datetime(2030, 1, 1, tzinfo=UTC)
DIED = Sight(news=News(None, failure="it died"))

SIGHTS = st.builds(
    Sight,
    instance=st.sampled_from([None, "one"]),
    **dict.fromkeys(("specs", "unusable", "crowded", "trouble"), st.just("")),
    running=st.booleans(),
    unsaved=st.booleans(),
    stateful=st.booleans(),
    held_by=st.sampled_from(["", "", "a hold"]),
    busy=st.sampled_from([None, None, None, *Step]),
    resting=st.booleans(),
    news=st.sampled_from([None, DIED.news, News(Step.FORK), News(Step.HIBERNATE, "1-1")]),
).map(lambda sight: sight._replace(running=sight.running or bool(sight.instance)))


def team(replicas=0, **spec):
    boxes = (Toolbox(name="box", function="tool"),)
    spec = GroupSpec(agent=Agents(function="app", replicas=replicas), toolboxes=boxes, **spec)
    return Group(metadata=Metadata(name="team", generation=1), spec=spec)


def after(group, sights, seconds=0):
    seen = dict(zip(concerned(group), sights, strict=True))
    made = plan(group, seen, BEGINNING + timedelta(seconds=seconds))
    return replace(group, status=made.status), made


@given(st.data(), st.lists(st.tuples(st.integers(0, 14), st.booleans()), min_size=1, max_size=4))
def test_whatever_is_seen_the_steps_and_the_phase_keep_their_rules(data, specs):
    group = team()
    for generation, (replicas, suspend) in enumerate(specs, 1):
        group = replace(
            team(replicas, suspend=suspend),
            metadata=Metadata(name="team", generation=generation),
            status=group.status,
        )
        seen = {seat: data.draw(SIGHTS) for seat in concerned(group)}

        group, made = after(group, seen.values())

        main = group.status.members[0]
        others = [seat for seat in made.steps if group.recorded[seat] is not main]
        assert len(others) <= max(0, MAX_STEPS - sum(bool(s.busy) for s in seen.values()))
        for seat, step in made.steps.items():
            assert not seen[seat].busy
            if step in (Step.WAKE, Step.FORK):
                member = group.recorded[seat]
                assert not suspend
                assert not seen[seat].held_by
                assert member is main or main.phase in (MemberPhase.READY, MemberPhase.HELD)
                unborn = member.role is Role.AGENT and seen[seat].stateful and not member.forked
                assert unborn == (step is Step.FORK)
        assert group.recorded.keys() >= {seat for seat, sight in seen.items() if sight.present}
        if group.status.phase is GroupPhase.SUSPENDED:
            for sight in seen.values():
                assert not sight.present
                assert not sight.stateful or sight.news.step is Step.HIBERNATE


def test_a_snapshot_of_an_earlier_round_proves_nothing():
    saved, asleep = Sight(stateful=True, news=News(Step.HIBERNATE, "1-1")), Sight(stateful=True)
    group, _ = after(team(suspend=True), [saved, saved])
    assert after(group, [asleep, asleep])[0].status.phase is GroupPhase.SUSPENDED

    group, made = after(replace(group, metadata=Metadata(name="team", generation=3)), [asleep] * 2)

    assert group.status.phase is GroupPhase.SUSPENDING
    assert [*made.steps.values()] == [Step.HIBERNATE] * 2


def test_the_main_agent_is_never_set_aside():
    group, pauses = team(), []
    for failure in range(7):
        group, made = after(group, [DIED, Sight()], 60 * failure)
        pauses.append((made.due - BEGINNING).seconds - 60 * failure if made.due else 0)

    assert pauses == [0, 1, 5, 30, 30, 30, 30]


def test_failures_that_lie_far_apart_do_not_add_up():
    group, serving = team(), Sight(instance="one")
    for seconds, count in ((0, 1), (60, 2), (3600, 1)):
        group, _ = after(group, [serving, serving], seconds)
        group, _ = after(group, [serving, DIED], seconds)

        assert group.status.members[1].failures == count


def test_members_that_wait_for_a_full_pool_hold_up_no_other():
    waiting = Sight(busy=Step.WAKE, crowded="a pool")

    group, made = after(
        team(9), [Sight(instance="one"), *[waiting] * 8, waiting._replace(busy=None), Sight()]
    )

    assert [group.recorded[seat].name for seat in made.steps] == ["box"]


def test_a_draining_instance_without_state_is_waited_for_and_not_asked():
    draining = Sight(running=True, stateful=True)

    assert not after(team(suspend=True), [draining, draining])[1].steps


def test_a_sub_agent_whose_state_is_being_erased_is_forked_again():
    serving, gone = Sight(instance="one", running=True, stateful=True), Sight(stateful=True)
    group, _ = after(team(1), [serving] * 3)
    smaller = team(0, snapshot_policy=SnapshotPolicy.NEVER).spec
    group, _ = after(replace(group, spec=smaller), [serving] * 3)

    _, made = after(replace(group, spec=team(1).spec), [serving, gone, serving])

    assert [*made.steps.values()] == [Step.FORK]
