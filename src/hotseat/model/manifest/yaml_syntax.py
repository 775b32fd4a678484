"""YAML into nodes. Only PyYAML's parser is used: its composer recurses without a bound."""

import re
from typing import Any

import yaml

from hotseat.model.manifest.nodes import (
    BadSyntax,
    Builder,
    Document,
    Fields,
    Items,
    Unreadable,
    too_deep,
)
from hotseat.model.text import line_at, quoted

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_CORE = "tag:yaml.org,2002:"
_TEXT_TAGS = ("!", f"{_CORE}str")
_PLAIN_TAGS = tuple(_CORE + name for name in ("int", "float", "bool", "null", "merge"))
# PyYAML refuses these too, but without a line.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_CURES = (
    (re.compile(r"^ *\t"), "indent with spaces, not tabs"),
    (re.compile(r"^ *\xa0|:\xa0"), "replace the no-break space with an ordinary one"),
    (re.compile(r"^\s*```"), "remove the Markdown fence"),
    (re.compile(r"^(<{7}|={7}|>{7})"), "resolve the merge conflict"),
    (re.compile(r"\{tenant\}(?<![\"']\{tenant\})"), "put a value that has {tenant} in quotes"),
    (re.compile(r": +[*@`%]"), "put a value that starts with *, @, ` or % in quotes"),
    (re.compile(r"^[^\"'{\[]*: [^\"'{\[]*: "), 'put a value that has ": " in quotes'),
)


def parse_yaml(text: str, size_bytes: int) -> list[Document]:
    if forbidden := _FORBIDDEN.search(text):
        problem = f"YAML does not allow the character {quoted(forbidden[0])}"
        raise BadSyntax(line_at(text, forbidden.start()), f"{problem}; remove it")
    builder = Builder(size_bytes)
    try:
        for event in yaml.parse(text, _LOADER):
            _take(event, builder)
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text) from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        # Escapes that spell no character, in a tag or in quotes, fail without a position.
        raise BadSyntax(1, f"invalid YAML: {error}; correct the escape") from None
    return builder.documents


def _take(event: Any, builder: Builder) -> None:
    kind = type(event)
    line = event.start_mark.line + 1
    if kind is yaml.ScalarEvent:
        plain = not event.style
        if event.tag is not None:
            _check_tag(event.tag, _TEXT_TAGS + _PLAIN_TAGS, line, builder)
            plain = event.tag in _PLAIN_TAGS
        builder.scalar(line, event.value, plain, event.anchor)
    elif kind is yaml.MappingStartEvent:
        _check_tag(event.tag, ("!", f"{_CORE}map"), line, builder)
        builder.open(Fields(line), event.anchor)
    elif kind is yaml.SequenceStartEvent:
        _check_tag(event.tag, ("!", f"{_CORE}seq"), line, builder)
        builder.open(Items(line), event.anchor)
    elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
        builder.close()
    elif kind is yaml.AliasEvent:
        builder.alias(line, event.anchor)


def _check_tag(tag: str | None, known: tuple[str, ...], line: int, builder: Builder) -> None:
    if tag is not None and tag not in known:
        shown = quoted(tag.replace(_CORE, "!!"))
        builder.flaw(line, f"unknown tag {shown}; remove it, or put text that has it in quotes")


def _explain(error: yaml.MarkedYAMLError, text: str) -> Unreadable:
    lines = text.rstrip("\n").split("\n")
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    problem = error.problem or "unexpected text"
    # Looking ahead, libyaml can meet its own, higher limit before it has given any event.
    if "nesting depth" in problem:
        return too_deep(line)
    suspects = [line, max(line - 1, 1)]
    if error.context and error.context_mark and error.context_mark.line + 1 < line:
        suspects.append(error.context_mark.line + 1)
        problem += f" {error.context} that begins on line {suspects[-1]}"
    cures = (cure for n in suspects for sign, cure in _CURES if sign.search(lines[n - 1][:200]))
    cure = next(cures, "check the indentation, quotes and brackets here and just above")
    return BadSyntax(line, f"invalid YAML: {problem}; {cure}")
