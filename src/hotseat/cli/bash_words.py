"""Bash hands a completion the raw line, and inserts its answer as it is."""

import re
from typing import NamedTuple

_SPECIAL = re.compile(r"[^\w./,+%\-\x80-\U0010ffff]")
_IN_QUOTES = {
    "'": {"'": "'\\''"},
    # Between double quotes, a backslash before "!" would stay in the word.
    '"': {"!": '"\\!"', **{letter: f"\\{letter}" for letter in '"$`\\'}},
}


class Line(NamedTuple):
    """The last of `words` is unfinished, and may be empty. `quote` is the one that is open."""

    words: list[str]
    quote: str


def split(text: str) -> Line:
    """Without expanding anything."""
    words, quote, begun, letters = [""], "", False, iter(text)
    for letter in letters:
        if not quote and letter in " \t\n":
            words += [""] if begun else []
            begun = False
            continue
        begun = True
        if letter == "\\" and quote != "'":
            following = next(letters, "")
            words[-1] += following if not quote or following in '"$`\\' else letter + following
        elif letter == quote:
            quote = ""
        elif letter in "'\"" and not quote:
            quote = letter
        else:
            words[-1] += letter
    return Line(words, quote)


def replacement(word: str, text: str, replaced: str) -> str:
    """What to put for `replaced`, the end of `text`, so that its last word reads as `word`.

    Bash replaces only what follows an open quote, or a character such as "=" or ":".
    """
    kept = split(text.removesuffix(replaced))
    rest, quote = word.removeprefix(kept.words[-1]), kept.quote
    if not quote:
        return _SPECIAL.sub(r"\\\g<0>", rest)
    escaped = "".join(_IN_QUOTES[quote].get(letter, letter) for letter in rest)
    # Readline takes a quote at either end for the one that opens or closes the word.
    return quote * escaped.startswith(quote) + escaped + quote * escaped.endswith(quote)
