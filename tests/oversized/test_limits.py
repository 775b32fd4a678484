import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from oversized.cases import CASES


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oversized")
    # Else each thread reserves 64 MiB of addresses that it never uses.
    env = {**os.environ, "MALLOC_ARENA_MAX": "1", "TMPDIR": str(folder)}
    with subprocess.Popen(
        [sys.executable, "-m", "oversized", folder],
        cwd=Path(__file__).parents[1],
        env=env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:

        def run(name):
            print(name, file=process.stdin, flush=True)
            return process.stdout.readline()

        yield run


@pytest.mark.parametrize("name", CASES)
def test_what_passes_a_limit_is_refused_by_name_in_little_memory(capped, name):
    outcome = capped(name)

    assert "Traceback" not in outcome, outcome.replace("\\n", "\n")
    assert re.search(f"{CASES[name].refusal}.* ended with 0", outcome), outcome
