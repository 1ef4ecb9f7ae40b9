"""Draws predictd's speed relative to each peer, in colours for light and dark pages alike."""

import math
from collections.abc import Iterator
from html import escape

from .modes import PEERS
from .speed import Row

COLOURS = {"onnxruntime": "#3987e5", "openvino": "#d9771e", "mxnet": "#1fa287"}
INK = "#767f8a"
WIDTH, LEFT, RIGHT, TOP, BOTTOM = 640, 190, 24, 58, 28
ROW_HEIGHT = 24


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y + 4:.1f}" text-anchor="{anchor}">{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, opacity: float) -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{INK}" opacity="{opacity}"/>'


def mark(peer: str, x: float, y: float) -> str:
    """Each peer has a shape too, for readers who cannot tell the colours apart."""
    outline = {
        "onnxruntime": "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0",
        "openvino": "m0-6l6 6-6 6-6-6z",
        "mxnet": "m-4-4h8v8h-8z",
    }[peer]
    return f'<path d="M{x:.1f} {y:.1f}{outline}" fill="{COLOURS[peer]}" opacity="0.9"/>'


def elements(rows: list[Row]) -> Iterator[str]:
    # The axis is logarithmic, so that twice as fast and half as fast are equally far from level.
    powers = [math.log2(row.speed(peer)) for row in rows for peer in row.peer_seconds]
    low, high = min([0, *powers]) - 0.25, max([1, *powers]) + 0.15

    def place(speed: float) -> float:
        return LEFT + (math.log2(speed) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    yield text(LEFT, 14, "predictd's speed relative to each peer: right of 1x is faster")
    peers = [peer for peer in PEERS if any(peer in row.peer_seconds for row in rows)]
    for index, peer in enumerate(peers):
        yield mark(peer, LEFT + 6 + 130 * index, 37)
        yield text(LEFT + 18 + 130 * index, 37, PEERS[peer])
    bottom = TOP + ROW_HEIGHT * len(rows)
    for tick in (0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 32):
        if low <= math.log2(tick) <= high:
            yield line(place(tick), TOP, place(tick), bottom, 1 if tick == 1 else 0.2)
            yield text(place(tick), bottom + 12, f"{tick:g}x", "middle")
    for index, row in enumerate(rows):
        y = TOP + ROW_HEIGHT * (index + 0.5)
        yield text(LEFT - 10, y, f"{row.subject.title.strip('`')}, batch {row.batch}", "end")
        yield line(LEFT, y, WIDTH - RIGHT, y, 0.12)
        for peer in row.peer_seconds:
            nudge = 3.5 * (list(PEERS).index(peer) - 1)  # So that a tie hides no mark.
            yield mark(peer, place(row.speed(peer)), y + nudge)


def draw(rows: list[Row]) -> str:
    height = TOP + ROW_HEIGHT * len(rows) + BOTTOM
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="{INK}">'
    )
    return "\n".join([opening, *elements(rows), "</svg>\n"])
