"""`predictctl op` and `predictctl ops`."""

import mxnet as mx
import numpy as np
import pytest

from harness import ROOT, Daemon
from harness.ctl import ctl, outputs_of, parse_json
from harness.oracle import assert_agree

A = np.arange(12, dtype=np.float32).reshape(3, 4)
I = np.int32([[2, 0], [1, 3]])  # noqa: E741
GATHER = ["op", "gather_nd", "--input", "data=a.npy", "--input", "indices=i.npy"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", A)
    np.save("i.npy", I)
    np.save("x=y.npy", -A)


def test_it_prints_and_saves_the_result():
    assert ctl(*GATHER).stdout == "output  float32[2]\n  9.0000  3.0000\n"
    ctl(*GATHER, "--output-dir", "out")
    assert_agree({"y": np.load("out/output.npy")}, {"y": A[I[0], I[1]]})


def test_attributes_dtypes_and_several_outputs():
    flags = ["--attr", "k=1", "--attr", "ret_typ=both", "--attr", "dtype=int64"]
    ctl("op", "topk", *flags, "--input", "i.npy", "--output-dir", "out")
    expected = mx.nd.topk(mx.nd.array(I, dtype="int32"), k=1, ret_typ="both", dtype="int64")
    for index, wanted in enumerate(expected):
        assert_agree({"y": np.load(f"out/output{index}.npy")}, {"y": wanted.asnumpy()})


def test_inputs_without_names_go_in_order():
    result = ctl("op", "broadcast_sub", "--input", "a.npy", "--input", "x=y.npy", "--json")
    assert_agree(outputs_of(result), {"output": 2 * A})
    assert parse_json(result)["op"] == "broadcast_sub"


def test_random_inputs_and_none():
    flags = ["--random", "--shape", "data=2,3", "--shape", "data=2,3", "--json"]
    first, second = outputs_of(ctl("op", "stack", *flags))["output"]
    assert first.shape == (2, 3)
    assert (first != second).all()
    result = ctl("op", "_arange", "--attr", "start=1", "--attr", "stop=4", "--json")
    assert_agree(outputs_of(result), {"output": np.float32([1, 2, 3])})


def test_it_can_run_on_a_server():
    with Daemon(ROOT / "examples/models", "--allow-introspection") as daemon:
        assert ctl(*GATHER, "--server", daemon.grpc_address).stdout == ctl(*GATHER).stdout
    assert "cannot reach" in ctl("--server", daemon.grpc_address, *GATHER, exit_code=1).stderr


@pytest.mark.parametrize(
    ("arguments", "exit_code", "words"),
    [
        (["op"], 2, "NAME or --list"),
        (["op", "sum", "--attr", "axis"], 2, "KEY=VALUE"),
        (["op", "sum", "--attr", "axis=0", "--attr", "axis=1"], 2, "twice"),
        (["op", "gather_nd", "--input", "a.npy"], 1, "'indices' is missing"),
        (["op", "sum", "--input", "data=absent.npy"], 1, "absent.npy"),
        (["op", "Conv", "--input", "a.npy"], 1, "'Conv'"),
        (["ops", "--format", "caffe"], 2, "'caffe'"),
        (["ops", "--category", "Co"], 2, "'Control flow', 'Comparison'"),
        (["ops", "Nothing"], 1, "'Nothing'"),
        (["ops", "gather_nd", "--format", "onnx"], 1, "ONNX"),
    ],
)
def test_mistakes(arguments, exit_code, words):
    assert words in ctl(*arguments, exit_code=exit_code).stderr


def test_one_operator_under_any_of_its_names():
    text = ctl("ops", "split", "--format", "mxnet").stdout
    assert text.startswith("SliceChannel (MXNet, Joining and splitting)\n")
    assert "  attribute  num_outputs: int, required\n" in text
    assert "  attribute  axis: int, by default 1\n" in text
    formats = [op["format"] for op in parse_json(ctl("ops", "Softmax", "--json"))]
    assert formats == ["mxnet", "onnx", "tensorflow"]


def test_one_category():
    listed = parse_json(ctl("ops", "--category", "indexing", "--json"))
    assert {op["category"] for op in listed} == {"Indexing routines"}
    assert {"gather_nd", "GatherND", "GatherNd"} <= {op["name"] for op in listed}
