"""What the standard's node tests leave out, beside ONNX Runtime: old operator sets, odd
attributes, other dtypes and empty tensors.
"""

import itertools
from collections.abc import Iterator

import numpy as np
import pytest
from onnx import TensorProto

from harness.properties import properties
from onnx_conformance.graphs import floats, int64
from onnx_conformance.one_node import OneNode, Stored, node
from onnx_conformance.serving import Server

CUBE = floats(2, 3, 4)
IMAGES = floats(2, 4, 7, 9)
LOWEST, HIGHEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


def weights(*shape: int, seed: int = 1) -> Stored:
    return Stored(floats(*shape, seed=seed) / 2)


def integers(dtype: type, low: int, high: int, *shape: int):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def old_operator_sets() -> Iterator[OneNode]:
    for op in ("Softmax", "LogSoftmax", "Hardmax"):
        yield node(op, 11, CUBE)
        yield node(op, 7, CUBE, axis=0)
    yield node("Clip", 7, CUBE, min=-0.5)
    yield node("Clip", 7, CUBE, min=-0.5, max=0.25)
    yield node("Split", 11, CUBE, outputs=2, axis=-1, split=[1, 3])
    yield node("Split", 7, CUBE, outputs=3, axis=1)
    yield node("Squeeze", 11, floats(1, 3, 1, 1), axes=[-1, 0])
    yield node("Squeeze", 7, floats(1, 3, 1))
    yield node("Unsqueeze", 11, CUBE, axes=[-1, 1])
    yield node("Slice", 9, CUBE, starts=[1, -3], ends=[1000, -1], axes=[0, 2])
    yield node("Slice", 7, CUBE, starts=[0, 1], ends=[1, HIGHEST])
    yield node("Pad", 7, CUBE, pads=[0, 1, -1, 0, 2, 3], value=1.5)
    yield node("Pad", 10, CUBE, pads=[0, 2, 1, 0, 0, 3], mode="reflect")
    yield node("TopK", 7, CUBE, outputs=2, k=2, axis=1)
    yield node("TopK", 10, CUBE, [3], outputs=2)
    yield node("Dropout", 7, CUBE, ratio=0.3)
    yield node("Scatter", 9, CUBE, [[[2, 0]]], [[[7.0, 8.0]]], axis=1)
    for op in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp"):
        yield node(f"Reduce{op}", 11, CUBE, axes=[-1, 0], keepdims=0)
    yield node("ReduceMean", 17, CUBE, axes=[1])
    statistics = [weights(3, 4, seed=seed) for seed in range(3)]
    yield node("BatchNormalization", 7, CUBE, *statistics, Stored(CUBE[0] ** 2), spatial=0)
    yield node("Upsample", 7, IMAGES, scales=[1.0, 1.0, 2.0, 1.5])
    yield node("Upsample", 9, IMAGES, [1.0, 1.0, 2.5, 2.0], mode="linear")
    for mode in ("nearest", "linear"):
        yield node("Resize", 10, IMAGES, [1.0, 1.0, 0.6, 1.7], mode=mode)
    yield node("GridSample", 16, IMAGES, floats(2, 3, 5, 2), mode="bicubic")
    yield node("DFT", 17, floats(2, 12, 5, 1), 16, axis=1, onesided=1)


