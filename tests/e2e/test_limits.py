"""Small requests and files that ask for much, in each format, under a cap on memory."""

import contextlib
import io
import json

import grpc
import mxnet as mx
import numpy as np
import pytest
from PIL import Image
from tritonclient.grpc import service_pb2, service_pb2_grpc

from harness import Daemon, small_models, tfjs
from harness.clients import PROTOCOLS, Client, own_channel, post
from harness.daemon import PATIENCE_SECONDS
from harness.usage import cap_memory
from harness.wire import graphdef_node, onnx_node, save_graphdef, save_onnx

FORMATS = ("mxnet", "onnx", "graphdef", "tfjs")
GROWTH = 2**30
SCRATCH = 2**27
CHAIN = 100_000
PICTURES = 'parameters { key: "image_size" value { string_value: "224" } }'

# What ONNX and TensorFlow both call MXNet's operators.
NAMES = {"negative": "Neg", "sin": "Sin", "softmax": "Softmax"}


def save_symbol(folder, symbol):
    small_models.save(folder, symbol, {"unused": np.zeros(1)})


def save_everywhere(root, name, steps):
    """Each step is its output, its operator as MXNet names it, and its input. The last gives y."""
    renamed = [(y, NAMES[op], x) for y, op, x in steps]
    save_onnx(root / f"onnx-{name}", [onnx_node(*one) for one in renamed])
    save_graphdef(root / f"graphdef-{name}", [graphdef_node(*one) for one in renamed])
    nodes = [tfjs.node(*one, T=tfjs.FLOAT) for one in renamed]
    tfjs.save(root / f"tfjs-{name}", [tfjs.node("x", "Placeholder", dtype=tfjs.FLOAT), *nodes])

    # MXNet would not write a cycle, and its own graph walks are slow on a long chain.
    places = {y: place for place, (y, _, _) in enumerate(steps, 1)} | {"x": 0}
    nodes = [{"op": "null", "name": "x", "inputs": []}]
    nodes += [{"op": op, "name": y, "inputs": [[places[x], 0, 0]]} for y, op, x in steps]
    save_symbol(root / f"mxnet-{name}", mx.sym.var("x") + 1)
    symbol = {"nodes": nodes, "arg_nodes": [0], "heads": [[len(steps), 0, 0]]}
    (root / f"mxnet-{name}" / "model-symbol.json").write_text(json.dumps(symbol))


def save_pairs(root):
    """Multiplies each row by each, and gives only the largest product."""
    x = mx.sym.var("x")
    save_symbol(root / "mxnet-pairs", mx.sym.max(mx.sym.dot(x, x, transpose_b=True, name="pairs")))
    nodes = [onnx_node("t", "Transpose", "x"), onnx_node("pairs", "MatMul", "x", "t")]
    save_onnx(root / "onnx-pairs", [*nodes, onnx_node("y", "ReduceMax", "pairs")])
    pairs = tfjs.node("pairs", "MatMul", "x", "x", T=tfjs.FLOAT, transpose_b={"b": True})
    axes = tfjs.const("axes", [0, 1], "int32")
    largest = tfjs.node("y", "Max", "pairs", "axes", T=tfjs.FLOAT)
    tfjs.save(root / "tfjs-pairs", [tfjs.placeholder("x", -1, -1), pairs, axes, largest])


def save_masks(root):
    """Its four constants are each as large as the square of its input's length."""
    x = mx.sym.var("x")
    places = mx.sym.contrib.arange_like(x, axis=1)
    grid = mx.sym.broadcast_sub(mx.sym.expand_dims(places, 1), mx.sym.expand_dims(places, 0))
    masked = [mx.sym.dot(x, grid > offset) for offset in range(4)]
    save_symbol(root / "masks", mx.sym.add_n(*masked))


def save_sized_by_a_square(root):
    """Needs a square of its input's length in order to know a shape."""
    nodes = [
        onnx_node("length", "Shape", "x"),
        onnx_node("square", "Concat", "length", "length", axis=0),
        onnx_node("zeros", "ConstantOfShape", "square"),
        onnx_node("nothing", "ReduceMax", "zeros", keepdims=0),
        onnx_node("zero", "CastLike", "nothing", "length"),
        onnx_node("shape", "Add", "length", "zero"),
        onnx_node("y", "Reshape", "x", "shape"),
    ]
    save_onnx(root / "sized", nodes)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    x = mx.sym.var("x")
    save_everywhere(root, "negate", [("y", "negative", "x")])
    save_everywhere(root, "softmax", [("y", "softmax", "x")])
    save_everywhere(root, "cycle", [("a", "sin", "y"), ("y", "sin", "a")])
    save_pairs(root)
    save_masks(root)
    save_sized_by_a_square(root)
    save_symbol(root / "normalise", mx.sym.L2Normalization(x))
    save_symbol(root / "flags", mx.sym.tile(mx.sym.cast(x, "uint8"), (1, 2**25 + 1), name="many"))
    save_symbol(root / "pictures", mx.sym.mean(x, axis=(2, 3)))
    (root / "pictures" / "config.pbtxt").write_text(PICTURES)
    with Daemon(root, "--threads", "1", "--max-scratch-bytes", str(SCRATCH)) as running:
        cap_memory(running, GROWTH)
        yield running


