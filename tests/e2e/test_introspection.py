"""The predictd.v1 service: who may call it, its limits, and all its calls but gradients."""

import io
import json
import xml.etree.ElementTree as ET

import grpc
import mxnet as mx
import numpy as np
import pytest
from google.protobuf.json_format import MessageToDict
from PIL import Image

from harness import Daemon, small_models
from harness.calls import blocked
from harness.ctl import ctl, parse_json
from harness.introspection import SERVICE, Introspection, refused, tensor, tensors
from harness.oracle import assert_agree
from harness.small_models import CLASSES, FEATURES, rows

METHODS = ["Describe", "Plot", "ComputeGradients", "CallOperator", "ListOperators"]
X = np.arange(6, dtype=np.float32).reshape(2, 3)
MIB = 1 << 20


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("introspection")
    small_models.classifier(root / "classifier")
    small_models.deep(root / "deep", 64)
    return root


@pytest.fixture(scope="module")
def daemon(repository):
    limits = ["--max-request-bytes", "4MiB", "--max-receiving-bytes", "6MiB"]
    limits += ["--max-scratch-bytes", "1GiB", "--max-loop-iterations", "2000000000"]
    with Daemon(repository, "--allow-introspection", "--threads", "1", *limits) as running:
        yield running


@pytest.fixture(scope="module")
def rpc(daemon):
    return Introspection(daemon)


def start_endless_call(rpc, **options):
    """A loop that only a cancellation or a deadline ends."""
    _, states = mx.sym.contrib.while_loop(
        lambda x: x >= 0, lambda x: ([], [x + 1]), [mx.sym.var("x")], max_iterations=2_000_000_000
    )
    node = json.loads(states[0].tojson())["nodes"][-1]
    bodies = {f"subgraph{i}": json.dumps(graph) for i, graph in enumerate(node["subgraphs"])}
    fields = {"attributes": node["attrs"] | bodies, "inputs": [tensor(np.zeros(1, np.float32))]}
    return rpc.start("CallOperator", op="_while_loop", **fields, **options)


def test_without_the_flag_every_call_names_it(repository):
    with Daemon(repository / "classifier") as closed:
        rpc = Introspection(closed)
        assert SERVICE in rpc.database.get_services()
        assert list(rpc.methods) == METHODS
        for method in METHODS:
            with refused("UNIMPLEMENTED", method, "--allow-introspection"):
                rpc.call(method)


def test_every_call_needs_a_token_that_may_infer(repository, tmp_path):
    user, admin = "u" * 32, "a" * 32
    (tmp_path / "tokens").write_text(f"{user} infer\n{admin} admin\n")
    flags = ["--allow-introspection", "--token-file", tmp_path / "tokens"]
    with Daemon(repository / "classifier", *flags) as guarded:
        rpc = Introspection(guarded)
        for method in METHODS:
            with refused("UNAUTHENTICATED"):
                rpc.call(method)
            with refused("PERMISSION_DENIED"):
                rpc.call(method, token=admin)
        assert rpc.call("Describe", token=user, model_name="classifier").layers


@pytest.mark.parametrize("method", METHODS[:3])
def test_an_unknown_model_or_version(rpc, method):
    with refused("NOT_FOUND", "'absent'"):
        rpc.call(method, model_name="absent")
    with refused("NOT_FOUND", "'7'"):
        rpc.call(method, model_name="classifier", model_version="7")


def test_describe(rpc):
    reply = rpc.call("Describe", model_name="classifier", shapes=[{"shape": [3, FEATURES]}])
    layers = {layer.name: layer for layer in reply.layers}
    assert layers["hidden"].op == "FullyConnected"
    assert layers["hidden"].outputs[0].shape == [3, 16]
    assert layers["hidden"].parameters == (FEATURES + 1) * 16
    assert reply.parameters == (FEATURES + 1) * 16 + (16 + 1) * CLASSES
    assert [(x.name, x.datatype, x.shape) for x in reply.inputs] == [("data", "FP32", [3, 8])]
    assert not reply.HasField("profile")
    with refused("INVALID_ARGUMENT", "'other'"):
        rpc.call("Describe", model_name="classifier", shapes=[{"name": "other", "shape": [1]}])


def test_profile(rpc):
    reply = rpc.call("Describe", model_name="classifier", profile=True)
    assert reply.profile.runs > 0
    assert any(layer.seconds > 0 for layer in reply.layers)
    with refused("RESOURCE_EXHAUSTED"):
        rpc.call("Describe", model_name="classifier", profile=True, shapes=[{"shape": [10**9, 8]}])


def test_plot(rpc):
    def plot(**fields):
        return rpc.call("Plot", model_name="classifier", **fields).contents

    assert b"hidden_weight" not in plot()
    assert b"hidden_weight" in plot(show_weights=True)
    assert "hidden" in "".join(ET.fromstring(plot(format="FORMAT_SVG")).itertext())
    assert Image.open(io.BytesIO(plot(format="FORMAT_PNG"))).format == "PNG"
    with refused("INVALID_ARGUMENT", "FORMAT_DOT", "9"):
        plot(format=9)


def test_it_lists_the_operators_that_predictctl_does(rpc):
    options = {"preserving_proto_field_name": True, "always_print_fields_with_no_presence": True}
    listed = MessageToDict(rpc.call("ListOperators"), **options)["operators"]
    assert listed == parse_json(ctl("ops", "--json"))
    assert {op.format for op in rpc.call("ListOperators", format="onnx").operators} == {"onnx"}
    with refused("INVALID_ARGUMENT", "mxnet", "'caffe'"):
        rpc.call("ListOperators", format="caffe")


