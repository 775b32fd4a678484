from types import SimpleNamespace

from hypothesis import given, strategies as st
from msgspec.structs import replace

from hotseat.decisions.versions import (
    Option,
    can_improve,
    function_version,
    improvements,
    pool_version,
    with_newest,
    with_started,
)
from hotseat.model.declared import Metadata
from hotseat.model.functions import Code, Function, FunctionSpec, FunctionVersion, Program
from hotseat.model.pools import Pool, PoolSpec, Warm
from hotseat.model.values import Duration

METADATA = Metadata(name="a", uid="1")


def test_revisions_are_those_of_the_first_release():
    # A release that changed them would replace every instance that it adopts.
    spec = FunctionSpec(pool="p", code=Code(inline="x"), env={"B": "2", "A": "1"})
    assert function_version(Function(metadata=METADATA, spec=spec)).revision == "842211ab25fd"
    assert (
        pool_version(Pool(metadata=METADATA, spec=PoolSpec(preload=("m",)))).revision
        == "d9ab5b84de6b"
    )


def test_policy_is_no_part_of_a_revision():
    pool = Pool(metadata=METADATA)
    resized = replace(pool, spec=PoolSpec(warm=Warm(min=9), start_timeout=Duration("1s")))
    assert pool_version(resized) == pool_version(pool)
    assert pool_version(replace(pool, spec=PoolSpec(env={"A": "1"}))) != pool_version(pool)


@given(st.lists(st.tuples(st.sampled_from("abcde"), st.sampled_from(["starts", "fails", "idle"]))))
def test_the_last_version_that_started_is_always_kept_and_few_others(edits):
    versions, failed, last_started = (), set(), None
    for revision, fate in edits:
        edit = FunctionVersion(revision=revision, program=Program(pool="p"))
        versions = with_newest(versions, edit, failed)
        failed = {revision} if fate == "fails" else set()
        if fate == "starts":
            versions, last_started = with_started(versions, revision), revision

        assert versions[0].revision == revision
        assert len({version.revision for version in versions}) == len(versions) <= 3
        assert [v.revision for v in versions if v.started] == (
            [last_started] if last_started else []
        )


REVISIONS = st.tuples(st.sampled_from("abc"), st.sampled_from("xy"))


@given(REVISIONS, st.lists(REVISIONS, max_size=3))
def test_its_revisions_alone_tell_whether_an_instance_has_improvements(own, offered):
    options = [
        Option(FunctionVersion(revision=revision, program=Program(pool="p")), of_pool, 0, False)
        for revision, of_pool in offered
    ]
    claim = SimpleNamespace(revision=own[0], terms=None)
    instance = SimpleNamespace(claim=claim, pool_revision=own[1])
    assert can_improve(*own, options) == bool(improvements(instance, options))
