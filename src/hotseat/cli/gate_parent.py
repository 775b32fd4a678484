"""The fork parent of the agent's gates on one machine. Its argument is its channel's descriptor."""

import gc
import json
import socket
import sys

import uvloop

from hotseat.agent.gate import serve_gate
from hotseat.backends.local.processes import Process
from hotseat.runtime.fork_parent import ForkParent
from hotseat.wire.control import GATE_VARIABLE, GateSetup


def main() -> None:
    gc.freeze()
    child = ForkParent(socket.socket(fileno=int(sys.argv[1])), listens=True).serve()
    if child is None:
        return
    assert child.listener is not None
    child.control.close()
    setup: GateSetup = json.loads(child.launch["env"][GATE_VARIABLE])
    server = Process(setup["server_pid"], setup["server_mark"])
    address = child.launch["host"], setup["server_port"]
    uvloop.run(serve_gate(child.listener, setup["secret"], address, server.wait()))


if __name__ == "__main__":
    main()
