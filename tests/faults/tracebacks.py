"""Finds the exceptions that Hotseat did not foresee, in what it printed."""

import re

_TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n((?: .*\n)+)")


def tracebacks(text):
    """Of each, the innermost of Hotseat's frames."""
    found = []
    for frames in _TRACEBACK.findall(text):
        if own := re.findall(r'(?:/src|-packages)/hotseat/(.*)", (line \d+)', frames):
            found.append(", ".join(own[-1]))
    return found
