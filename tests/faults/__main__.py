import argparse
import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

from faults import machine
from faults.run import Run


def parse():
    parser = argparse.ArgumentParser(
        "./run faults", description="Serve counters while things fail. Exits 1 on any breach."
    )
    add = parser.add_argument
    add("stage", choices=["machine", "cluster"])
    add("--seconds", type=float, default=120, help="for faults, or until each has come once")
    add("--seed", type=int, default=1, help="decides their order and lengths")
    add("--longest", type=float, default=40, metavar="SECONDS", help="that one fault is held")
    add("--only", default="", metavar="TEXT", help="those faults and restarts whose names have it")
    add("--folder-store", action="store_true", help="on one machine, use no registry")
    add("--patience", type=float, default=120, metavar="SECONDS", help="for each recovery")
    add(machine.INSIDE, action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def main():
    given = parse()
    if given.stage == "machine" and not given.inside:
        machine.enter_namespaces()
    folder = Path(tempfile.mkdtemp(prefix="hotseat-faults-"))
    print(f"the logs are in {folder}, and stay if the run fails", flush=True)
    with contextlib.ExitStack() as stack:
        if given.stage == "machine":
            stage = machine.Machine(folder, folder_store=given.folder_store)
        else:
            from faults.cluster import open_cluster

            stage = stack.enter_context(open_cluster(folder))
        score = (run := Run(stage, given.seed, given.patience)).score
        try:
            run.play(given.seconds, given.longest, given.only)
        finally:
            print(f"\n{score.report(finished=not sys.exception())}", flush=True)
        if given.stage == "machine":
            stage.unmount()
    if not score.breaches:
        shutil.rmtree(folder)
    return bool(score.breaches)


sys.exit(main())
