"""How an ONNX file is read, and what is said of one that cannot be served."""

import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from tritonclient.utils import InferenceServerException

from harness.sanitizers import measures_memory
from onnx_conformance.graphs import floats, int64, parse
from onnx_conformance.serving import Server, assert_close, message_of

WEIGHTS = floats(4, 3, seed=1)
X = {"x": floats(2, 4)}
PRODUCT = {"y": X["x"] @ WEIGHTS}
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


def linear(weights: TensorProto | None = None) -> onnx.ModelProto:
    model = parse("linear (float[N, 4] x) => (float[N, 3] y) { y = MatMul (x, w) }")
    model.graph.initializer.append(weights or numpy_helper.from_array(WEIGHTS, "w"))
    return model


def external(**entries: object) -> onnx.ModelProto:
    weights = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=WEIGHTS.shape)
    weights.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        weights.external_data.add(key=key, value=str(value))
    return linear(weights)


def save(model: onnx.ModelProto, folder: Path) -> None:
    (folder / "model.onnx").write_bytes(model.SerializeToString())


def test_metadata(server: Server):
    model = parse("""
        kinds (float[batch, 3, ?] x, int64 n, bool[] any, float[2] w) =>
              (float[batch, 3, ?] y, int64 m, bool[] other) <float[2] w = {1, 2}> {
          y = Relu (x) m = Neg (n) other = Not (any)
        }""")
    with server.serving(model) as name:
        metadata = server.daemon.client.get_model_metadata(name)
    assert metadata.platform == "onnxruntime_onnx"
    tensors = [(t.name, t.datatype, list(t.shape)) for t in (*metadata.inputs, *metadata.outputs)]
    assert tensors == [
        *[("x", "FP32", [-1, 3, -1]), ("n", "INT64", []), ("any", "BOOL", [-1])],
        *[("y", "FP32", [-1, 3, -1]), ("m", "INT64", []), ("other", "BOOL", [-1])],
    ]


def test_declared_sizes_bind_a_request_but_for_the_batch(server: Server):
    model = parse("fixed (float[1, 4] x, float k) => (float[1, 4] y) { y = Mul (x, k) }")
    with server.serving(model) as name:

        def run(x: np.ndarray, k: np.ndarray):
            return server.daemon.infer(name, {"x": x, "k": k})

        for k in (floats(), floats(1)):
            assert_close(run(floats(3, 4), k), {"y": floats(3, 4) * k})
        for shape in [(1, 5), (4,), (1, 4, 1)]:
            message = message_of(lambda shape=shape: run(floats(*shape), floats()))
            assert "'x'" in message
            assert "expected the shape [1,4]" in message


def test_inner_tensors_and_inputs_can_be_outputs(server: Server):
    model = parse("""
        inner (float[N] x) => (float[N] y, float[N] x, float[1] w) <float[1] w = {2}> {
          hidden = Neg (x) y = Mul (hidden, w)
        }""")
    x = floats(3)
    with server.serving(model) as name:
        assert_close(server.daemon.infer(name, {"x": x}, ["hidden"]), {"hidden": -x})
    server.compare(model, {"x": x})


def test_output_that_has_only_a_name(server: Server):
    model = parse("bare (float[N] x) => (float[N] y, size) { y = Neg (x) size = Shape (x) }")
    server.compare(model, {"x": floats(3)})


