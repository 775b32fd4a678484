"""Takes clocks, randomness and hashing from the simulation, for the rest of this process.

The hashes of strings cannot be changed from within, so `__main__` sets PYTHONHASHSEED.
"""

import asyncio
import contextlib
import gc
import itertools
import os
import random
import sys
import time
import warnings
from collections import defaultdict
from datetime import datetime

from hotseat.model import values

_WALL_CLOCK_AHEAD_SECONDS = 1_800_000_000

_entropy = random.Random()
_serials = defaultdict(itertools.count)


def _monotonic():
    return asyncio.get_running_loop().now


def _time():
    return asyncio.get_running_loop().now + _WALL_CLOCK_AHEAD_SECONDS


class _Calendar:
    @staticmethod
    def now(zone):
        return datetime.fromtimestamp(_time(), zone)


def _serial(self):
    """In place of an address, which would decide the order of a set."""
    try:
        return self._serial
    except AttributeError:
        serial = self.__dict__["_serial"] = next(_serials[type(self)])
        return serial


def install():
    """Call once, when all that will run has been imported."""
    clocks = {id(time.monotonic): _monotonic, id(time.time): _time}
    ours = [module for name, module in sys.modules.items() if name.startswith("hotseat.")]
    for module in (*ours, time):
        for name, value in list(vars(module).items()):
            if id(value) in clocks:
                setattr(module, name, clocks[id(value)])
            elif _is_hashed_by_address(value) and value.__module__ == module.__name__ != "time":
                value.__hash__ = _serial
    values.datetime = _Calendar
    os.urandom = random._urandom = _entropy.randbytes
    gc.freeze()
    gc.freeze = lambda: None
    gc.disable()
    # A run ends with its coroutines cut short.
    sys.unraisablehook = lambda _: None
    warnings.filterwarnings("ignore", "coroutine .* was never awaited")


def _is_hashed_by_address(value):
    return isinstance(value, type) and value.__hash__ is object.__hash__ and value.__dictoffset__


@contextlib.contextmanager
def seeded(seed):
    """Garbage is collected only afterwards, when what it does no longer counts."""
    random.seed(f"random {seed}")
    _entropy.seed(f"entropy {seed}")
    _serials.clear()
    yield
    gc.collect()