def shapes_and_indices() -> Iterator[OneNode]:
    backwards = [(-1, end, -1) for end in (LOWEST, HIGHEST, 2**31 - 1, 99)]
    for start, end, step in [*backwards, (-9, -9, -2), (HIGHEST, 0, LOWEST), (3, 1, 1)]:
        yield node("Slice", 13, CUBE, [start], [end], [2], [step])
        yield node("Slice", 13, CUBE, int64([start]), int64([end]), [2], [step])
    yield node("Slice", 13, CUBE, int64([1, -3]), [2, 3], [0, -1], [1, 2])
    yield node("Slice", 13, CUBE, [1], int64([3]), [1])
    yield node("Reshape", 13, floats(0, 3, 4), [-1, 2])
    yield node("Expand", 13, floats(3, 1), [2, 1, 0])
    yield node("Tile", 13, CUBE, [2, 0, 1])
    for empty in (floats(2, 0, 4), floats(1, 0, 4), floats(0, 0, 0)):
        yield node("Concat", 13, empty, CUBE, axis=-2)
    yield node("Gather", 13, CUBE, np.zeros((0, 2), np.int32), axis=1)
    yield node("GatherElements", 13, CUBE, integers(np.int32, -3, 3, 1, 5, 2), axis=1)
    yield node("GatherND", 13, CUBE, integers(np.int64, -3, 3, 2, 5, 1), batch_dims=1)
    for reduction in ("add", "mul", "max", "min"):
        places = integers(np.int64, -3, 3, 2, 9, 3)
        yield node(
            "ScatterElements", 18, CUBE, places, floats(2, 9, 3), axis=1, reduction=reduction
        )
    yield node("NonZero", 13, np.zeros((2, 3), np.float32))
    yield node("NonZero", 13, CUBE > 0)
    yield node("Compress", 11, CUBE, np.zeros(3, bool), axis=1)
    yield node("Unique", 11, integers(np.int64, 0, 2, 3, 20), outputs=4, axis=1, sorted=0)
    yield node("Unique", 11, integers(np.float32, -4, 4, 5, 6), outputs=4)
    yield node("Range", 11, int64(2**60), int64(2**60 - 7), int64(-3))
    yield node("Range", 11, int64(5), int64(2), int64(1))
    yield node("Range", 11, np.array(0.5, np.float32), 3.0, 0.75)
    yield node("Pad", 19, CUBE, [5, -1], None, [-1], mode="wrap")
    yield node("Pad", 13, int64([[1, 2]]), [1, 0, 0, 1], HIGHEST)


def arithmetic() -> Iterator[OneNode]:
    whole = integers(np.int64, -9, 9, 3, 4)
    yield node("MatMul", 13, whole, whole.T.copy())
    yield node("MatMul", 13, floats(3, 0), floats(0, 2))
    yield node("Gemm", 13, *(floats(3, 3, seed=i).astype(float) for i in range(3)), transA=1)
    yield node("Gemm", 7, floats(2, 3), weights(4, 3), weights(4), alpha=0.5, beta=2.0, transB=1)
    yield node("Einsum", 12, CUBE, floats(2, 4, 5), floats(5), equation="bij, bjk, k -> ib")
    yield node("Det", 11, floats(3, 6, 6))
    yield node("Softmax", 13, CUBE.astype(float), axis=1)
    yield node("LayerNormalization", 17, CUBE.astype(float), Stored(CUBE[0].astype(float)), axis=1)
    yield node("Clip", 13, whole + 2**60, 2**60 - 1, 2**60 + 3)
    for exponent in (2.0, 3.0, [[[[2.0]]]], -1.0):
        yield node("Pow", 13, CUBE, exponent)
    for op in ("Mean", "Max", "L2"):
        yield node(f"Reduce{op}", 18, whole.astype(np.int32), [1])
    yield node("ReduceMean", 18, np.full((2, 49), [[2**30], [-1]], np.int32), [1])
    yield node("ReduceMean", 18, np.full((1, 3), 2**62), [1])
    yield node("ReduceMin", 18, np.zeros((2, 0), np.int64), [1])
    yield node("ReduceSum", 13, floats(0, 3), [1], keepdims=0)
    yield node("Cast", 13, CUBE * 9, to=TensorProto.INT32)
    yield node("LRN", 13, IMAGES, size=9, alpha=0.5)
    yield node("STFT", 17, floats(2, 700, 1), 160, weights(400))
    yield node("DFT", 20, floats(2, 263, 2), inverse=1)


