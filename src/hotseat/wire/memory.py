"""How an agent and an instance's supervisor pass its memory. Standard library only.

They share a folder. Before the assignment, the agent writes an `Order` there if the seat has
`state: memory`, and unpacks the saved images into `ARRIVING`. Before it answers the assignment, the
supervisor writes an `Outcome`. When it is told to stop, it dumps the processes into `LEAVING` and
writes a `Record` there last, or says in `FAILURE` why it could not.

The tenant can write to all of it.
"""

from typing import NotRequired, TypedDict

from hotseat.wire.control import Assignment

FOLDER = "memory"
ORDER = "order.json"
OUTCOME = "outcome.json"
ARRIVING = "arriving"
LEAVING = "leaving"
RECORD = "record.json"
FAILURE = "failure.txt"

HEADER = b"x-hotseat-memory"
RESTORED = "restored"
LOST = "lost"
MAX_REASON_CHARACTERS = 500


class Order(TypedDict):
    """`facts` must be what they were at the dump. Unless `woken`, the seat is new."""

    facts: dict[str, str]
    woken: bool
    lost: str | None  # why there are no images


class Outcome(TypedDict):
    lost: str | None


class Record(TypedDict):
    facts: dict[str, str]
    boot: str  # the images are not synced, so they count only until the machine goes down
    outputs: list[str]  # CRIU's names for standard output and error
    root: int
    runtime: int


class Reassignment(Assignment):
    """From the supervisor to the runtime. `memory` is the value of `HEADER`."""

    memory: NotRequired[str]


def boot() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()
