"""Whether this process may open enough files and connections."""

import fcntl
import os
import resource

from hotseat.doctor.rounds import failed, passed
from hotseat.model.checks import Check

NAME = "open-files"
# A request in flight takes two, and a seat's queue holds 1,000 by default.
LEAST = 4096

_MOST_IN_USE = 0.8


async def check_open_files(cure: str) -> list[Check]:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    try:
        with open(os.devnull, "rb") as file:
            os.close(fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, LEAST - 1))
        in_use = len(os.listdir("/dev/fd"))
    except OSError as error:
        cause = f"which is below {LEAST:,}" if limit < LEAST else f"and reached: {error.strerror}"
        return [failed(NAME, f"the limit is {limit:,}, {cause}", cure)]
    if limit == resource.RLIM_INFINITY:
        return [passed(NAME, "there is no limit")]
    summary = f"{in_use:,} are open, of {limit:,}"
    return [failed(NAME, summary, cure) if in_use > limit * _MOST_IN_USE else passed(NAME, summary)]
