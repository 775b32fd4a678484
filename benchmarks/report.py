"""The figures as a table or as JSON, with what they were measured on."""

import dataclasses
import importlib.metadata
import json
import os
import platform
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from benchmarks.figures import Figure

Results = Mapping[str, Sequence[Figure]]

_HEADINGS = ("Part", "Figure", "Hotseat", "Peer", "Ratio", "Target", "Result")


def as_json(results: Results, peers: Mapping[str, str], quick: bool) -> str:
    figures = [
        {"part": part, **dataclasses.asdict(figure), "ratio": figure.ratio, "met": figure.met}
        for part, its in results.items()
        for figure in its
    ]
    whole = {"machine": _machine(), "versions": _versions(peers), "quick": quick}
    return json.dumps({**whole, "figures": figures}, indent=2)


def as_table(results: Results, peers: Mapping[str, str], quick: bool) -> str:
    """Markdown that also reads well in a terminal."""
    rows = [
        _row("" if index else part, figure)
        for part, its in results.items()
        for index, figure in enumerate(its)
    ]
    widths = [max(map(len, column)) for column in zip(_HEADINGS, *rows, strict=True)]
    lines = [
        "| " + " | ".join(map(str.ljust, row, widths)) + " |"
        for row in (_HEADINGS, ["-" * width for width in widths], *rows)
    ]
    machine = "{cpu}, {cores} cores, {memory_gib} GiB, {system}".format_map(_machine())
    versions = ", ".join(f"{name} {version}" for name, version in _versions(peers).items())
    notes = [f"- Machine: {machine}", f"- Versions: {versions}"]
    if quick:
        notes.append("- A quick run: expect noise.")
    return "\n".join([*lines, "", *notes])


def _row(part: str, figure: Figure) -> Sequence[str]:
    targets = []
    if figure.max_ratio is not None:
        targets.append(f"≤ {figure.max_ratio:g}x")
    if figure.min_ratio is not None:
        targets.append(f"≥ {figure.min_ratio:g}x")
    if figure.max_value is not None:
        targets.append(f"≤ {figure.max_value:g} {figure.unit}")
    theirs = figure.peer_value
    return (
        part,
        figure.name,
        _amount(figure.value, figure.unit),
        "" if theirs is None else f"{figure.peer} {_amount(theirs, figure.unit)}",
        "" if figure.ratio is None else f"{figure.ratio:.2f}x",
        ", ".join(targets),
        {True: "met", False: "MISSED", None: ""}[figure.met],
    )


def _amount(value: float, unit: str) -> str:
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2
    return f"{value:,.{decimals}f} {unit}"


def _machine() -> dict[str, object]:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "system": f"{platform.system()} {platform.release()}",
    }


def _versions(peers: Mapping[str, str]) -> dict[str, str]:
    packages = {name: importlib.metadata.version(name) for name in ("hotseat", "uvicorn")}
    return {"python": platform.python_version(), **packages, **peers}
