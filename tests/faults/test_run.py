import itertools
import os
import subprocess
import sys
from pathlib import Path

from faults.run import schedule


def test_one_machine_keeps_its_promises_through_every_restart_and_fault(tmp_path):
    command = [sys.executable, "-m", "faults", "machine", "--seconds=0", "--longest=0.5"]
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "TMPDIR": str(tmp_path)}

    done = subprocess.run(command, env=env, capture_output=True, text=True)

    logs = "".join(log.read_text() for log in tmp_path.glob("*/up.log"))
    assert done.returncode == 0, logs + done.stdout + done.stderr
    assert done.stdout.count("\n| graceful: ") == 4
    assert "\n| state folder's disk full | 1 |" in done.stdout


def test_a_seed_gives_its_schedule_again_and_each_round_has_every_fault():
    def rounds(seed):
        return list(itertools.islice(schedule(list("abcde"), seed, 10), 3))

    assert rounds(1) == rounds(1) != rounds(2)
    for episodes in rounds(1):
        assert sorted(faults[0] for faults, _, _ in episodes if not faults[1:]) == list("abcde")
