"""Saying where a mistake is."""

import dataclasses
import difflib
import re
from collections.abc import Iterable

from hotseat.model.errors import InvalidInput
from hotseat.model.manifest.nodes import MAX_MISTAKES, Fields, Items, Node, text_of
from hotseat.model.resources import Resource
from hotseat.model.text import shortened, visible

_STEP = re.compile(r"\[([0-9]{1,9})\]\.?|([^.\[]+)\.?")


@dataclasses.dataclass(frozen=True, slots=True)
class Declared:
    """A resource and the place that declares it."""

    resource: Resource
    source: str
    line: int
    node: Node | None = dataclasses.field(default=None, compare=False, repr=False)

    def mistake(self, field: str, message: str) -> str:
        """A line of an error, at this dotted field or else at its nearest parent in the file."""
        line = _line_of(self.node, field, self.line)
        return sentence(self.source, line, self.resource.title, field, message)


def sentence(source: str, line: int, title: str, field: str, message: str) -> str:
    parts = (f"{source}:{line}", title, shortened(field), message)
    return visible(": ".join(part for part in parts if part))


def _line_of(node: Node | None, field: str, line: int) -> int:
    while step := _STEP.match(field):
        if isinstance(node, Fields):
            # The last key may have dots of its own, as variables and labels do.
            key = field if field in node.fields else step[2]
            if key not in node.fields:
                break
            line, node = node.key_lines[key], node.fields[key]
            field = "" if key == field else field[step.end() :]
        elif isinstance(node, Items) and step[1] and int(step[1]) < len(node.items):
            node = node.items[int(step[1])]
            line, field = node.line, field[step.end() :]
        elif isinstance(node, Items):
            return next((i.line for i in node.items if text_of(i, "name") == field), line)
        else:
            break
    return line


def closest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    """The choice that this word is probably a slip for."""
    folded = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(shortened(word).lower(), folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def choose_from(word: str, choices: Iterable[str]) -> str:
    """The cure for a word that is none of the choices."""
    names = list(choices)
    guess = closest(word, names)
    return f'did you mean "{guess}"?' if guess else f"use one of {', '.join(names)}"


class Report:
    """The mistakes of one call. It raises as soon as it is full, which bounds the work too."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def add(self, line: str) -> None:
        if len(self._lines) == MAX_MISTAKES:
            self._lines.append(f"and more; only the first {MAX_MISTAKES} mistakes are shown")
            self.raise_any()
        self._lines.append(line)

    def raise_any(self) -> None:
        if self._lines:
            raise InvalidInput("\n".join(self._lines))
