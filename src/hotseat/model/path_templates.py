"""A route's exact path, with variables: `/users/{name}/files/{path:.+}`.

`re` can take exponential time and cannot be interrupted, and here the text is a caller's. So `re`
only parses an expression and tests single characters. The search is made here: it never tries one
step twice at one position, and gives up after `MAX_STEPS`.
"""

import functools
import importlib
import re
import warnings
from collections.abc import Iterator
from typing import Any

MAX_STEPS = 20_000

_MAX_PROGRAM = 2000
_NAME = re.compile(r"[-A-Za-z0-9_]+")
_SEGMENT = "[^/]+"
_parser: Any = importlib.import_module("re._parser")
_compiler: Any = importlib.import_module("re._compiler")

# Each step has an argument, and the step that follows. A fork's argument is the one to try second.
_TEST, _FORK, _MARK, _END = range(4)


class PathTemplate:
    """Raises ValueError, with the cure. `shape` is the template without its variables' names."""

    def __init__(self, text: str) -> None:
        pieces = list(_pieces(text))
        self.names = [name for name, _ in pieces if name]
        if len(set(self.names)) < len(self.names):
            raise ValueError("has two variables of one name; rename one")
        self.shape = tuple((bool(name), part) for name, part in pieces)
        self._program: list[tuple[int, Any, int]] = [(_END, None, 0)]
        at = 0
        for name, part in reversed(pieces):
            if name:
                at = self._add(_MARK, name, self._expression(part, self._add(_MARK, name, at)))
            elif part:
                at = self._add(_TEST, re.compile(re.escape(part)).match, at)
        self._start = at
        # Where each variable is a whole segment, `re` has no choice to go back on.
        self._plain = None
        if all(s[1:-1] in self.names for s in text.split("/") if "{" in s):
            self._plain = re.compile("".join(f"({p})" if n else re.escape(p) for n, p in pieces))

    def match(self, path: str) -> dict[str, str] | None:
        """The variables, if the whole of this decoded path matches."""
        if self._plain:
            found = self._plain.fullmatch(path)
            return dict(zip(self.names, found.groups(), strict=True)) if found else None
        marks = self._search(path)
        if marks is None:
            return None
        return {name: path[marks[2 * i] : marks[2 * i + 1]] for i, name in enumerate(self.names)}

    def _search(self, path: str) -> tuple[int, ...] | None:
        tried: set[tuple[int, int]] = set()
        choices: list[tuple[int, int, tuple[int, ...]]] = [(self._start, 0, ())]
        while choices:
            at, position, marks = choices.pop()
            while (at, position) not in tried:
                if len(tried) >= MAX_STEPS:
                    return None
                tried.add((at, position))
                kind, argument, at = self._program[at]
                if kind == _FORK:
                    choices.append((argument, position, marks))
                elif kind == _MARK:
                    marks = (*marks, position)
                elif kind == _TEST and (found := argument(path, position)):
                    position = found.end()
                elif kind == _END and position == len(path):
                    return marks
                else:
                    break
        return None

    def _add(self, kind: int, argument: Any, then: int) -> int:
        if len(self._program) >= _MAX_PROGRAM:
            raise ValueError("is too long, with its repetitions written out; use + or *")
        self._program.append((kind, argument, then))
        return len(self._program) - 1

    def _expression(self, text: str, then: int) -> int:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")  # `[[:alpha:]]` would be read as something else.
                parsed = _parser.parse(text, re.ASCII)
            return self._sequence(parsed, parsed.state.flags, then)
        except (re.error, Warning, OverflowError, RecursionError) as error:
            problem = f"has a regular expression that cannot be read ({error})"
            raise ValueError(f"{problem}; write one such as {{id:[0-9]+}}") from None

    def _sequence(self, items: Any, flags: int, then: int) -> int:
        for operation, argument in reversed(list(items)):
            kind = str(operation)
            if kind in ("LITERAL", "NOT_LITERAL", "ANY", "IN", "AT"):
                one = _parser.SubPattern(_parser.State(), [(operation, argument)])
                then = self._add(_TEST, _compiler.compile(one, flags).match, then)
            elif kind == "SUBPATTERN":
                then = self._sequence(argument[3], (flags | argument[1]) & ~argument[2], then)
            elif kind == "BRANCH":
                *others, then = [self._sequence(branch, flags, then) for branch in argument[1]]
                for other in reversed(others):
                    then = self._add(_FORK, then, other)
            elif kind in ("MAX_REPEAT", "MIN_REPEAT"):
                then = self._repeat(argument, flags, then, greedy=kind == "MAX_REPEAT")
            else:
                raise ValueError("looks around, refers back or is possessive; write it without")
        return then

    def _repeat(self, repeat: Any, flags: int, then: int, *, greedy: bool) -> int:
        least, most, items = repeat
        endless, at = most == _parser.MAXREPEAT, then
        for _ in range(1 if endless else most - least):
            fork = self._add(_FORK, 0, 0)
            body = self._sequence(items, flags, fork if endless else at)
            self._program[fork] = (_FORK, then, body) if greedy else (_FORK, body, then)
            at = fork
        for _ in range(least):
            # The fork leads nowhere new. It makes an empty body count towards the limit.
            at = self._sequence(
                items, flags, at if items.getwidth()[0] else self._add(_FORK, at, at)
            )
        return at


@functools.lru_cache(maxsize=4096)
def path_template(text: str) -> PathTemplate:
    return PathTemplate(text)


def _pieces(text: str) -> Iterator[tuple[str, str]]:
    """Literal text with no name, and each variable's name with its expression."""
    depth = start = 0
    for brace in re.finditer(r"[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if depth < 0:
            break
        if (brace[0], depth) == ("{", 1):
            yield "", text[start : brace.start()]
            start = brace.end()
        elif depth == 0:
            name, colon, expression = text[start : brace.start()].partition(":")
            if not _NAME.fullmatch(name):
                raise ValueError("has a variable without a name; write {id} or {id:[0-9]+}")
            yield name, expression if colon else _SEGMENT
            start = brace.end()
    if depth:
        raise ValueError("has a brace without its partner; write {id} or {id:[0-9]+}")
    yield "", text[start:]
