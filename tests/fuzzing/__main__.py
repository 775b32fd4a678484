"""Runs targets under atheris, each in a process of its own."""

import argparse
import os
import random
import re
import resource
import subprocess
import sys
from pathlib import Path

from fuzzing import TARGETS, load

_KEPT = Path(".fuzz")
_VALUE = re.compile(rb"[\w.]+")
_MAX_INPUT_BYTES = 8192
_MAX_SECONDS_AN_INPUT = 30
_MAX_RESIDENT_MIB = 600
_MAX_ADDRESS_BYTES = 2 << 30


def main():
    parser = argparse.ArgumentParser("./run fuzz", description=__doc__)
    parser.add_argument("target", nargs="?", default="all", choices=("all", *TARGETS))
    parser.add_argument("seconds", nargs="?", default="60", help="or a saved input, to run it")
    target, seconds = vars(parser.parse_args()).values()
    if not seconds.isdigit():
        if target == "all" or not os.path.isfile(seconds):
            parser.error("give a number of seconds, or one target and a saved input")
        print("accepted" if load(target).run(Path(seconds).read_bytes()) else "refused")
    elif target == "all":
        command = [sys.executable, "-m", "fuzzing"]
        failed = [name for name in TARGETS if subprocess.call([*command, name, seconds])]
        sys.exit(f"findings in {', '.join(failed)}; see {_KEPT}/" if failed else 0)
    else:
        _fuzz(target, seconds)


def _fuzz(name, seconds):
    import atheris

    with atheris.instrument_imports(include=["hotseat"]):
        target = load(name)
    corpus, words = _KEPT / name, _KEPT / f"{name}.words"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    spelled = ("".join(f"\\x{byte:02x}" for byte in word) for word in target.WORDS)
    words.write_text("".join(f'"{word}"\n' for word in spelled))
    resource.setrlimit(resource.RLIMIT_AS, (_MAX_ADDRESS_BYTES, _MAX_ADDRESS_BYTES))
    options = {
        "dict": words,
        "artifact_prefix": f"{corpus}-",
        "max_total_time": seconds,
        "max_len": _MAX_INPUT_BYTES,
        "timeout": _MAX_SECONDS_AN_INPUT,
        "rss_limit_mb": _MAX_RESIDENT_MIB,
        "print_final_stats": 1,
    }

    def mutate(data, max_bytes, seed):
        # libFuzzer puts a word at any byte, which seldom makes it a whole value.
        chance, values = random.Random(seed), list(_VALUE.finditer(data))
        if not values or chance.random() < 0.6:
            return atheris.Mutate(data, max_bytes)
        start, end = chance.choice(values).span()
        return (data[:start] + chance.choice(target.WORDS) + data[end:])[:max_bytes]

    arguments = [name, str(corpus), *(f"-{key}={value}" for key, value in options.items())]
    atheris.Setup(arguments, target.run, custom_mutator=mutate)
    atheris.Fuzz()


main()