@pytest.fixture(params=PROTOCOLS)
def client(daemon, request):
    with contextlib.closing(Client(daemon, request.param)) as opened:
        yield opened


def answer(client, model, x):
    guard = {"client_timeout": PATIENCE_SECONDS} if client.is_grpc else {}
    (y,) = client.infer(model, {"x": np.asarray(x, np.float32)}, **guard).values()
    return y


def nothing(*shape):
    return np.zeros(shape, np.float32)


@pytest.mark.parametrize("kind", FORMATS)
def test_empty_tensors_nan_and_infinity_are_ordinary(client, kind):
    odd = np.array([[np.nan, np.inf, -np.inf, 1]], np.float32)
    np.testing.assert_array_equal(answer(client, f"{kind}-negate", odd), -odd)
    shares = answer(client, f"{kind}-softmax", [[np.nan, 0], [-np.inf, 0], [3, 3]])
    np.testing.assert_allclose(shares, [[np.nan, np.nan], [0, 1], [0.5, 0.5]], atol=1e-6)
    for shape in [(0, 3), (3, 0), (0, 2**43), (2**43, 0)]:
        assert answer(client, f"{kind}-negate", nothing(*shape)).shape == shape
    assert answer(client, f"{kind}-softmax", nothing(0, 3)).shape == (0, 3)


def test_an_empty_tensor_may_be_json(daemon):
    tensor = {"name": "x", "datatype": "FP32", "shape": [0, 3], "data": []}
    status, reply = post(daemon, "/v2/models/onnx-negate/infer", {"inputs": [tensor]})
    assert (status, reply["outputs"]) == (200, [{**tensor, "name": "y"}])


@pytest.mark.parametrize(
    ("shape", "message"),
    [([2**20, 2**20], "expected"), ([2**32, 2**32, 1], "too large"), ([0, 2**62], "too large")],
)
def test_a_huge_shape_with_a_tiny_body_takes_no_memory(daemon, shape, message):
    tensor = {"name": "x", "datatype": "FP32", "shape": shape}
    header = json.dumps({"inputs": [{**tensor, "parameters": {"binary_data_size": 4}}]}).encode()
    for body, headers in [
        ({"inputs": [{**tensor, "data": [0]}]}, {}),
        (header + bytes(4), {"Inference-Header-Content-Length": str(len(header))}),
    ]:
        status, reply = post(daemon, "/v2/models/onnx-negate/infer", body, headers)
        assert (status, message in reply["error"]) == (400, True), reply
    with own_channel(daemon) as channel:
        infer = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer
        for fields in [
            {"inputs": [tensor], "raw_input_contents": [bytes(4)]},
            {"inputs": [{**tensor, "contents": {"fp32_contents": [0]}}]},
        ]:
            request = service_pb2.ModelInferRequest(model_name="onnx-negate", **fields)
            call = infer.future(request, timeout=PATIENCE_SECONDS)
            assert call.code() == grpc.StatusCode.INVALID_ARGUMENT
            assert message in call.details()


@pytest.mark.parametrize("kind", ["mxnet", "onnx", "tfjs"])
def test_a_small_input_may_not_demand_a_huge_intermediate(client, kind):
    with client.refused("RESOURCE_EXHAUSTED", "'pairs'", "--max-scratch-bytes"):
        answer(client, f"{kind}-pairs", nothing(100_000, 1))
    with client.refused("INVALID_ARGUMENT", "'pairs'", "too large"):
        answer(client, f"{kind}-pairs", nothing(2**32, 0))
    assert answer(client, f"{kind}-pairs", [[2], [3]]).item() == 9


def test_rows_of_nothing_are_not_run_in_endless_parts(client):
    with client.refused("RESOURCE_EXHAUSTED", "--max-scratch-bytes"):
        answer(client, "normalise", nothing(2**43, 0))
    assert answer(client, "tfjs-softmax", nothing(2**43, 0)).shape == (2**43, 0)


def test_constants_that_follow_from_a_shape_are_bounded_together(client):
    assert SCRATCH > 4 * 5000**2  # Each fits alone.
    with client.refused("RESOURCE_EXHAUSTED", "constants", "--max-scratch-bytes"):
        answer(client, "masks", nothing(1, 5000))
    assert answer(client, "masks", [[1, 1, 1]]).tolist() == [[3, 1, 0]]


