"""The script that a fork parent starts from, under whichever interpreter its pool names.

That interpreter has only the app's packages, so this first lends it Hotseat's.
Arguments: the descriptor of the channel to the controller, and a `Setup` as JSON. In a jail there
is no fork parent and no channel, and a third argument is an `Inmate`.
"""

from __future__ import annotations

import gc
import json
import os
import sys
from collections.abc import Sequence
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from types import ModuleType


class _Lender:
    """Finds the named packages, and nothing else, in the given folders."""

    def __init__(self, folders: dict[str, str]) -> None:
        self._folders = folders

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        folder = self._folders.get(name)
        return PathFinder.find_spec(name, [folder]) if folder else None


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 - this is the user's interpreter
        sys.exit("Hotseat needs Python 3.11 or later, and the pool's is " + sys.version.split()[0])
    gc.disable()  # Collecting now would leave holes in pages that every instance then fills.
    channel, setup, inmate = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3:]
    del sys.argv[1:]
    # The interpreter put this script's folder first, where its modules would hide the user's.
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != here]
    sys.meta_path.insert(0, _Lender(setup["imposed"]))
    sys.meta_path.append(_Lender(setup["offered"]))
    if EXTENSION_SUFFIXES[0] == setup["extension_suffix"]:
        sys.meta_path.append(_Lender(setup["offered_compiled"]))

    if inmate:
        from hotseat.runtime import jailed

        jailed.run(setup, json.loads(inmate[0]))
    else:
        from hotseat.runtime import instance

        instance.run(int(channel), setup)


if __name__ == "__main__":
    main()
