"""Fuzz targets, for `./run fuzz`. Only `__main__` needs atheris.

A target is a module. `run(data)` raises if the product breaks a promise on these bytes, and
otherwise says whether it accepted them. `seeds()` yields inputs that it accepts, and `WORDS` are
for the fuzzer to splice in: it cannot see into regular expressions and compiled parsers.
"""

import importlib

TARGETS = (
    "requests",
    "responses",
    "manifests",
    "skipper_header",
    "snapshot_manifests",
    "workspace_layers",
    "memory_layers",
    "imported_tars",
    "import_sources",
    "code_archives",
    "traces",
    "gate",
    "tokens",
)


def load(name):
    return importlib.import_module(f"fuzzing.{name}")
