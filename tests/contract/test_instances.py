import asyncio

import pytest

from harness.backends import changes_of, claim_for, eventually
from hotseat.backends.protocols import Conflict
from hotseat.model.errors import StartFailed
from hotseat.model.functions import EnvSource
from hotseat.model.instances import Phase
from hotseat.model.keys import Key
from hotseat.model.pools import Runtime

pytestmark = pytest.mark.anyio


async def claimed(backend):
    return await backend.instances.claim(await backend.warm(), claim_for(backend.namespace))


async def ended(backend, instance):
    backend.kill(instance)
    await eventually(lambda: backend.instances.watch()[instance.key].ended)
    return backend.instances.watch()[instance.key]


async def test_an_instance_goes_through_its_phases_and_each_write_is_cached_at_once(backend):
    instances, cache = backend.instances, backend.instances.watch()
    changes = changes_of(cache)
    warm = await backend.warm()
    assert (warm.pool, warm.pool_revision) == (Key(backend.namespace, "pool"), "r1")
    assert (warm.runtime, warm.host, warm.claim, warm.ended) == (
        Runtime.EXEC,
        "127.0.0.1",
        None,
        None,
    )
    claim = claim_for(backend.namespace, "any / tenant é")
    instance = await instances.claim(warm, claim)
    assert (instance.phase, instance.claim, cache[warm.key]) == (Phase.CLAIMED, claim, instance)
    for phase in (Phase.SERVING, Phase.DRAINING):
        before, instance = instance, await instances.advance(instance, phase)
        assert (instance.phase, instance.claim, cache[warm.key]) == (phase, claim, instance)
        assert instance.since > before.since
    await instances.release(instance)
    await eventually(lambda: not cache)
    assert list(dict.fromkeys(new.phase for _, new in changes if new)) == list(Phase)


async def test_a_created_instance_counts_at_once(backend):
    assert (await backend.starting()).key in backend.instances.watch()


async def test_of_rival_claims_one_wins(backend):
    warm = await backend.warm()
    claims = [claim_for(backend.namespace, f"tenant-{n}") for n in range(8)]
    results = await asyncio.gather(
        *(backend.instances.claim(warm, claim) for claim in claims), return_exceptions=True
    )
    (winner,) = (result for result in results if not isinstance(result, Conflict))
    assert backend.instances.watch()[warm.key].claim == winner.claim


async def test_a_shrink_loses_against_an_earlier_claim(backend):
    warm = await backend.warm()
    await backend.instances.claim(warm, claim_for(backend.namespace))
    with pytest.raises(Conflict):
        await backend.instances.advance(warm, Phase.DRAINING)
    assert backend.instances.watch()[warm.key].phase is Phase.CLAIMED


async def test_a_claim_loses_against_an_earlier_shrink(backend):
    warm = await backend.warm()
    await backend.instances.advance(warm, Phase.DRAINING)
    with pytest.raises(Conflict):
        await backend.instances.claim(warm, claim_for(backend.namespace))


async def test_a_draining_instance_never_serves(backend):
    instance = await claimed(backend)
    await backend.instances.advance(instance, Phase.DRAINING)
    with pytest.raises(Conflict):
        await backend.instances.advance(instance, Phase.SERVING)


async def test_a_dead_warm_instance_says_how_it_ended_and_cannot_be_claimed(backend):
    dead = await ended(backend, await backend.warm())
    assert (dead.phase, dead.ended) == (Phase.WARM, "was killed by SIGKILL")
    with pytest.raises(Conflict):
        await backend.instances.claim(dead, claim_for(backend.namespace))


async def test_a_dead_claimed_instance_can_only_drain(backend):
    dead = await ended(backend, await claimed(backend))
    with pytest.raises(Conflict):
        await backend.instances.advance(dead, Phase.SERVING)
    assert (await backend.instances.advance(dead, Phase.DRAINING)).phase is Phase.DRAINING


async def test_releasing_twice_is_harmless_and_nothing_can_be_done_afterwards(backend):
    warm = await backend.warm()
    await asyncio.gather(backend.instances.release(warm), backend.instances.release(warm))
    await eventually(lambda: not backend.instances.watch())
    await backend.instances.release(warm)
    with pytest.raises(Conflict):
        await backend.instances.claim(warm, claim_for(backend.namespace))
    with pytest.raises(Conflict):
        await backend.instances.advance(warm, Phase.DRAINING)
    assert await backend.instances.last_output(warm) == ""


async def test_the_next_controller_finds_the_same_instances(backend):
    await backend.instances.advance(await claimed(backend), Phase.SERVING)
    await backend.warm()
    before = dict(backend.instances.watch())
    await backend.restart()
    assert dict(backend.instances.watch()) == before


async def test_a_source_of_variables_that_is_not_there_fails_the_start(backend):
    assert await backend.instances.read_env(backend.namespace, ()) == {}
    for source in (EnvSource(secret="absent"), EnvSource(file="/absent/.env")):
        with pytest.raises(StartFailed, match="envFrom"):
            await backend.instances.read_env(backend.namespace, [source])


async def test_a_claimed_instance_gets_one_gate_which_the_next_controller_knows_too(backend):
    with pytest.raises(Conflict):
        await backend.instances.open_gate(await backend.warm())
    instance = await claimed(backend)

    first, second = await asyncio.gather(*(backend.instances.open_gate(instance) for _ in "ab"))

    assert first.gate == second.gate not in (None, instance.port)
    await backend.restart()
    assert backend.instances.watch()[instance.key].gate == first.gate
    with pytest.raises(Conflict):
        await backend.instances.open_gate(await ended(backend, instance))
