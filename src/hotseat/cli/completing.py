"""What may come next on a command line. Only the command that it names is loaded.

The arguments are the shell, the seconds to wait for a server, and what was typed. The answer is
the line `files`, or the line `words` and then one line for each.
"""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import click

from hotseat.cli import bash_words

# `fork group NAME` has that word where a function would stand.
_FORKED = "fork", "function"
# Parameters that name files, and whose type does not say so.
_FILES = ("source", "target")


@dataclass
class _Typed:
    """`values` are by the names of the command's parameters. `awaited` still lacks its value."""

    command: click.Command
    values: dict[str, str] = field(default_factory=dict)
    positions: int = 0
    awaited: click.Option | None = None
    options_ended: bool = False

    def option(self, flag: str) -> click.Option | None:
        options = (each for each in self.command.params if isinstance(each, click.Option))
        return next((each for each in options if flag in each.opts), None)

    def argument(self) -> click.Argument | None:
        arguments = [each for each in self.command.params if isinstance(each, click.Argument)]
        if self.positions < len(arguments):
            return arguments[self.positions]
        return arguments[-1] if arguments and arguments[-1].nargs == -1 else None

    def take(self, word: str) -> None:
        if self.awaited:
            self.values[str(self.awaited.name)], self.awaited = word, None
        elif word == "--":
            self.options_ended = True
        elif word.startswith("-") and word != "-" and not self.options_ended:
            long = word.startswith("--")
            flag, joined, value = word.partition("=") if long else (word[:2], word[2:], word[2:])
            if (option := self.option(flag)) and not option.is_flag:
                self.awaited = option
                if joined:
                    self.take(value)
        elif isinstance(self.command, click.Group):
            named = self.command.get_command(click.Context(self.command), word)
            self.command = named or click.Command(None)
        else:
            if argument := self.argument():
                self.values[str(argument.name)] = word
            self.positions += 1


def complete(root: click.Group, arguments: Sequence[str]) -> None:
    if len(arguments) < 3:
        sys.exit('"hotseat completion --help" says how completion is set up')
    shell, seconds, *words = arguments
    if shell == "bash":
        text, replaced = words[0], words[-1]
        words = bash_words.split(text).words[1:] or [""]
    found = _candidates(root, words[:-1], words[-1], float(seconds))
    # A name that a terminal would obey, or not show, is not offered.
    lines = [w for w in dict.fromkeys(found or ()) if w.startswith(words[-1]) and w.isprintable()]
    if shell == "bash":
        lines = [bash_words.replacement(word, text, replaced) for word in lines]
    elif shell == "fish":  # It leaves a leading tilde bare, and then expands it.
        lines = [word for word in lines if not word.startswith("~")]
    answer = "\n".join(["files" if found is None else "words", *lines, ""])
    sys.stdout.buffer.write(answer.encode(errors="surrogateescape"))


def _candidates(
    root: click.Group, words: Sequence[str], last: str, seconds: float
) -> Iterable[str] | None:
    """None for the names of files."""
    typed = _Typed(root)
    for word in words:
        typed.take(word)
    if typed.awaited:
        return _values(typed, typed.awaited, last, seconds)
    if last.startswith("-") and not typed.options_ended:
        flag, joined, begun = last.partition("=")
        if joined and (option := typed.option(flag)):
            values = _values(typed, option, begun, seconds)
            return None if values is None else (f"{flag}={value}" for value in values)
        shown = (p for p in typed.command.params if isinstance(p, click.Option) and not p.hidden)
        return [*(flag for option in shown for flag in option.opts), "--help"]
    if isinstance(typed.command, click.Group):
        return typed.command.list_commands(click.Context(typed.command))
    argument = typed.argument()
    return _values(typed, argument, last, seconds) if argument else ()


def _values(
    typed: _Typed, parameter: click.Parameter, begun: str, seconds: float
) -> Iterable[str] | None:
    if isinstance(parameter.type, click.Choice):
        choices = [str(choice) for choice in parameter.type.choices]
        # `get pools`, but `describe pool NAME`.
        singular = parameter.name == "kind" and typed.command.name != "get"
        return [choice.removesuffix("s") for choice in choices] if singular else choices
    if isinstance(parameter.type, click.Path | click.File) or parameter.name in _FILES:
        return None
    from hotseat.cli.live_names import live_names

    variables = {str(each.name): each.envvar for each in typed.command.params}
    known = {name: os.environ.get(v, "") for name, v in variables.items() if isinstance(v, str)}
    names = live_names(str(parameter.name), known | typed.values, begun, seconds)
    return [*names, "group"] if (typed.command.name, parameter.name) == _FORKED else names
