import asyncio

from hotseat.controller.metrics import catalogue
from hotseat.controller.metrics.exposition import Section, write
from hotseat.model.keys import Key
from hotseat.reconcile.queue import WorkQueue

FAMILY = catalogue.FUNCTION_REQUESTS


def section_of(counts, written):
    def write_count(count, labels):
        written.append(count)
        return write([(FAMILY, (), count)], labels)

    return Section("function", counts, counts.get, write_count)


def test_only_what_has_changed_is_written_anew():
    counts, written = {Key("a", name): 1 for name in "xyz"}, []
    section = section_of(counts, written)
    asyncio.run(section.text())

    counts[Key("a", "x")] = 2
    del counts[Key("a", "y")]

    assert asyncio.run(section.text())[FAMILY] == (
        b'hotseat_function_requests_total{namespace="a",function="x"} 2\n'
        b'hotseat_function_requests_total{namespace="a",function="z"} 1\n'
    )
    assert written == [1, 1, 1, 2]


def test_the_loop_runs_while_many_functions_are_written():
    written, progress = [], [0]
    section = section_of({Key("a", f"f{number}"): 1 for number in range(1000)}, written)

    async def look_on():
        writing = asyncio.create_task(section.text())
        while not writing.done():
            await asyncio.sleep(0)
            progress.append(len(written))

    asyncio.run(look_on())

    assert progress[-1] == 1000
    assert max(map(int.__sub__, progress[1:], progress)) <= 25


def test_a_routers_own_name_cannot_break_a_line():
    text = write([(catalogue.ROUTER_QUEUED, ('%a"\n\\',), 1)])

    assert text == {catalogue.ROUTER_QUEUED: rb'hotseat_router_queued{router="%a\"\n\\"} 1' + b"\n"}


def test_a_work_queue_tells_of_waiting_running_and_failing():
    async def run():
        began, go_on, last = asyncio.Event(), asyncio.Event(), asyncio.Event()

        async def reconcile(key):
            began.set()
            await go_on.wait()
            if key == "c":
                last.set()
                raise ValueError

        queue = WorkQueue("test", reconcile, workers=1)
        for key in "abc":
            queue.add(key)
        await began.wait()
        assert (queue.depth, queue.longest_running_seconds > 0) == (2, True)
        go_on.set()
        await last.wait()
        assert (queue.depth, queue.longest_running_seconds, queue.failures) == (0, 0, 1)
        assert sum(queue.runs.spread().counts) == 3
        await queue.close()

    asyncio.run(run())
