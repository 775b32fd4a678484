"""Each run is a process of its own, because a simulation takes over its clocks."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from simulation.cases import CASES

_FOLDER = Path(__file__).parent
# Each search ends at its first find. The range is wide, so that a change elsewhere cannot miss.
_SEARCHED = "1-400"


def simulate(*arguments):
    command = [sys.executable, _FOLDER, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=280)


def digests(run):
    return dict(re.findall(r"seed (\S+) has the digest (\w+)", run.stdout))


@pytest.fixture(scope="module")
def batch():
    return simulate("1-40", "--digests")


@pytest.mark.xdist_group("simulation")
def test_the_promises_hold_under_faults(batch):
    assert batch.returncode == 0, batch.stdout + batch.stderr
    for exercised in (
        *("runs: counter", "runs: limited", "runs: oneshot", "runs: stateless", "rollouts"),
        *("requests: 200 woken", "commands: hibernate", "addresses reused", "answers lost"),
    ):
        assert re.search(rf"[1-9][\d,]*  {exercised}\n", batch.stdout), exercised


@pytest.mark.xdist_group("simulation")
def test_a_seed_gives_the_same_run_in_another_process_whatever_ran_before(batch):
    again = digests(simulate("40", "33", "8", "21", "8", "--digests"))
    assert len(set(again.values())) == 4
    assert again.items() <= digests(batch).items()


def test_the_promises_hold_in_each_scripted_case():
    run = simulate(*CASES, "--digests")
    assert run.returncode == 0, run.stdout + run.stderr
    assert digests(run).keys() == CASES.keys()


@pytest.mark.parametrize(
    ("guard", "finding"),
    [
        ("reservation", r"promise 2: \S+ claims \S+ twice at once"),
        ("claim-precondition", r"promise 2: \S+ is claimed (a second time|after it was given up)"),
        ("seat-lock", r"promise 6: \S+ works on the snapshots of \S+ twice at once"),
        ("confirmed-snapshot", r"promise 6: \S+ has gone, and the store lacks"),
    ],
)
def test_a_guard_that_is_taken_away_is_missed(guard, finding):
    run = simulate(_SEARCHED, "--without", guard)
    assert run.returncode == 1
    assert re.search(finding, run.stdout), run.stdout + run.stderr


@pytest.mark.parametrize(
    ("case", "guard", "finding"),
    [
        ("address-reused-under-a-stale-router", "proof", "promise 1: request"),
        ("stateful-pod-cut-off", "confirmed-snapshot", "promise 5: "),
        ("warm-request-without-a-controller", "kept-view", "promise 3: "),
        ("router-killed-under-a-request", "lost-load", "promise 4: "),
        ("first-request-beside-a-slow-start", "side-by-side", "promise 8: "),
        ("claims-in-line-at-several-controllers", "one-line", "promise 8: "),
    ],
)
def test_a_case_holds_open_the_race_that_its_guard_is_for(case, guard, finding):
    assert finding in simulate(case, "--without", guard).stdout


def test_a_failure_prints_its_last_steps_and_a_command_that_replays_them():
    *steps, verdict, replay = simulate(_SEARCHED, "--without", "slot-reservation").stdout.split(
        "\n"
    )[:-1]
    assert "past its limit" in verdict
    assert re.search(r"/app +request \d+ of \w+/\w+ runs$", steps[-2])
    program, verb, *arguments = shlex.split(replay.removeprefix("  replay: "))
    assert (program, verb) == ("./run", "simulate")
    whole = simulate(*arguments).stdout.splitlines()
    assert whole[-len(steps) - 2 :] == [*steps, verdict, replay]
