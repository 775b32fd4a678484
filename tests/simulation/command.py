"""Runs seeds, and stops at the first that breaks a promise."""

import argparse
from collections import Counter

from simulation import scenario
from simulation.cases import CASES
from simulation.guards import GUARDS

_LAST_LINES = 60


def _seeds(text):
    if text in CASES:
        return [text]
    first, _, last = text.partition("-")
    seeds = range(int(first), int(last or first) + 1)
    if not seeds:
        raise argparse.ArgumentTypeError(f"{text} is empty; put the lower seed first")
    return seeds


def main():
    parser = argparse.ArgumentParser("./run simulate", description=__doc__)
    parser.add_argument("seeds", type=_seeds, nargs="+", help="7, 1-1000, or a name in cases.py")
    parser.add_argument("--trace", action="store_true", help="print all that happens")
    parser.add_argument("--digests", action="store_true", help="print a hash of each trace")
    parser.add_argument("--keep-going", action="store_true", help="list every seed that fails")
    parser.add_argument("--without", choices=GUARDS, help="take a guard out of the product")
    options = parser.parse_args()
    if options.without:
        GUARDS[options.without]()
    scenario.install()
    counts = Counter()
    for seed in (seed for seeds in options.seeds for seed in seeds):
        outcome = scenario.run(seed)
        counts.update(outcome.counts, seeds=1, failed=int(bool(outcome.breach)))
        _tell(seed, outcome, options)
        if outcome.breach and not options.keep_going:
            return 1
    if not options.trace:
        for what, count in sorted(counts.items()):
            print(f"{count:>14,}  {what}")
    return int(bool(counts["failed"]))


def _tell(seed, outcome, options):
    if options.trace or (outcome.breach and not options.keep_going):
        print(*outcome.lines()[0 if options.trace else -_LAST_LINES :], sep="\n")
    if options.digests:
        print(f"seed {seed} has the digest {outcome.digest()}")
    if breach := outcome.breach:
        without = f" --without {options.without}" if options.without else ""
        print(f"seed {seed} breaks promise {breach.promise}: {breach.what}")
        print(f"  replay: ./run simulate {seed} --trace{without}", flush=True)
