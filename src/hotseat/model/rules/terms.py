"""What the rules of several fields have in common."""

import re
from collections.abc import Iterator

Mistakes = Iterator[tuple[str, str]]
VISIBLE_ASCII = re.compile(r"[!-~]+")


def is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))
