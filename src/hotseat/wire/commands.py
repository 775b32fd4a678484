"""`$(NAME)` in a command, as Kubernetes reads it."""

import re
from collections.abc import Iterable, Mapping

_REFERENCE = re.compile(r"\$(\$?)\(([^()]+)\)")


def expand(command: Iterable[str], env: Mapping[str, str]) -> list[str]:
    """Fill in `$(NAME)`, once. `$$(NAME)` gives `$(NAME)`, and an unknown name stays as written."""

    def fill(match: re.Match[str]) -> str:
        return match[0][1:] if match[1] else env.get(match[2], match[0])

    return [_REFERENCE.sub(fill, argument) for argument in command]
