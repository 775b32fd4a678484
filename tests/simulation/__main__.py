import os
import sys
from pathlib import Path

if sys.flags.hash_randomization or not __package__:
    fixed = {"PYTHONHASHSEED": "0", "PYTHONPATH": str(Path(__file__).absolute().parents[1])}
    command = [sys.executable, "-m", "simulation", *sys.argv[1:]]
    os.execve(sys.executable, command, os.environ | fixed)

from simulation.command import main

sys.exit(main())
