"""The fork parent of the jails' wardens. Its argument is its channel's descriptor."""

import gc
import json
import socket
import sys

from hotseat.backends.local.jail.plan import PLAN_VARIABLE
from hotseat.backends.local.jail.warden import keep
from hotseat.runtime.fork_parent import ForkParent


def main() -> None:
    gc.freeze()
    child = ForkParent(socket.socket(fileno=int(sys.argv[1])), listens=False).serve()
    if child is not None:
        keep(json.loads(child.launch["env"][PLAN_VARIABLE]), child.launch, child.control)


if __name__ == "__main__":
    main()
