"""What the two sides of a jail agree on. The runtime imports this, so: standard library only.

The jail's first process has two pipes to the warden. On `report` it writes `READY` once the jail
stands, and at last its server's exit status. On `lifeline` it reads one byte once it has its
network, and the end of that pipe is the end of the jail. No socket crosses the wall.
"""

from typing import TypedDict

from hotseat.wire.control import InstanceFolder

# The same in every jail, because saved memory holds them.
INSIDE = InstanceFolder("/hotseat")
MEMORY = "/hotseat/memory"
CRIU = "/hotseat/criu"
# Not one that a tenant's own servers are likely to want.
ADDRESS = "127.0.0.1", 28080
CONTROL_ADDRESS = "\0hotseat-control"
READY = b"ready\n"
ENV = {"PORT": str(ADDRESS[1]), "HOTSEAT_CODE": INSIDE.code, "HOTSEAT_WORKSPACE": INSIDE.workspace}


class Inmate(TypedDict):
    """What runs in a jail. With a `command` it runs that at once."""

    command: list[str]
    memory_snapshots: bool
    report: int
    lifeline: int
