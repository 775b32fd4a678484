import asyncio
import itertools
import socket

import pytest

from hotseat.wire.link import Link, LinkError
from hotseat.wire.messages import Report


async def linked():
    return [Link(*await asyncio.open_connection(sock=end)) for end in socket.socketpair()]


async def greet(dialler_key, listener_key, *, listener_claims_to_dial=False):
    dialler, listener = await linked()
    return await asyncio.gather(
        dialler.greet("router", dialler_key, dialled=True),
        listener.greet("controller", listener_key, dialled=listener_claims_to_dial),
        return_exceptions=True,
    )


def test_two_holders_of_one_key_learn_each_others_names():
    assert asyncio.run(greet(b"key", b"key")) == ["controller", "router"]


def test_neither_side_believes_a_peer_with_another_key():
    for result in asyncio.run(greet(b"key", b"other")):
        assert isinstance(result, LinkError)
        assert "another link key" in str(result)


@pytest.mark.parametrize("first", [b"old", b"old\n"])
def test_each_step_of_changing_the_key_links_with_the_step_before_it(first):
    steps = first, b"old || new\n", b"new || old\n", b"new"

    for before, after in itertools.pairwise(steps):
        assert asyncio.run(greet(before, after)) == ["controller", "router"]
    for stranger in (first, b"", b"\n"):
        assert isinstance(asyncio.run(greet(stranger, steps[-1]))[1], LinkError)
    assert isinstance(asyncio.run(greet(b"", b" || old ||  || new"))[1], LinkError)


def test_a_key_of_several_lines_is_one_key():
    key = b"-----BEGIN KEY-----\nsecret\n-----END KEY-----\n"

    assert asyncio.run(greet(key, key + b" || new")) == ["controller", "router"]
    for line in key.splitlines():
        assert [type(result) for result in asyncio.run(greet(line, key))] == [LinkError] * 2


def test_a_proof_made_for_one_direction_does_not_serve_the_other():
    results = asyncio.run(greet(b"key", b"key", listener_claims_to_dial=True))
    assert [type(result) for result in results] == [LinkError, LinkError]


def test_a_stranger_cannot_make_the_listener_wait_for_a_long_message():
    async def scenario():
        stranger, listener = await linked()
        stranger.send("x" * 2000)
        with pytest.raises(LinkError, match="past the limit"):
            await listener.greet("controller", b"key", dialled=False)

    asyncio.run(scenario())


def test_a_field_from_a_later_release_is_passed_over():
    async def scenario():
        newer, older = await linked()
        newer.send({"seen": 7, "yet_to_come": True})
        assert await older.receive(Report) == Report(seen=7)

    asyncio.run(scenario())