@pytest.mark.parametrize("is_raw", [False, True])
def test_initializers_of_every_type(server: Server, is_raw: bool):
    kinds = ["BOOL", "FLOAT16", "BFLOAT16", "FLOAT", "DOUBLE"]
    kinds += [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
    model = parse("weights (float[N] x) => (float[N] x) {}")
    expected = {}
    for kind in kinds:
        number = TensorProto.DataType.Value(kind)
        array = np.array([[0, 1], [-3, 100]]).astype(helper.tensor_dtype_to_np_dtype(number))
        expected[kind] = array
        stored = array.tobytes() if is_raw else array
        model.graph.initializer.append(helper.make_tensor(kind, number, [2, 2], stored, is_raw))
        model.graph.output.append(helper.make_tensor_value_info(kind, number, [2, 2]))
    found = server.run(model, {"x": floats(1)})
    for kind, array in expected.items():
        assert (found[kind].dtype, found[kind].tobytes()) == (array.dtype, array.tobytes()), kind


def test_constants(server: Server):
    model = parse("""
        constants (float[N] x) => (float a, float[2] b, int64 c, int64[2] d) {
          a = Constant <value_float = 1.5> ()
          b = Constant <value_floats = [0.0, -2.0]> ()
          c = Constant <value_int = 0> ()
          d = Constant <value_ints = [7, -8]> ()
        }""")
    server.compare(model, {"x": floats(1)})


def sparse(indices: list, shape: tuple[int, ...] = (4, 3)) -> onnx.ModelProto:
    model = linear()
    del model.graph.initializer[:]
    values = numpy_helper.from_array(floats(2), "w")
    tensor = helper.make_sparse_tensor(values, numpy_helper.from_array(int64(indices)), shape)
    model.graph.sparse_initializer.append(tensor)
    return model


def test_sparse_initializers(server: Server):
    server.compare(sparse([1, 11]), X)
    server.compare(sparse([[0, 2], [3, 1]]), X)
    assert "sparse index [12] is outside" in server.refusal(sparse([1, 12]))
    assert "sparse index [0,-1] is outside" in server.refusal(sparse([[0, -1], [3, 1]]))
    assert "an index for each of 2" in server.refusal(sparse([1, 2, 3]))
    assert "may add 4" in server.refusal(sparse([1, 2], (1 << 20, 1 << 20)))


def test_nodes_may_come_in_any_order_and_unneeded_ones_do_not_count(server: Server):
    model = parse("""
        shuffled (float[N] x, bool c) => (float[N] y) {
          y = If (c) <then_branch = t () => (float[N] p) { p = Neg (q) q = Abs (b) },
                      else_branch = e () => (float[N] a) {}>
          unneeded = local.Unknown (y)
          b = Add (a, x)
          a = Relu (x)
        }""")
    x = floats(5)
    assert_close(server.run(model, {"x": x, "c": np.array(True)}), {"y": -abs(x.clip(0) + x)})


def test_every_unsupported_operator_is_listed(server: Server):
    model = parse("""
        odd (float[N] x, bool c) => (float[N] y) {
          [first] a = Frobnicate (x)
          b = Frobnicate (a)
          y = If (c) <then_branch = t () => (p) { [inner] p = com.example.Relu (b) },
                      else_branch = e () => (x) {}>
        }""")
    assert (
        "unsupported operators 'Frobnicate' (node 'first' and 1 more), "
        "'com.example.Relu' (node 'inner')"
    ) in server.refusal(model)


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("a = Neg (y) y = Add (a, x)", "has a cycle"),
        ("y = Neg (x) y = Abs (x)", "'y' is defined twice"),
        ("x = Neg (y) y = Abs (x)", "'x' is defined twice"),
        ("y = Add (x, z)", "node 'y' (Add): nothing defines the tensor 'z'"),
        ("z = Neg (x)", "nothing defines the tensor 'y'"),
        ("y = Add (x)", "is missing"),
        ("y = Neg (x, x)", "expected at most 1 inputs"),
        ("y = Relu <slope = 0.5> (x)", "attribute 'slope' is not supported"),
        ("y = Softmax <axis = 0.5> (x)", "attribute 'axis': expected int, found float"),
        ("y = Softmax <axis = 0, axis = 1> (x)", "attribute 'axis' is given twice"),
        ("y = Softmax <axis: int = @outer> (x)", "outside a function"),
        ('y = Constant <value_string = "a"> ()', "element type string"),
        ("y = Constant <value_int = 1, value_float = 1.0> ()", "expected one value, found 2"),
        ('y = Constant <value = string[1] {"a"}> ()', "element type string"),
    ],
)
def test_bad_graph(server: Server, nodes: str, expected: str):
    message = server.refusal(parse(f"bad (float[N] x) => (float[N] y) {{{nodes}}}"))
    assert "model.onnx" in message
    assert expected in message


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("string[N]", "input 'x': element type string"),
        ("complex64[N]", "input 'x': element type complex64"),
        ("seq(float[N])", "input 'x' is a sequence"),
        ("optional(float[N])", "input 'x' is an optional"),
        ("map(int64, float[N])", "input 'x' is a map"),
    ],
)
def test_input_that_is_no_plain_tensor(server: Server, kind: str, expected: str):
    assert expected in server.refusal(parse(f"odd ({kind} x) => ({kind} y) {{ y = Identity (x) }}"))