def test_inputs_go_by_name_or_in_order(rpc):
    bias = np.float32([1, 2])
    expected = {"output": X @ X.T + bias}
    attributes = {"num_hidden": 2}
    found = rpc.op("FullyConnected", attributes=attributes, bias=bias, weight=X, data=X)
    assert_agree(found, expected)
    assert_agree(rpc.op("FullyConnected", X, X, attributes=attributes, bias=bias), expected)
    parts = [tensor(X, "data"), tensor(-X, "data"), tensor(X[:1])]
    [joined] = rpc.call("CallOperator", op="concat", attributes={"dim": "0"}, inputs=parts).outputs
    assert joined.contents == np.concatenate([X, -X, X[:1]]).tobytes()


@pytest.mark.parametrize(
    ("op", "attributes", "inputs", "words"),
    [
        ("take", {}, tensors({"a": X}), ["take", "'indices' is missing"]),
        ("take", {}, tensors({"a": X, "index": X}), ["'index'", "a, indices"]),
        ("relu", {}, [tensor(X), tensor(X)], ["relu", "too many inputs"]),
        ("relu", {}, [tensor(X, "data")] * 2, ["'data' is given twice"]),
        ("reshape", {"shape": "(4, -1)"}, [tensor(X)], ["reshape", "float32[2,3]"]),
        ("clip", {"a_min": "0"}, [tensor(X)], ["'a_max' is required"]),
        ("sum", {"axis": "first"}, [tensor(X)], ["'axis'", "'first'"]),
        ("gather_nd", {}, [tensor(X), tensor(np.float32([[5]]))], ["gather_nd", "5"]),
        ("_zeros", {"shape": "(0, 3)"}, [], ["_zeros", "leaves sizes"]),
        ("relu", {}, [tensor(X) | {"shape": [-2, -3]}], ["input 0"]),
        ("_copy", {}, [tensor(np.uint8([2])) | {"datatype": "BOOL"}], ["0 and 1"]),
        ("_cond", {"subgraph0": "{"}, [tensor(X)], ["'subgraph0'"]),
    ],
)
def test_a_wrong_call_names_its_fault(rpc, op, attributes, inputs, words):
    with refused("INVALID_ARGUMENT", *words):
        rpc.call("CallOperator", op=op, attributes=attributes, inputs=inputs)


def test_an_unknown_operator_or_attribute(rpc):
    with refused("UNIMPLEMENTED", "'_random_uniform'", "random"):
        rpc.op("_random_uniform")
    with refused("UNIMPLEMENTED", "'axes'"):
        rpc.op("sum", X, attributes={"axes": 1})


def test_sizes_are_bounded(rpc):
    assert rpc.op("sum", np.ones(MIB // 2, np.float32))["output"] == MIB // 2
    with refused("RESOURCE_EXHAUSTED", "--max-request-bytes"):
        rpc.op("sum", np.ones(MIB, np.float32))
    with refused("RESOURCE_EXHAUSTED", "1 MiB"):
        rpc.call("Describe", model_name="x" * 2 * MIB)
    for op, inputs in [("_ones", []), ("broadcast_to", [X[:1, :1]])]:
        with refused("RESOURCE_EXHAUSTED", "--max-scratch-bytes"):
            rpc.op(op, *inputs, attributes={"shape": (30_000, 30_000)})


def test_a_deadline_or_a_cancellation_ends_a_run(rpc):
    with refused("DEADLINE_EXCEEDED"):
        start_endless_call(rpc, timeout=0.5).result()
    endless = start_endless_call(rpc)
    assert rpc.call("Describe", model_name="classifier").layers  # It waits for no tensors.
    assert endless.cancel()
    assert_agree(rpc.op("negative", X), {"output": -X})


@pytest.mark.parametrize(
    ("count", "elements", "words"),
    [(80, 1, "64 introspection calls"), (5, MIB // 2, "--max-receiving-bytes")],
)
def test_the_calls_that_wait_are_bounded(daemon, rpc, count, elements, words):
    endless = start_endless_call(rpc)
    assert rpc.call("Describe", model_name="classifier").layers
    inputs = [tensor(np.ones(elements, np.float32))]
    calls = [rpc.start("CallOperator", op="sum", inputs=inputs) for _ in range(count)]
    daemon.wait_for(lambda: any(c.done() and c.exception() for c in calls), "a refusal")
    endless.cancel()
    failures = [call.exception() for call in calls if call.exception()]
    assert 0 < len(failures) < count
    assert {failure.code() for failure in failures} == {grpc.StatusCode.UNAVAILABLE}
    assert any(words in failure.details() for failure in failures)


def test_it_takes_turns_with_inference(repository):
    with Daemon(repository, "--allow-introspection", "--threads", "1") as daemon:
        rpc = Introspection(daemon)
        with blocked(daemon, "deep"):
            assert_agree(rpc.op("negative", X), {"output": -X})

        fields = {"model_name": "deep", "inputs": tensors(rows(64)), "targets": [{"name": "data"}]}
        calls = [rpc.start("ComputeGradients", **fields) for _ in range(60)]
        daemon.wait_for(lambda: any(call.done() for call in calls), "the first gradient")
        assert daemon.infer("classifier", rows(1))
        assert not all(call.done() for call in calls)
        assert all(call.cancel() or call.result().gradients for call in calls)


def test_stopping_ends_a_call_that_never_would(repository):
    flags = ["--max-loop-iterations", "2000000000", "--exit-timeout-secs", "0.2"]
    with Daemon(repository / "classifier", "--allow-introspection", *flags) as stopping:
        rpc = Introspection(stopping)
        calls = [start_endless_call(rpc), start_endless_call(rpc)]
        assert rpc.call("Describe", model_name="classifier").layers
    assert [call.code().name for call in calls] == ["UNAVAILABLE"] * 2
