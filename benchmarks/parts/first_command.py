"""A new sandbox's first command through the SDK, against running it here and claiming once."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median
from unittest.mock import patch

import hotseat
from benchmarks.errors import CannotMeasure
from benchmarks.figures import Figure, Run
from benchmarks.up import Up, hotseat_up
from harness.jails import jail_env

_WARM = 2
_FUNCTION = {"state": "workspace"}
_COMMANDS = {
    "python": [sys.executable, "-c", "print(6 * 7)"],
    "sh": ["/bin/sh", "-c", "echo 42"],
}


def measure(run: Run) -> list[Figure]:
    pool = {"runtime": "sandbox", "warm": {"min": _WARM}}
    with patch.dict(os.environ, jail_env()), hotseat_up(run.folder, pool, _FUNCTION) as up:
        up.await_warm(_WARM)
        with hotseat.Client(state_dir=run.folder / ".hotseat", namespace="default") as client:
            rounds = 3 if run.quick else 25
            return [figure for name in _COMMANDS for figure in _compare(up, client, name, rounds)]


def _compare(up: Up, client: hotseat.Client, name: str, rounds: int) -> Iterator[Figure]:
    command, (function,) = _COMMANDS[name], client.list("functions")
    function_name = function["metadata"]["name"]
    samples: dict[str, list[float]] = {"local": [], "claim": [], "first": [], "second": []}
    for number in range(rounds):
        began = time.perf_counter()
        subprocess.run(command, capture_output=True, check=True)
        samples["local"].append(_since(began))

        # A claim is a new seat's first answer to a call that does nothing, its token at hand.
        tenant = f"{name}-claim-{number}"
        box = client.sandbox(tenant, function_name, token=client.token(function_name, tenant))
        began = time.perf_counter()
        box.processes()
        samples["claim"].append(_since(began))
        _require_claimed(box)
        _retire(up, box)

        box = client.sandbox(f"{name}-{number}", function_name)
        samples["first"].append(_command_ms(box, command))
        _require_claimed(box)
        up.await_warm(_WARM)
        samples["second"].append(_command_ms(box, command))
        _retire(up, box)
    local, claim, first, second = map(median, samples.values())
    allowed = "3 x subprocess.run + a claim"
    yield Figure(f"{name}: first command", "ms", first, allowed, 3 * local + claim, 1.0)
    yield Figure(f"{name}: a claim", "ms", claim)
    yield Figure(f"{name}: later command", "ms", second, "subprocess.run", local)


def _command_ms(box: hotseat.Sandbox, command: list[str]) -> float:
    began = time.perf_counter()
    result = box.run(command)
    elapsed = _since(began)
    if result.stdout != "42\n":
        raise CannotMeasure(f"{command} gave {result}")
    return elapsed


def _require_claimed(box: hotseat.Sandbox) -> None:
    if box.last_start != "claimed":
        raise CannotMeasure(f'a new sandbox\'s start was "{box.last_start}", not "claimed"')


def _retire(up: Up, box: hotseat.Sandbox) -> None:
    box.delete()
    up.await_warm(_WARM)


def _since(began: float) -> float:
    return (time.perf_counter() - began) * 1000