def test_range_of_operator_sets(server: Server):
    def negate(opset: int) -> onnx.ModelProto:
        return parse("negate (float[N] x) => (float[N] y) { y = Neg (x) }", opset)

    newest = onnx.defs.onnx_opset_version()
    for opset in (7, newest):
        assert_close(server.run(negate(opset), {"x": floats(2)}), {"y": -floats(2)})
    for opset in (6, newest + 1):
        assert f"operator set {opset} is not supported" in server.refusal(negate(opset))


def test_initializer_of_the_wrong_size(server: Server):
    def weights(**fields: object) -> onnx.ModelProto:
        return linear(TensorProto(name="w", **{"data_type": 1, "dims": [4, 3], **fields}))

    assert "'w': expected 48 bytes" in server.refusal(weights(raw_data=bytes(44)))
    assert "'w': expected 48 bytes" in server.refusal(weights(float_data=[1.0]))
    assert "'w': expected 12 elements" in server.refusal(weights(data_type=7, int64_data=[1]))
    assert "negative size" in server.refusal(weights(dims=[-4, 3]))
    assert "too large" in server.refusal(weights(dims=[1 << 40, 1 << 40]))


def test_external_data_is_copied(server: Server):
    model = linear()
    model.graph.node.insert(
        0, helper.make_node("Constant", [], ["v"], value=numpy_helper.from_array(floats(7)))
    )
    model.graph.output.append(helper.make_tensor_value_info("v", TensorProto.FLOAT, [7]))
    with server.folder() as folder:
        (folder / "data").mkdir()
        onnx.save(
            model,
            folder / "model.onnx",
            save_as_external_data=True,
            location="data/weights.bin",
            size_threshold=0,
            convert_attribute=True,
        )
        name = server.load(folder)
        (folder / "data/weights.bin").write_bytes(b"")
        assert_close(server.daemon.infer(name, X), {**PRODUCT, "v": floats(7)})


def test_load_follows_a_change_to_the_external_data_alone(server: Server):
    with server.folder() as folder:
        save(external(location="w.bin"), folder)
        for scale in (1, 2):
            (folder / "w.bin").write_bytes((WEIGHTS * scale).tobytes() + bytes(scale))
            assert_close(server.daemon.infer(server.load(folder), X), {"y": PRODUCT["y"] * scale})


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ({}, "has no location"),
        ({"location": "absent.bin"}, "absent.bin"),
        ({"location": "OUTSIDE"}, "must lie in the model's folder"),
        ({"location": "a/../../w.bin"}, "must lie in the model's folder"),
        ({"location": "w.bin\0.txt"}, "must lie in the model's folder"),
        ({"location": "link.bin"}, "leads out of it"),
        ({"location": "pipe"}, "not a regular file"),
        ({"location": "pointer"}, "Git LFS pointer"),
        ({"location": "w.bin", "offset": 1}, "which has only 48"),
        ({"location": "w.bin", "offset": 2**63 - 1}, "which has only 48"),
        ({"location": "w.bin", "offset": -4}, "offset: expected a count of bytes"),
        ({"location": "w.bin", "length": "all"}, "length: expected a count of bytes"),
        ({"location": "w.bin", "length": 44}, "expected 48 bytes"),
    ],
)
def test_bad_external_data(server: Server, tmp_path: Path, entries: dict, expected: str):
    outside = tmp_path / "w.bin"
    outside.write_bytes(WEIGHTS.tobytes())
    if entries.get("location") == "OUTSIDE":
        entries = {"location": outside}
    with server.folder() as folder:
        (folder / "w.bin").write_bytes(WEIGHTS.tobytes())
        (folder / "link.bin").symlink_to(outside)
        os.mkfifo(folder / "pipe")
        (folder / "pointer").write_bytes(LFS_POINTER)
        save(external(**entries), folder)
        message = message_of(lambda: server.load(folder))
    assert "initializer 'w'" in message
    assert expected in message


