import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hotseat.backends.local.instances import STATEFUL_STOP_GRACE_SECONDS
from hotseat.cli.embedded import LAST_SAVES_SECONDS
from hotseat.model.values import Duration

UNIT = Path(__file__).parents[2] / "deploy" / "hotseat.service"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/hotseat/bin/hotseat", sys.executable))
    socket = shutil.copy(UNIT.with_suffix(".socket"), tmp_path)

    verify = ["systemd-analyze", "verify", unit, socket]
    done = subprocess.run(verify, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert UNIT.name not in done.stderr
    assert "hotseat.socket" not in done.stderr


def test_systemd_leaves_the_stopping_to_up_for_as_long_as_that_can_take():
    text = UNIT.read_text()
    draining = Duration(re.search(r"HOTSEAT_SHUTDOWN_TIMEOUT=(.*)", text)[1]).seconds

    assert "\nKillMode=mixed\n" in text
    longest = draining + STATEFUL_STOP_GRACE_SECONDS + LAST_SAVES_SECONDS
    assert int(re.search(r"TimeoutStopSec=(.*)", text)[1]) > longest