def windows() -> Iterator[OneNode]:
    for auto_pad in ("SAME_UPPER", "SAME_LOWER", "VALID"):
        steps = {"auto_pad": auto_pad, "strides": [2, 3]}
        yield node("Conv", 11, IMAGES, weights(6, 2, 2, 4), weights(6), group=2, **steps)
        yield node("ConvTranspose", 11, IMAGES, weights(4, 3, 3, 4), weights(6), group=2, **steps)
        yield node("AveragePool", 11, IMAGES, kernel_shape=[2, 4], **steps)
    yield node("Conv", 11, CUBE, weights(5, 3, 2), dilations=[2], pads=[3, 0])
    yield node("Conv", 11, floats(0, 4, 5, 5), weights(6, 4, 3, 3))
    yield node(
        "ConvTranspose", 11, IMAGES, weights(4, 2, 3, 3), strides=[2, 2], output_shape=[14, 16]
    )
    uneven = {"strides": [3, 2], "pads": [1, 0, 2, 1]}
    yield node("ConvTranspose", 11, IMAGES, weights(4, 2, 2, 3), output_padding=[2, 1], **uneven)
    uneven |= {"kernel_shape": [3, 3], "ceil_mode": 1}
    for counts_pads in (0, 1):
        yield node("AveragePool", 19, IMAGES, count_include_pad=counts_pads, **uneven)
    for order in (0, 1):
        yield node(
            "MaxPool", 12, IMAGES, outputs=2, storage_order=order, dilations=[1, 2], **uneven
        )
    yield node("MaxPool", 12, integers(np.int8, -128, 0, 2, 2, 7, 9), **uneven)
    yield node("MaxPool", 12, IMAGES.astype(float), **uneven)
    yield node("GlobalAveragePool", 11, CUBE)
    offsets, mask = floats(2, 16, 3, 8), floats(2, 8, 3, 8)
    grouped = {"group": 2, "offset_group": 2, "strides": [2, 1]}
    yield node("DeformConv", 19, IMAGES, weights(6, 2, 2, 2), offsets, weights(6), mask, **grouped)


def resizing() -> Iterator[OneNode]:
    mappings = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    modes = [{"mode": "linear"}, {"mode": "cubic"}] + [
        {"nearest_mode": rounding}
        for rounding in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    ]
    for mapping, mode in itertools.product(mappings, modes):
        settings = {"coordinate_transformation_mode": mapping, **mode}
        yield node("Resize", 13, IMAGES, None, None, [2, 4, 21, 6], **settings)
        yield node("Resize", 11, IMAGES, [], [1.0, 1.0, 0.2, 2.0], **settings)
    yield node(
        "Resize",
        11,
        IMAGES,
        [],
        [],
        [2, 4, 10, 5],
        coordinate_transformation_mode="tf_half_pixel_for_nn",
    )
    for mode, scale in itertools.product(("nearest", "linear"), (1.1, 2.0)):
        yield node("Resize", 13, IMAGES, None, [1.0, 1.0, 1.1, scale], mode=mode)
    yield node("Resize", 18, IMAGES, None, [0.3, 1.4], axes=[2, 3], mode="linear", antialias=1)
    yield node("Resize", 13, integers(np.uint8, 0, 255, 1, 3, 4, 2), None, [1.0, 2.0, 2.0, 1.0])
    for mode, outside, aligns in itertools.product(
        ("linear", "nearest", "cubic"), ("zeros", "border", "reflection"), (0, 1)
    ):
        settings = {"mode": mode, "padding_mode": outside, "align_corners": aligns}
        yield node("GridSample", 20, IMAGES, floats(2, 5, 6, 2) * 2, **settings)


