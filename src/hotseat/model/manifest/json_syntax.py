"""JSON into nodes.

YAML parsers refuse some JSON (surrogate pairs, long keys, tabs), and `json` keeps no lines.
Comments and trailing commas are allowed, because YAML would misread `1 // note` as one value.
"""

import json
import re
from collections.abc import Iterator

from hotseat.model.manifest.nodes import BadSyntax, Builder, Document, Fields, Items
from hotseat.model.text import quoted

_TOKEN = re.compile(
    r"""
    (?P<gap> (?: [ \t\n]++ | //[^\n]*+ | /\*.*?\*/ )*+ )
    (?P<token> "(?:[^"\\\n]++|\\.)*+" | [-+.\w]++ | . | \Z )
    """,
    re.VERBOSE | re.DOTALL,
)
_LITERAL = re.compile(r"true|false|null|-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def parse_json(text: str, size_bytes: int) -> list[Document]:
    """Every value in the text: `jq` prints several, one after another."""
    return _Parser(text, Builder(size_bytes)).documents()


class _Parser:
    """Its recursion is bounded by the builder, which refuses to open one level too many."""

    def __init__(self, text: str, builder: Builder) -> None:
        self._builder = builder
        self._matches: Iterator[re.Match[str]] = _TOKEN.finditer(text)
        self._line = 1
        self._token = ""
        self._advance()

    def documents(self) -> list[Document]:
        while self._token:
            self._value()
        return self._builder.documents

    def _advance(self) -> None:
        gap, self._token = next(self._matches).groups()
        if gap and self._token:
            self._line += gap.count("\n")

    def _value(self) -> None:
        token = self._token
        if token == "{":
            self._collection(Fields(self._line), "}")
        elif token == "[":
            self._collection(Items(self._line), "]")
        elif token.startswith('"'):
            self._builder.scalar(self._line, self._string(), plain=False)
        elif _LITERAL.fullmatch(token):
            self._builder.scalar(self._line, token, plain=True)
        else:
            raise self._expected("a value, with any text in double quotes")
        self._advance()

    def _collection(self, node: Items | Fields, end: str) -> None:
        self._builder.open(node)
        self._advance()
        while self._token != end:
            if isinstance(node, Fields):
                self._key()
            self._value()
            if self._token == ",":
                self._advance()
            elif self._token != end:
                raise self._expected(f'"," or "{end}"')
        self._builder.close()

    def _key(self) -> None:
        if not self._token.startswith('"'):
            raise self._expected("a key in double quotes")
        self._builder.scalar(self._line, self._string(), plain=False)
        self._advance()
        if self._token != ":":
            raise self._expected('":"')
        self._advance()

    def _string(self) -> str:
        if len(self._token) == 1:
            raise BadSyntax(self._line, "invalid JSON: text is not closed on its line; add a quote")
        if "\\" not in self._token:
            return self._token[1:-1]
        try:
            return str(json.loads(self._token, strict=False))
        except ValueError:
            message = r"invalid JSON: unknown escape; write a backslash as \\"
            raise BadSyntax(self._line, message) from None

    def _expected(self, what: str) -> BadSyntax:
        found = quoted(self._token) if self._token else "end of the file"
        return BadSyntax(self._line, f"invalid JSON: unexpected {found}; write {what}")
