"""Every graph in the corpus is plotted and described, from its symbol file alone."""

import json
import math
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mxnet as mx
import pytest

from conformance.test_corpus_graphs import REFUSED, RUNNABLE
from harness.checkpoints import CHECKPOINTS
from harness.ctl import ctl
from harness.plots import check_syntax, describe, draw, shape_flags


@pytest.fixture(scope="module")
def graphs(corpus: Path, tmp_path_factory) -> dict[str, dict]:
    """The manifest's entries, each with a copy of its symbol that has no params beside it."""
    entries = {}
    for entry in json.loads((corpus / "manifest.json").read_text()):
        if entry["kind"] in ("symbol", "checkpoint"):
            original = corpus / entry["name"] / entry["symbol"]["file"]
            alone = shutil.copy(original, tmp_path_factory.mktemp("alone"))
            entries[entry["name"]] = entry | {"alone": alone}
    return entries


def test_every_graph_plots_and_graphviz_accepts_it(graphs: dict[str, dict]) -> None:
    def check(entry: dict) -> None:
        check_syntax(ctl("plot", entry["alone"], "--weights").stdout)
        dot = ctl("plot", entry["alone"], *shape_flags(entry.get("inputs") or {})).stdout
        assert draw(dot).count('class="node"') == dot.count("fillcolor")

    assert {*RUNNABLE, *REFUSED, *CHECKPOINTS} <= set(graphs)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(check, graphs.values()))


@pytest.mark.parametrize("name", [*RUNNABLE, *CHECKPOINTS])
def test_shapes_and_counts_are_those_of_infer_shape(name: str, graphs: dict[str, dict]) -> None:
    entry = graphs[name]
    found = describe(entry["alone"], *shape_flags(entry["inputs"]))
    assert found["flops_complete"], found["notes"]

    given = {key: tuple(shape) for key, shape in entry["inputs"].items()}
    graph = json.loads(Path(entry["alone"]).read_text())
    with mx.np_shape("is_np_shape" in graph.get("attrs", {})):
        inside = mx.sym.load(entry["alone"]).get_internals()
        arguments, outputs, states = inside.infer_shape_partial(**given)
    weights = dict(zip(inside.list_arguments(), arguments, strict=True))
    for other in [*given, *entry.get("labels", [])]:
        weights.pop(other, None)
    assert found["parameters"] == sum(map(math.prod, weights.values()))
    assert found["other_weights"] == sum(map(math.prod, states))

    expected: dict[str, list] = {}
    for tensor, shape in zip(inside.list_outputs(), outputs, strict=True):
        expected.setdefault(tensor, []).append(list(shape))
    for layer in found["layers"]:
        for output in layer["outputs"]:
            # Of tensors that share a name, the later ones have a number added.
            shapes = expected.get(output["name"]) or expected[output["name"].rpartition("_")[0]]
            assert output["shape"] in shapes or layer["op"] == "_zeros", layer


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_the_params_change_nothing(name: str, corpus: Path, graphs: dict[str, dict]) -> None:
    flags = shape_flags(graphs[name]["inputs"])
    assert describe(corpus / name, *flags) == describe(graphs[name]["alone"], *flags)


@pytest.mark.parametrize("name", REFUSED)
def test_what_stops_a_load_is_listed(name: str, graphs: dict[str, dict]) -> None:
    assert {row["op"] for row in describe(graphs[name]["alone"])["unsupported"]} == REFUSED[name]
