"""One scalar's text into the value that its field wants. Each raises ValueError with the cure."""

import enum
import math
import re
from decimal import Decimal

from msgspec import inspect

from hotseat.model.keys import NAME_PATTERN
from hotseat.model.manifest.nodes import Text, is_null
from hotseat.model.manifest.report import choose_from
from hotseat.model.text import quoted
from hotseat.model.values import Scalar

_MAX_NUMBER_CHARS = 40
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?[0-9]+")
_NUMBER = re.compile(r"[-+]?([0-9]+(_[0-9]+)*(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_LEADING_ZERO = re.compile(r"[-+]?0[0-9_]+")


def convert_scalar(text: str, kind: inspect.Type) -> object:
    if isinstance(kind, inspect.StrType):
        return _string(text, kind)
    text = text.strip()
    if isinstance(kind, inspect.IntType):
        return _integer(text, kind)
    if isinstance(kind, inspect.FloatType):
        return float(_number(text))
    if isinstance(kind, inspect.BoolType):
        return _boolean(text)
    if isinstance(kind, inspect.EnumType):
        return _member(text, kind.cls)
    if isinstance(kind, inspect.CustomType) and issubclass(kind.cls, Scalar):
        # Programs that write JSON may spell any number with an exponent.
        if "e" in text.lower() and _NUMBER.fullmatch(text):
            text = f"{_number(text):f}"
        _check_unambiguous(text)
        return kind.cls(text)
    raise TypeError(f"manifests cannot hold {kind}")


def describe(kind: inspect.Type) -> str:
    """What to write for a scalar of this type."""
    if isinstance(kind, inspect.IntType | inspect.FloatType):
        return "a number"
    if isinstance(kind, inspect.BoolType):
        return "true or false"
    if isinstance(kind, inspect.EnumType):
        return f"one of {', '.join(member.value for member in kind.cls)}"
    if isinstance(kind, inspect.CustomType) and issubclass(kind.cls, Scalar):
        return f"a {kind.cls.label}"
    return "text, in quotes if it starts with { or ["


def untyped_scalar(node: Text) -> object:
    """The value where no field gives a type, as Kubernetes would read it."""
    text = node.value
    if not node.plain:
        return text
    if is_null(node):
        return None
    if text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    if not _NUMBER.fullmatch(text):
        return text
    number = _number(text)
    return int(number) if _INTEGER.fullmatch(text.replace("_", "")) else float(number)


def _string(text: str, kind: inspect.StrType) -> str:
    if kind.pattern == NAME_PATTERN and not re.fullmatch(NAME_PATTERN, text):
        cure = 'use up to 63 lower-case letters, digits and "-", with no "-" at either end'
        raise ValueError(f"{quoted(text)} is not a valid name; {cure}")
    if kind.pattern and not re.search(kind.pattern, text):
        raise ValueError(f"{quoted(text)} is not valid; write text that matches {kind.pattern}")
    return text


def _check_unambiguous(text: str) -> None:
    if len(text) > _MAX_NUMBER_CHARS:
        raise ValueError(f"{quoted(text)} is too long; use up to {_MAX_NUMBER_CHARS} characters")
    if _LEADING_ZERO.fullmatch(text):
        problem = f"{quoted(text)} is octal to some YAML readers and decimal to others"
        raise ValueError(f"{problem}; write it in decimal, without the leading zero")


def _number(text: str) -> Decimal:
    _check_unambiguous(text)
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"{quoted(text)} is not a number; write digits alone, such as 10")
    number = Decimal(text)
    if math.isinf(float(number)):
        raise ValueError(f"{quoted(text)} is too large; write a smaller number, or quote text")
    return number


def _integer(text: str, kind: inspect.IntType) -> int:
    number = _number(text)
    if number != int(number):
        raise ValueError(f"{quoted(text)} is not a whole number; round it")
    if kind.ge is not None and number < kind.ge:
        raise ValueError(f"{text} is too small; write {kind.ge} or more")
    if kind.le is not None and number > kind.le:
        raise ValueError(f"{text} is too large; write {kind.le} or less")
    return int(number)


def _boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f"{quoted(text)} is not a boolean; write true or false")
    return _BOOLEANS[text.lower()]


def _member(text: str, kind: type[enum.Enum]) -> enum.Enum:
    for member in kind:
        if member.value.lower() == text.lower():
            return member
    raise ValueError(f"unknown value {quoted(text)}; {choose_from(text, (m.value for m in kind))}")
