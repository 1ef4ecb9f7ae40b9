"""Reads what `predictctl describe` and `plot` write."""

import subprocess
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from harness.ctl import ctl, parse_json
from harness.daemon import PATIENCE_SECONDS

_SVG = "{http://www.w3.org/2000/svg}"


def describe(*arguments: str | Path) -> dict[str, Any]:
    description: dict[str, Any] = parse_json(ctl("describe", "--json", *arguments))
    return description


def layers_by_name(description: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {layer["name"]: layer for layer in description["layers"]}


def shape_flags(shapes: dict[str, Any]) -> list[str]:
    return [f"--shape={name}={','.join(map(str, shape))}" for name, shape in shapes.items()]


def _graphviz(command: list[str], dot: str) -> str:
    """Fails if Graphviz so much as warns."""
    result = subprocess.run(
        command, input=dot, capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def draw(dot: str) -> str:
    return _graphviz(["dot", "-Tsvg"], dot)


def check_syntax(dot: str) -> None:
    """Has Graphviz parse it, and spares the time of a layout."""
    _graphviz(["nop"], dot)


class Picture:
    """An SVG plot: the lines of text on each node and edge, and each node's colour."""

    def __init__(self, svg: str) -> None:
        root = ElementTree.fromstring(svg)
        self.tags = {element.tag.removeprefix(_SVG) for element in root.iter()}
        nodes, edges = (root.findall(f".//{_SVG}g[@class='{kind}']") for kind in ("node", "edge"))
        self.nodes, self.edges = (
            [[text.text or "" for text in group.iter(f"{_SVG}text")] for group in groups]
            for groups in (nodes, edges)
        )
        self.colours = {
            lines[0]: node[1].get("fill")
            for lines, node in zip(self.nodes, nodes, strict=True)
            if lines
        }


def plot(*arguments: str | Path) -> Picture:
    return Picture(ctl("plot", "--format=svg", *arguments).stdout)