def detection() -> Iterator[OneNode]:
    boxes, scores = floats(2, 40, 4), floats(2, 3, 40)
    yield node("NonMaxSuppression", 11, boxes, scores, [HIGHEST], [0.2], [-0.5])
    yield node("NonMaxSuppression", 10, abs(boxes), scores, [4], [0.1], center_point_box=1)
    yield node("NonMaxSuppression", 11, boxes, scores, [4], [0.5], [99.0])
    yield node("NonMaxSuppression", 11, boxes, scores)
    regions = np.array([[0, 0, 17, 13], [3.3, 2.1, 4, 9], [-5, 8, 25, 16]], np.float32)
    for opset, mode, samples in itertools.product((10, 16), ("avg", "max"), (0, 2)):
        settings = {"mode": mode, "sampling_ratio": samples, "output_height": 2, "output_width": 3}
        yield node("RoiAlign", opset, IMAGES, regions, [1, 0, 1], spatial_scale=0.5, **settings)
    yield node("RoiAlign", 16, IMAGES, regions[:0], int64([]))
    numbered = np.hstack([[[1], [0], [1]], regions], dtype=np.float32)
    yield node("MaxRoiPool", 11, IMAGES, numbered, pooled_shape=[2, 3], spatial_scale=0.5)


def recurrent_layer(op: str, steps: int = 5, lengths=None, peepholes=False, **settings) -> OneNode:
    ways = 2 if settings.get("direction") == "bidirectional" else 1
    gates = 4 * {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    learnt = [weights(ways, gates, 2), weights(ways, gates, 4), weights(ways, 2 * gates)]
    states = [floats(ways, 3, 4, seed=seed) for seed in range(2 if op == "LSTM" else 1)]
    rest = [lengths and np.array(lengths, np.int32), *states, *[weights(ways, 12)] * peepholes]
    x = floats(steps, 3, 2)
    return node(op, 14, x, *learnt, *rest, outputs=1 + len(states), hidden_size=4, **settings)


def recurrent_layers() -> Iterator[OneNode]:
    both = {"direction": "bidirectional"}
    for op in ("RNN", "GRU", "LSTM"):
        yield recurrent_layer(op, **both)
        yield recurrent_layer(op, lengths=[5, 0, 2], **both)
        yield recurrent_layer(op, steps=70, lengths=[70, 9, 1], clip=0.4, direction="reverse")
    yield recurrent_layer("GRU", lengths=[5, 1, 3], linear_before_reset=1, **both)
    yield recurrent_layer(
        "GRU",
        linear_before_reset=1,
        activations=["HardSigmoid", "Softsign"],
        activation_alpha=[0.3],
        activation_beta=[0.4],
    )
    yield recurrent_layer("RNN", activations=["Relu", "Tanh"], **both)
    yield recurrent_layer("LSTM", peepholes=True, **both)
    yield recurrent_layer("LSTM", input_forget=1)
    yield recurrent_layer(
        "LSTM",
        activations=["Sigmoid", "LeakyRelu", "ScaledTanh"],
        activation_alpha=[0.1, 0.7],
        activation_beta=[1.5],
    )


def quantised() -> Iterator[OneNode]:
    def byte(value: int, dtype: type = np.uint8) -> Stored:
        return Stored(np.array(value, dtype))

    # These sums are too large for float32 to hold.
    a, b = integers(np.uint8, 200, 256, 2, 3, 1500), integers(np.uint8, 200, 256, 1500, 4)
    yield node("MatMulInteger", 10, a, Stored(b), byte(3), Stored(b[0] // 16))
    yield node("QLinearMatMul", 10, a, 0.02, byte(228), Stored(b), 0.01, byte(227), 0.1, byte(99))
    x, w = integers(np.uint8, 150, 256, 2, 128, 9, 8), integers(np.uint8, 150, 256, 4, 64, 3, 3)
    yield node("ConvInteger", 10, x, Stored(w), byte(9), group=2, pads=[1, 0, 1, 2])
    scales, bias = [0.01, 0.02, 0.03, 0.04], Stored(integers(np.int32, -9999, 9999, 4))
    filters = [Stored(w), scales, byte(202)]
    yield node("QLinearConv", 10, x, 0.02, byte(203), *filters, 0.3, byte(120), bias, group=2)
    yield node("QuantizeLinear", 10, np.arange(-300, 300, dtype=np.float32), 2.0, byte(1, np.int8))
    yield node("DequantizeLinear", 13, integers(np.int32, -(2**20), 2**20, 4), scales, axis=0)
    yield node("DynamicQuantizeLinear", 11, IMAGES, outputs=3)


FAMILIES = (
    old_operator_sets,
    shapes_and_indices,
    arithmetic,
    windows,
    resizing,
    detection,
    recurrent_layers,
    quantised,
)


@pytest.mark.parametrize(
    "case", [case for family in FAMILIES for case in family()], ids=lambda case: case.label
)
def test_agrees_with_onnx_runtime(server: Server, case: OneNode):
    server.compare(case.model, case.inputs)


LAYERS = [
    node("Conv", 11, IMAGES, weights(6, 4, 3, 3), weights(6), auto_pad="SAME_UPPER"),
    node("ConvTranspose", 11, IMAGES, weights(4, 2, 2, 2), strides=[2, 2]),
    node("BatchNormalization", 15, IMAGES, *[weights(4)] * 3, [1.0, 2.0, 3.0, 4.0]),
    node("InstanceNormalization", 11, IMAGES, weights(4), weights(4)),
    node("GroupNormalization", 21, IMAGES, weights(4), weights(4), num_groups=2),
    node("LayerNormalization", 17, CUBE, weights(4), weights(4)),
    node("RMSNormalization", 23, CUBE, weights(4)),
    node("LpNormalization", 11, CUBE),
    node("LRN", 13, IMAGES, size=3),
    node("MaxPool", 12, IMAGES, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
    node("GlobalAveragePool", 11, IMAGES),
    node("Gemm", 13, floats(2, 3), weights(3, 4), weights(4)),
    node("MatMul", 13, CUBE, floats(2, 4, 5)),
    node("Softmax", 11, CUBE),
    node("ReduceMean", 13, CUBE, axes=[1], keepdims=0),
    node("ArgMax", 13, CUBE, axis=1),
    node("TopK", 11, CUBE, [2], outputs=2),
    node("Flatten", 13, IMAGES),
    node("Slice", 13, CUBE, [0, 1], [HIGHEST, 3]),
    node("Pad", 13, CUBE, [0, 1, 1, 0, 1, 1], mode="edge"),
    node("Pad", 13, CUBE, [0, 1, 1, 0, 1, 1]),
    node("Gather", 13, weights(9, 4), integers(np.int64, 0, 9, 2, 5)),
    node("Resize", 13, IMAGES, None, [1.0, 1.0, 2.0, 2.0]),
    node("Resize", 13, IMAGES, None, [1.0, 1.0, 2.0, 2.0], mode="linear"),
    node("GridSample", 20, IMAGES, floats(2, 3, 5, 2)),
    node("Attention", 23, IMAGES, IMAGES[:, :2].copy(), IMAGES[:, 2:].copy(), is_causal=1),
    node("STFT", 17, floats(2, 64, 1), 8, weights(16)),
]


@pytest.mark.parametrize("case", LAYERS, ids=lambda case: case.label)
def test_layer_is_batched(server: Server, case: OneNode):
    server.compare(case.model, case.inputs, is_batched=True)


@pytest.mark.parametrize(
    ("steps", "is_usual", "batching"), [(64, False, "on"), (65, False, "off"), (65, True, "on")]
)
def test_a_long_recurrent_layer_is_batched_only_in_its_usual_form(
    server: Server, steps: int, is_usual: bool, batching: str
):
    settings = {"layout": 1, "linear_before_reset": int(is_usual)}
    case = node("GRU", 14, floats(2, steps, 2), weights(1, 6, 2), weights(1, 6, 2), **settings)
    with server.serving(case.model) as name:
        server.daemon.infer(name, case.inputs)
        assert properties(server.daemon, name)["batching"] == batching