def test_arithmetic_on_shapes_names_its_own_limit(client):
    with client.refused("INVALID_ARGUMENT", "'zeros'", "arithmetic on shapes is 256 MiB"):
        answer(client, "sized", nothing(10_000))
    assert answer(client, "sized", [1, 2]).tolist() == [1, 2]


def test_tiny_pictures_may_not_become_a_huge_batch(client):
    file = io.BytesIO()
    Image.new("RGB", (1, 1), (10, 20, 30)).save(file, "PNG")

    def means(count):
        (y,) = client.infer("pictures", {"x": np.array([file.getvalue()] * count, object)}).values()
        return y

    with client.refused("RESOURCE_EXHAUSTED", "[1200,3,224,224]", "--max-request-bytes"):
        means(1200)
    np.testing.assert_allclose(means(2), [[10, 20, 30]] * 2, rtol=1e-4)


def test_a_huge_reply_must_be_binary(daemon):
    request = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 1], "data": [7]}]}
    status, reply = post(daemon, "/v2/models/flags/infer", request)
    assert status == 413
    assert "'many_output'" in reply["error"]
    assert "binary_data" in reply["error"]
    request["parameters"] = {"binary_data_output": True}
    status, reply = post(daemon, "/v2/models/flags/infer", request)
    assert (status, reply.endswith(b"\7" * (2**25 + 1))) == (200, True)


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
@pytest.mark.parametrize(
    ("path", "frame"),
    [
        ("/v2/models/onnx-negate/infer", "%s"),
        ("/v2/models/onnx-negate/infer", '{"unknown": %s}'),
        ("/v2/models/onnx-negate/infer", '{"parameters": {"note": %s}}'),
        ("/v2/models/onnx-negate/infer", '{"inputs": [{"name": "x", "shape": %s}]}'),
        ("/v2/repository/index", '{"ready": %s}'),
        ("/v2/repository/models/onnx-negate/load", '{"parameters": {"config": %s}}'),
        ("/v2/repository/models/onnx-negate/load", "{'\"': %s}"),
    ],
)
def test_deep_json_in_a_request_is_refused(daemon, path, frame, opening, closing):
    status, reply = post(daemon, path, frame % f"{opening * 100_000}0{closing * 100_000}")
    assert (status, list(reply)) == (400, ["error"])


def test_deep_json_in_files_and_configs_is_refused(tmp_path):
    deep = "[" * 100_000 + "]" * 100_000
    save_everywhere(tmp_path, "deep", [("y", "sin", "x")])
    for path in (tmp_path / "mxnet-deep/model-symbol.json", tmp_path / "tfjs-deep/model.json"):
        path.write_text(f'{path.read_text()[:-1]}, "note": {deep}}}')
    save_symbol(tmp_path / "signed", -mx.sym.var("x"))
    (tmp_path / "signed" / "signature.json").write_text(f'{{"inputs": {deep}}}')
    with (
        Daemon(tmp_path, "--model-control-mode", "explicit") as daemon,
        contextlib.closing(Client(daemon, "grpc")) as client,
    ):
        cap_memory(daemon, GROWTH)
        for model, config, message in [
            ("mxnet-deep", None, "nests more than 256"),
            ("tfjs-deep", None, "too deep"),
            ("onnx-deep", f'{{"input": {deep}}}', "nests more than 32"),
        ]:
            with client.refused("INVALID_ARGUMENT", message):
                client.api.load_model(model, config=config, client_timeout=PATIENCE_SECONDS)
        client.api.load_model("signed")
        assert "signature.json" in daemon.log


@pytest.mark.parametrize(
    ("kind", "message"),
    [("mxnet", "come before it"), ("onnx", "has a cycle"), ("graphdef", "depends on itself")],
)
def test_a_cyclic_graph_does_not_load(client, kind, message):
    with client.refused("NOT_FOUND", message):
        answer(client, f"{kind}-cycle", [1])


def test_a_chain_of_100000_nodes_loads_and_runs_in_each_format(tmp_path):
    names = ["x", *(f"n{i}" for i in range(1, CHAIN)), "y"]
    # The sines keep the negations from cancelling out.
    operators = ["sin", "negative"] * (CHAIN // 2)
    save_everywhere(tmp_path, "chain", list(zip(names[1:], operators, names, strict=False)))
    expected = np.array([[1.0, -0.5]])
    for _ in range(CHAIN // 2):
        expected = -np.sin(expected)
    with (
        Daemon(tmp_path, "--threads", "1", "--model-control-mode", "explicit") as daemon,
        contextlib.closing(Client(daemon, "grpc")) as client,
    ):
        cap_memory(daemon, GROWTH)
        for kind in FORMATS:
            client.api.load_model(f"{kind}-chain", client_timeout=PATIENCE_SECONDS)
            found = answer(client, f"{kind}-chain", [[1.0, -0.5]])
            np.testing.assert_allclose(found, expected, rtol=1e-3, err_msg=kind)
            client.api.unload_model(f"{kind}-chain")