def test_model_and_data_may_both_be_links_into_a_cache(server: Server, tmp_path: Path):
    save(external(location="model.onnx_data", offset=3), tmp_path)
    (tmp_path / "blob").write_bytes(b"abc" + WEIGHTS.tobytes())
    with server.folder() as folder:
        (folder / "model.onnx").symlink_to(tmp_path / "model.onnx")
        (folder / "model.onnx_data").symlink_to(tmp_path / "blob")
        assert_close(server.daemon.infer(server.load(folder), X), PRODUCT)


@measures_memory
def test_loading_takes_little_more_memory_than_the_weights(tmp_path: Path):
    table = np.ones((1 << 15, 1 << 10), np.float32)
    model = parse("lookup (int64[N] x) => (float[N, 1024] y) { y = Gather (table, x) }")
    model.graph.initializer.append(numpy_helper.from_array(table, "table"))
    fresh = Server(tmp_path)

    def peak() -> int:
        status = Path(f"/proc/{fresh.daemon.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024

    with fresh:
        before = peak()
        with fresh.serving(model):
            assert peak() - before < 1.25 * table.nbytes


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "empty"),
        (LFS_POINTER, "Git LFS"),
        (b"PK\x03\x04" + bytes(40), "zip archive"),
        (b"\x14\0\0\0ORTM" + bytes(40), "ONNX Runtime's own format"),
        (b"<!DOCTYPE html><html>Not found</html>", "web page"),
        (numpy_helper.from_array(WEIGHTS).SerializeToString(), "not an ONNX model"),
    ],
    ids=["empty", "lfs", "zip", "ort", "html", "tensor"],
)
def test_file_that_is_no_model(server: Server, content: bytes, expected: str):
    assert expected in server.refusal(content)


def test_bodies_that_are_nested_too_deep(server: Server):
    def field(tag: bytes, payload: bytes) -> bytes:
        size = len(payload)
        return tag + bytes([size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + payload

    graph = b""
    for _ in range(2000):  # A graph's node's attribute's graph.
        graph = field(b"\x0a", field(b"\x2a", field(b"\x32", graph)))
    assert "nested more than 100 deep" in server.refusal(field(b"\x3a", graph))


def test_truncated_file_is_refused(server: Server):
    model = linear()
    del model.opset_import[1:]
    whole = model.SerializeToString()
    for size in range(1, len(whole), 3):
        assert "model.onnx" in server.refusal(whole[:size])


def test_damaged_file_is_refused_or_served(server: Server):
    whole = parse("""
        mixed (float[N, 4] x) => (float[?, N, 4] y) <int64 n = {2}, float[4] w = {1, 2, 3, 4}> {
          z, y = Loop (n, "", x) <body = step (int64 i, bool on, float[N, 4] a) => (on, b, c) {
            b = Mul (a, w)
            c = Softmax <axis = 1> (b)
          }>
        }""").SerializeToString()
    random = np.random.default_rng(0)
    refused = 0
    for place in range(len(whole)):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << int(random.integers(8))
        try:
            server.run(bytes(damaged), X)
        except InferenceServerException as error:
            refused += 1
            status = error.status()
        else:
            status = "OK"
        assert status.endswith(("OK", "INVALID_ARGUMENT", "UNIMPLEMENTED")), place
    assert len(whole) / 2 < refused < len(whole)
