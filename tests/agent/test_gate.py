import asyncio
import sys
from pathlib import Path

from harness import until
from harness.diary import CODE
from harness.pods import program
from harness.server import send
from hotseat.wire.gate_calls import ask_gate

LOOPBACK = {"HOST": "127.0.0.1"}


def test_an_agent_loads_its_gate_at_the_first_call_and_ends_with_it_open(pod):
    one = pod(runtime="http", command=[sys.executable, str(CODE / "main.py")], env=LOOPBACK)

    def state():
        return asyncio.run(ask_gate("127.0.0.1", one.gate_port, one.secret))

    def loaded():
        return "uvloop" in Path(f"/proc/{one.agent.pid}/maps").read_text()

    assert state() is None
    one.assign(program())
    assert not loaded()

    claim = {"X-Hotseat-Claim": f"{one.secret} limit=1"}
    assert send(one.gate_port, "GET", "/", claim).status == 200
    assert send(one.gate_port, "GET", "/", {}).status == 421
    assert (state().running, loaded()) == (0, True)

    one.agent.terminate()
    one.app.terminate()
    assert until(lambda: one.agent.poll() is not None)
    assert (one.agent.returncode, one.output) == (0, "")
