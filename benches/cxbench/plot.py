"""The ratios as bars, in SVG."""

from collections.abc import Sequence

from .rows import TARGETS, Row

_WIDTH, _LEFT, _TOP, _ROW = 760, 130, 56, 26
_PEER = 440
"""The length of a bar that costs as much as the peer."""
_MET, _MISSED, _PALE, _INK = "#2b7bba", "#d9822b", "#e3e6ea", "#222"


def svg(rows: Sequence[Row]) -> str:
    """A bar for each row that has a target, over a pale one for the peer."""
    rows = [row for row in rows if row.name in TARGETS]
    height = _TOP + _ROW * len(rows) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'font-family="sans-serif" font-size="13" fill="{_INK}">',
        _box(0, 0, _WIDTH, height, "white"),
        _text(_LEFT, 22, "Cost as a share of the peer's, on the model. Less is better."),
        _text(_LEFT, 42, "Pale: the peer at its best. Tick: the target. Orange: missed."),
    ]
    for index, row in enumerate(rows):
        top, target = _TOP + _ROW * index, TARGETS[row.name]
        figures = f"{row.ratio:.2f} ({row.ours:.1f} of {row.peer:.1f})"
        parts += [
            _text(_LEFT - 8, top + 14, row.name, anchor="end"),
            _box(_LEFT, top, _PEER, 18, _PALE),
            _box(_LEFT, top, _PEER * min(row.ratio, 1), 18, _MISSED if row.misses else _MET),
            _box(_LEFT + _PEER * target - 1, top - 2, 2, 22, _INK),
            _text(_LEFT + _PEER + 10, top + 14, figures),
        ]
    return "\n".join([*parts, "</svg>\n"])


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y}" width="{width:.0f}" height="{height}" fill="{colour}"/>'


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{text}</text>'
