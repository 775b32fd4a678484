"""`$(NAME)` in a command, as Kubernetes reads it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

_REFERENCE = re.compile(r"\$(\$?\([^()]+\))")


class Piece(NamedTuple):
    """Text to take as it is or, with a `name`, a reference to that variable."""

    text: str
    name: str | None = None


def pieces(argument: str) -> Iterator[Piece]:
    """`$$(NAME)` is the text `$(NAME)`."""
    for index, part in enumerate(_REFERENCE.split(argument)):
        if index % 2 and part.startswith("("):
            yield Piece(f"${part}", part[1:-1])
        else:
            yield Piece(part)


def expand(command: Iterable[str], env: Mapping[str, str]) -> list[str]:
    """Fill in each reference, once. An unknown name stays as written."""
    return [
        "".join(env.get(name, text) if name else text for text, name in pieces(argument))
        for argument in command
    ]
