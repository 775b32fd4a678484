"""`idleTimeout: auto` beside a fixed ten minutes, on the trace that `--trace` names."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import mean
from typing import Any

import click

from benchmarks.errors import CannotMeasure
from benchmarks.figures import Figure, Run

_FIXED = "10m"
_MAX_SECONDS = 1800


def measure(run: Run) -> list[Figure]:
    if run.trace is None:
        click.echo("idling is left out: it needs --trace PATH", err=True)
        return []
    rounds = [_replay(run.trace, seed) for seed in range(1 if run.quick else 5)]
    figures = _compared("all", rounds, most_cold=0.5)
    if "others" in rounds[0][0]:
        others = [[item["others"] for item in items] for items in rounds]
        figures += _compared("not timers", others, most_cold=0.8)
    for name, key in (("claims ahead", "claimsAhead"), ("of those, in vain", "claimsInVain")):
        figures.append(Figure(name, "claims", mean(auto[key] for auto, _ in rounds)))
    return figures


def _compared(seats: str, rounds: list[Any], most_cold: float) -> list[Figure]:
    def figure(name: str, unit: str, key: str, most: float) -> Figure:
        auto, fixed = (mean(items[which][key] for items in rounds) for which in (0, 1))
        return Figure(f"{seats}: {name}", unit, auto, f"fixed {_FIXED}", fixed, max_ratio=most)

    return [
        figure("cold starts", "starts", "coldStarts", most_cold),
        figure("idle instance time", "min", "idleMinutes", 1),
    ]


def _replay(trace: Path, seed: int) -> Any:
    command = [sys.executable, "-m", "hotseat", "replay", str(trace), "--output", "json"]
    command += ["--policy", "auto", "--policy", _FIXED, "--start-time", "1s", "--seed", str(seed)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=_MAX_SECONDS)
    if done.returncode:
        raise CannotMeasure(done.stderr.strip())
    return json.loads(done.stdout)["items"]
