"""Draws the table of `benchmarks.md`: how much of what its target allows each figure takes."""

import re
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

_WIDTH = 900
_ROW = 17
_TOP = 54
_BARS_AT = 470
_TARGET = 170  # the length of a bar that is exactly on target
_LONGEST = 1.9
_STYLE = """\
text { font: 12px system-ui, sans-serif; fill: #1f2328 }
.ground { fill: #fff } .met { fill: #2f7ec1 } .missed { fill: #d1561c }
.part { font-weight: 600 } .note { fill: #59636e } line { stroke: #59636e }
@media (prefers-color-scheme: dark) {
  .ground { fill: #0d1117 } text { fill: #e6edf3 } .note { fill: #9198a1 } line { stroke: #9198a1 }
}"""


class _Bar(NamedTuple):
    part: str
    name: str
    share: float
    said: str
    missed: bool


def _number(cell: str) -> float:
    found = re.search(r"-?[\d,]*\.?\d+", cell)
    assert found, cell
    return float(found[0].replace(",", ""))


def _bars(page: str) -> Iterator[_Bar]:
    part = ""
    for line in page.splitlines():
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if len(cells) != 7:
            continue
        part = cells[0] or part
        name, value, peer, ratio, target, result = cells[1:]
        if result in ("met", "MISSED"):
            relative = target.endswith("x")
            got, limit = _number(ratio if relative else value), _number(target)
            share = limit / got if target.startswith("≥") else got / limit
            if relative and (word := peer.partition(" ")[0]) in ("nginx", "Traefik"):
                name += f", to {word}"
            said = f"{ratio if relative else value} ({target})"
            yield _Bar(part, name, share, said, result == "MISSED")


def _text(x: float, y: int, words: str, kind: str = "", anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y}" class="{kind}" text-anchor="{anchor}">{escape(words)}</text>'


def _row(y: int, bar: _Bar) -> Iterator[str]:
    length = max(1, min(bar.share, _LONGEST) * _TARGET)
    kind = "missed" if bar.missed else "met"
    yield _text(_BARS_AT - 8, y, bar.name, anchor="end")
    yield f'<rect x="{_BARS_AT}" y="{y - 10}" width="{length:.0f}" height="11" class="{kind}"/>'
    yield _text(_BARS_AT + max(length, _TARGET) + 6, y, bar.said, "" if bar.missed else "note")


def chart(page: str) -> str:
    shapes, y, part = [], _TOP, ""
    for bar in _bars(page):
        if bar.part != part:
            y, part = y + 6, bar.part
            shapes.append(_text(12, y, part, "part"))
        shapes += _row(y, bar)
        y += _ROW
    title, limit = "Each figure as a share of what its target allows", _BARS_AT + _TARGET
    lines = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {y}" role="img">',
        f"<title>{title}</title>\n<style>\n{_STYLE}\n</style>",
        f'<rect width="{_WIDTH}" height="{y}" class="ground"/>',
        _text(12, 22, f"{title}. Shorter is better.", "part"),
        _text(12, _TOP - 14, f"Bars are cut off at {_LONGEST} times the target.", "note"),
        _text(limit, _TOP - 14, "target", "note", "middle"),
        *shapes,
        f'<line x1="{limit}" x2="{limit}" y1="{_TOP - 10}" y2="{y - 10}"/>',
        "</svg>\n",
    )
    return "\n".join(lines)
