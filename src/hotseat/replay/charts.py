"""Cold starts against idle minutes, one point for each policy."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from html import escape
from itertools import pairwise

from hotseat.replay.comparing import Result

_ROWS, _COLUMNS = 14, 60
_WIDTH, _HEIGHT = 720, 460
_LEFT, _RIGHT, _TOP, _BOTTOM = 96, 660, 76, 400
_FIXED, _AUTO, _INK, _GRID = "#4263a3", "#c2410c", "#333", "#e4e4e4"
_UPRIGHT = 'transform="rotate(-90)"'


class _Axes:
    """Idle minutes run from 0. Cold starts differ by orders of magnitude, so their scale is log."""

    def __init__(self, results: Sequence[Result]) -> None:
        most = max(5, *(result.total.idle_minutes for result in results))
        power = 10 ** math.floor(math.log10(most / 5))
        step = next(power * n for n in (1, 2, 5, 10) if power * n * 5 >= most)
        self.across = [step * n for n in range(math.ceil(most / step) + 1)]
        counts = [result.total.cold_starts for result in results]
        digits = (1, 2, 5) if max(counts) < 100 * min(counts) else (1,)
        rounds = [digit * 10**exponent for exponent in range(20) for digit in digits]
        low = bisect_right(rounds, min(counts)) - 1
        self.up = rounds[low : max(low + 1, bisect_left(rounds, max(counts))) + 1]

    def right(self, minutes: float) -> float:
        return float(minutes / self.across[-1])

    def high(self, cold_starts: float) -> float:
        return math.log(cold_starts / self.up[0], self.up[-1] / self.up[0])


def as_text(results: Sequence[Result]) -> Iterator[str]:
    axes = _Axes(results)
    points: dict[tuple[int, int], list[Result]] = {}
    for result in results:
        row = round(axes.high(result.total.cold_starts) * _ROWS)
        column = round(axes.right(result.total.idle_minutes) * _COLUMNS)
        points.setdefault((row, column), []).append(result)
    marks = {round(axes.high(tick) * _ROWS): f"{tick:,.0f}" for tick in axes.up}
    margin = max(map(len, marks.values()))
    yield "cold starts (log scale)"
    for row in range(_ROWS, -1, -1):
        here = sorted((column, its) for (at, column), its in points.items() if at == row)
        yield f"{marks.get(row, ''):>{margin}} |{_text_row(here)}".rstrip()
    yield f"{'':{margin}} +{'-' * (_COLUMNS + 1)} idle minutes"
    scale = ""
    for tick in axes.across:
        text = f"{tick:,.0f}"
        scale = scale.ljust(margin + 2 + round(axes.right(tick) * _COLUMNS) - len(text) // 2)
        scale += text
    yield scale


def _text_row(points: Sequence[tuple[int, list[Result]]]) -> str:
    """Names that do not fit before the next point follow that one, in the same order."""
    line, names = "", []
    for index, (column, results) in enumerate(points):
        line = line.ljust(column) + ("*" if any(r.policy.is_auto for r in results) else "o")
        names += [result.policy.spelling for result in results]
        label = " " + ", ".join(names)
        if index + 1 == len(points) or len(line + label) < points[index + 1][0]:
            line, names = line + label, []
    return line


def as_svg(results: Sequence[Result], subtitle: str) -> str:
    axes = _Axes(results)

    def x(minutes: float) -> float:
        return round(_LEFT + axes.right(minutes) * (_RIGHT - _LEFT), 1)

    def y(count: float) -> float:
        return round(_BOTTOM - axes.high(count) * (_BOTTOM - _TOP), 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" role="img" '
        f'viewBox="0 0 {_WIDTH} {_HEIGHT}" font-family="sans-serif" font-size="13" fill="{_INK}">',
        "<title>Cold starts against idle instance-minutes, for each idleTimeout</title>",
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="#fff"/>',
        _text(24, 30, "What each idleTimeout costs: lower left is better", 'font-size="17"'),
        _text(24, 51, subtitle, 'fill="#666"'),
        _text((_LEFT + _RIGHT) / 2, _HEIGHT - 16, "idle instance-minutes", 'text-anchor="middle"'),
        _text(
            -(_TOP + _BOTTOM) / 2, 20, "cold starts (log scale)", 'text-anchor="middle" ' + _UPRIGHT
        ),
    ]
    for tick in axes.across:
        parts.append(_line(x(tick), _TOP, x(tick), _BOTTOM, _GRID if tick else _INK))
        parts.append(_text(x(tick), _BOTTOM + 20, f"{tick:,.0f}", 'text-anchor="middle"'))
    for tick in axes.up:
        parts.append(_line(_LEFT, y(tick), _RIGHT, y(tick), _GRID if tick else _INK))
        parts.append(_text(_LEFT - 8, y(tick) + 4, f"{tick:,.0f}", 'text-anchor="end"'))
    ordered = sorted(results, key=lambda r: (r.policy.is_auto, r.policy.timeout.seconds))
    points = [(r.policy, x(r.total.idle_minutes), y(r.total.cold_starts)) for r in ordered]
    fixed = [(px, py) for policy, px, py in points if not policy.is_auto]
    parts += (_line(*one, *other, _FIXED) for one, other in pairwise(fixed))
    labels: list[tuple[float, float]] = []
    for policy, px, py in points:
        colour = f'fill="{_AUTO if policy.is_auto else _FIXED}"'
        parts.append(f'<circle cx="{px}" cy="{py}" r="{6 if policy.is_auto else 4}" {colour}/>')
        level = py - 7
        while any(abs(px - lx) < 36 and abs(level - ly) < 13 for lx, ly in labels):
            level += 14 if py < (_TOP + _BOTTOM) / 2 else -14
        labels.append((px, level))
        parts.append(_text(px + 8, level, policy.spelling, colour))
    return "\n".join([*parts, "</svg>\n"])


def _line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
    return f'<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}" stroke="{colour}"/>'


def _text(x: float, y: float, text: str, style: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" {style}>{escape(text)}</text>'
