"""The operator reference against its page, MXNet's registry and what can be called."""

import ast
import ctypes
import json
import re

import mxnet as mx
import numpy as np
import pytest
from mxnet.base import _LIB, check_call

from conformance.cases import OPERATORS, draw_cases
from harness import ROOT
from harness.ctl import ctl, outputs_of, parse_json

S = mx.sym
INDEXING = "Indexing routines"
# MXNet describes each with another operator's attributes.
MISDESCRIBED = {"_linspace", "_npi_linspace", "_npi_concatenate"}


@pytest.fixture(scope="module")
def listed():
    return parse_json(ctl("ops", "--json"))


@pytest.fixture(scope="module")
def of_mxnet(listed):
    """Under every name."""
    rows = [op for op in listed if op["format"] == "mxnet"]
    return {name: op for op in rows for name in [op["name"], *op["aliases"]]}


def test_the_page_is_up_to_date():
    page = (ROOT / "docs/operators.md").read_text()
    assert page == ctl("ops", "--markdown").stdout, "run ./dev operators"


def test_every_operator_has_a_category_and_a_summary(listed):
    assert {op["format"] for op in listed} == {"mxnet", "onnx", "tensorflow"}
    assert [op["name"] for op in listed if not (op["category"] and op["summary"])] == []
    names = [(op["format"], name) for op in listed for name in [op["name"], *op["aliases"]]]
    assert len(names) == len(set(names))


def test_the_graph_and_direct_listings_are_the_same():
    """test_operators.py and the test of control flow below call each."""
    for flags in ([], ["--json"]):
        direct = ctl("op", "--list", *flags).stdout
        assert direct == ctl("ops", "--format", "mxnet", *flags).stdout


@pytest.mark.parametrize("name", ["gather_nd", "scatter_nd"])
def test_the_nd_operators_are_indexing_routines(name):
    for listing in (["ops", "--format", "mxnet"], ["op", "--list"]):
        sections = ctl(*listing).stdout.split("\n\n")
        [section] = [text for text in sections if f"\n  {name} " in text]
        assert section.startswith(INDEXING)
    sections = (ROOT / "docs/operators.md").read_text().split("\n### ")
    [section] = [text for text in sections if f"\n| **`{name}`**" in text]
    assert section.startswith(INDEXING)


def registered_attributes(op):
    """Each one's description, such as "int, optional, default='1'"."""
    if op in MISDESCRIBED:
        return {}
    handle, count = ctypes.c_void_p(), ctypes.c_uint()
    names, types = ctypes.POINTER(ctypes.c_char_p)(), ctypes.POINTER(ctypes.c_char_p)()
    if _LIB.NNGetOpHandle(op.encode(), ctypes.byref(handle)) != 0:
        return {}  # Only its GPU builds or a plug-in have it.
    other = [ctypes.c_void_p() for _ in range(5)]
    places = [*other[:2], count, names, types, *other[2:]]
    check_call(_LIB.MXSymbolGetAtomicSymbolInfo(handle, *map(ctypes.byref, places)))
    described = {names[i].decode(): types[i].decode() for i in range(count.value)}
    return {name: text for name, text in described.items() if re.search("optional|required", text)}


def is_hint(attribute):
    return attribute == "workspace" or attribute.startswith(("cudnn_", "cublas_"))


def value_of(text):
    """An empty tuple stands for zeros, and one number for as many of it as are needed."""
    try:
        numbers = np.float32(ast.literal_eval(text.strip("'"))).ravel().tolist() or [0]
        return numbers[:1] if len(set(numbers)) == 1 else numbers
    except (ValueError, SyntaxError):
        return text.strip("'")


def test_every_attribute_that_mxnet_has_or_a_case_uses_is_listed(of_mxnet):
    missing = {}
    for name, op in of_mxnet.items():
        wanted = set(registered_attributes(name)) if op["category"] != "Control flow" else set()
        if name in OPERATORS and op["attributes"]:  # An operator without settings ignores any.
            wanted.update(*(case.attributes for case in draw_cases(name)))
        wanted -= {attribute["name"] for attribute in op["attributes"]}
        if wanted := {attribute for attribute in wanted if not is_hint(attribute)}:
            missing[op["name"]] = wanted
    assert missing == {}


def test_the_defaults_are_mxnets(of_mxnet):
    different, compared = {}, 0
    for name, op in of_mxnet.items():
        theirs = registered_attributes(name)
        for attribute in op["attributes"]:
            default = theirs.get(attribute["name"], "").partition("default=")[2]
            if not attribute["default_value"] or default in ("", "None", "'None'"):
                continue
            compared += 1
            if value_of(attribute["default_value"]) != value_of(default):
                different[op["name"], attribute["name"]] = attribute["default_value"], default
    assert different == {}
    assert compared > 500


def test_attributes_that_only_some_modes_read_are_listed(of_mxnet):
    def attribute(op, name):
        [found] = [each for each in of_mxnet[op]["attributes"] if each["name"] == name]
        return found["type"], found["required"], found["default_value"]

    assert attribute("LeakyReLU", "lower_bound") == ("float", False, "0.125")
    assert attribute("Pooling", "kernel") == ("ints", False, "")
    assert attribute("Convolution", "kernel") == ("ints", True, "")
    assert attribute("_foreach", "num_out_data") == ("int", True, "")
    assert of_mxnet["Convolution"]["inputs"] == ["data", "weight", "bias?"]
    assert of_mxnet["Concat"]["inputs"] == ["data..."]


def test_control_flow_runs_directly_with_its_subgraphs_as_attributes(of_mxnet, tmp_path):
    x, s = S.var("x"), S.var("s")
    inputs = {"x": np.float32([[1, 2], [3, 4], [5, 6]]), "s": np.float32([1, -1])}
    inputs["p"] = np.float32([0])
    symbols = [
        S.contrib.foreach(lambda row, state: (row * state, state + row), x, s)[0],
        S.contrib.while_loop(lambda v: v.sum() < 99, lambda v: (v, v * 2), [x], 3)[0],
        S.contrib.cond(S.var("p"), lambda: x * 2, lambda: x - 2),
    ]
    nodes = [json.loads(symbol.tojson())["nodes"] for symbol in symbols]
    symbols.append(S.broadcast_mul(x, s))
    inlined = {"op": "_CachedOp", "attrs": {}, "subgraphs": [json.loads(symbols[-1].tojson())]}
    nodes.append([{"name": "x"}, {"name": "s"}, inlined | {"inputs": [[0], [1]]}])
    for name, array in inputs.items():
        np.save(tmp_path / name, array)

    for symbol, (*variables, node) in zip(symbols, nodes, strict=True):
        bodies = {f"subgraph{i}": json.dumps(graph) for i, graph in enumerate(node["subgraphs"])}
        flags = [f"--attr={key}={value}" for key, value in (node["attrs"] | bodies).items()]
        flags += [f"--input={tmp_path}/{variables[i]['name']}.npy" for i, *_ in node["inputs"]]
        found = next(iter(outputs_of(ctl("op", node["op"], *flags, "--json")).values()))
        given = {name: mx.nd.array(inputs[name]) for name in symbol.list_arguments()}
        np.testing.assert_array_equal(found, symbol.eval(**given)[0].asnumpy())
    control_flow = {name for name, op in of_mxnet.items() if op["category"] == "Control flow"}
    assert {graph[-1]["op"] for graph in nodes} == control_flow
