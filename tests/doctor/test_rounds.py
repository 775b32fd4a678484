import asyncio
import threading

from hotseat.doctor.rounds import in_thread, passed, side_by_side
from hotseat.doctor.sharing import shared
from hotseat.model.errors import HotseatError


def test_a_check_that_hangs_or_raises_fails_alone():
    async def refused():
        raise HotseatError("it was refused; ask nicely")

    async def fine():
        return [passed("fine", "")]

    never = threading.Event()
    checks = {"stuck": in_thread(never.wait), "refused": refused(), "fine": fine()}
    stuck, refusal, other = asyncio.run(side_by_side(checks, 0.05))
    assert (stuck.name, stuck.outcome) == ("stuck", "Failed")
    assert (refusal.summary, refusal.cure) == ("it was refused", "ask nicely")
    assert other.outcome == "Passed"
    never.set()


def test_those_who_ask_at_once_share_one_examination_which_outlasts_them():
    async def scenario():
        begun, go_on, runs = asyncio.Event(), asyncio.Event(), []

        async def examine():
            runs.append(None)
            begun.set()
            await go_on.wait()
            return len(runs)

        ask = shared("json", examine)
        leaving, staying = asyncio.create_task(ask()), asyncio.create_task(ask())
        await begun.wait()
        leaving.cancel()
        await asyncio.wait([leaving])
        go_on.set()
        return await staying, await ask()

    assert asyncio.run(scenario()) == (1, 2)
