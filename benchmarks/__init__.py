"""Measures the real `hotseat up` beside its peers. docs/benchmarks.md gives the method."""

import sys
from pathlib import Path

# The lab and the registry are the tests' own.
sys.path.append(str(Path(__file__).parents[1] / "tests"))
