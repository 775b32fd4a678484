import contextlib
import os
import socket

import pytest

from hotseat.backends.local.ports import HOST, Ports
from hotseat.model.errors import StartFailed


@pytest.fixture
def pair():
    """Two Hotseats' ports, in a small range below those of real ones and of the kernel."""
    start = 10_000 + os.getpid() % 600 * 16
    ports = range(start, start + 16)
    with contextlib.closing(Ports(ports)) as one, contextlib.closing(Ports(ports)) as other:
        yield one, other


def take_all(ports):
    taken = []
    with contextlib.suppress(StartFailed):
        while len(taken) < 100:
            taken.append(ports.take())
    return taken


def test_two_hotseats_never_give_out_one_port(pair):
    taken = [ports.take() for _ in range(3) for ports in pair]
    taken += [port for ports in pair for port in take_all(ports)]

    assert len(taken) == len(set(taken))
    with pytest.raises(StartFailed, match="are taken"):
        pair[0].take()


def test_a_port_stays_held_after_its_server_has_gone_until_it_is_freed(pair):
    one, other = pair
    port = one.take()
    socket.create_server((HOST, port)).close()

    assert port not in take_all(other) + take_all(one)
    one.free(port)
    assert other.hold(port)


def test_a_port_that_another_program_listens_on_is_passed_over(pair):
    one, other = pair
    one.free(port := one.take())

    with socket.create_server((HOST, port)):
        assert port not in take_all(one)
    assert other.hold(port)


def test_a_freed_port_is_not_the_next_to_be_given_out(pair):
    ports = pair[0]
    ports.free(port := ports.take())
    assert ports.take() != port
