"""A caller hears that writes were lost, even if none was waiting when the seat was recovered."""

import shutil

import pytest

from harness import pool, until
from harness.sleepers import Seat, counter


@pytest.fixture(scope="module")
def server(module_up):
    return module_up(pool(), counter())


def recovered_unseen(server, tenant):
    """It had counted to 2, and has a snapshot of 1."""
    seat = Seat(server, tenant)
    seat.add()
    seat.hibernate()
    answer = seat.call(method="POST")
    shutil.rmtree(server.state / "instances" / f"{answer.instance}.default" / "workspace")
    server.kill(answer.json["pid"])
    until(lambda: seat.messages("WorkspaceLost"))
    assert seat.command("POST", "seats/wake").status == 200
    return seat


def visit(seat):
    answer = seat.call()
    return answer.start, answer.json["count"]


def test_the_first_answer_says_so_and_no_later_one_nor_another_router(server):
    seat = recovered_unseen(server, "awake")

    assert [visit(seat), visit(seat)] == [("recovered", 1), ("reused", 1)]

    server.items("seats")  # which waits for the router's report
    server.kill(server.routers()[0].pid)
    assert visit(seat) == ("reused", 1)
    seat.hibernate()
    assert visit(seat) == ("woken", 1)


def test_it_is_remembered_through_sleep(server):
    seat = recovered_unseen(server, "asleep")
    seat.hibernate()

    assert visit(seat) == ("recovered", 1)

    seat.hibernate()
    assert visit(seat) == ("woken", 1)
