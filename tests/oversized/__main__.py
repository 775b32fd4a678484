"""For each case named on standard input: runs it in a capped child, and prints its refusal."""

import os
import resource
import sys
import tempfile
import traceback
from pathlib import Path

import psutil

from hotseat.model.errors import HotseatError
from hotseat.snapshots.folders import remove_tree
from oversized.cases import CASES


def _outcome(case, folder):
    cap = psutil.Process().memory_info().vms + (case.spare_mib << 20)
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    try:
        return case.give(folder) or "accepted"
    except HotseatError as error:
        return str(error)
    except BaseException:
        return traceback.format_exc()


for line in sys.stdin:
    folder = Path(tempfile.mkdtemp(dir=sys.argv[1]))
    if not (child := os.fork()):
        os.write(1, repr(_outcome(CASES[line.strip()], folder)).encode())
        os._exit(0)
    _, status = os.waitpid(child, 0)
    remove_tree(folder)
    print(f" ended with {status}", flush=True)
