"""Small networks in every format, each beside its formula in NumPy, in double precision.

Each takes the float32 input `x`, whose first axis is any number of rows, and gives one output.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import mxnet as mx
import numpy as np

from harness import tfjs

from . import formats
from .formats import Array, Files, Weights, graph_def_node, onnx_node

_STEPS = 12


@dataclass(frozen=True, eq=False)
class Network:
    name: str
    weight_shapes: Mapping[str, tuple[int, ...]]
    files: Callable[[Weights], Files]
    reference: Callable[[Weights, Array], Array]
    # The sizes that each axis of the input takes.
    sizes: tuple[range | int, ...]
    share: float = 1  # Of the traffic.

    def weights(self, seed: int) -> Weights:
        random = np.random.default_rng([seed, *self.name.encode()])
        weights = {}
        for name, shape in self.weight_shapes.items():
            values: Array = random.standard_normal(shape, np.float32)
            if name.endswith("_var"):
                values = 1 + values**2
            # Small enough to keep tanh and softmax from saturating, which would hide errors.
            weights[name] = (values / np.float32(max(shape) ** 0.5)).astype(np.float64)
        return weights

    def shape(self, random: np.random.Generator) -> tuple[int, ...]:
        return tuple(
            size if isinstance(size, int) else size[random.integers(len(size))]
            for size in self.sizes
        )


def write(folder: Path, files: Files) -> None:
    """In place, as `cp` does. All are emptied first, since old and new could make a third model."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in files:
        (folder / name).write_bytes(b"")
    for name, contents in files.items():
        (folder / name).write_bytes(contents)


def _softmax(x: Array, axis: int) -> Array:
    powers: Array = np.exp(x - x.max(axis, keepdims=True))
    powers /= powers.sum(axis, keepdims=True)
    return powers


def _convolve(x: Array, taps: Array, dilation: int = 1) -> Array:
    """3x3 and padded. `x` is [N, H, W, in], and `taps` [3, 3, in, out]."""
    height, width = x.shape[1:3]
    padded = np.pad(x, [(0, 0), (dilation, dilation), (dilation, dilation), (0, 0)])
    y = np.zeros((*x.shape[:3], taps.shape[3]))
    for i, j in np.ndindex(3, 3):
        y += padded[:, i * dilation :][:, :height, j * dilation :][:, :, :width] @ taps[i, j]
    return y


def _convnet_files(weights: Weights) -> Files:
    window = {"kernel": (3, 3), "num_filter": 16, "no_bias": True}
    x = mx.sym.Convolution(mx.sym.var("x"), pad=(1, 1), name="first", **window)
    x = mx.sym.relu(mx.sym.BatchNorm(x, eps=1e-3, fix_gamma=False, name="norm"))
    x = mx.sym.Pooling(x, kernel=(2, 2), stride=(2, 2), pool_type="max")
    x = x + mx.sym.Convolution(x, pad=(1, 1), name="second", **window)
    # oneDNN runs a dilated one.
    y = mx.sym.Convolution(x, pad=(2, 2), dilate=(2, 2), name="third", **window)
    return formats.mxnet_files(y, weights)


def _convnet(w: Weights, x: Array) -> Array:
    def layer(x: Array, name: str, dilation: int = 1) -> Array:
        return _convolve(x, w[f"{name}_weight"].transpose(2, 3, 1, 0), dilation)

    x = layer(x.transpose(0, 2, 3, 1), "first") - w["norm_moving_mean"]
    x = np.maximum(x / np.sqrt(w["norm_moving_var"] + 1e-3) * w["norm_gamma"] + w["norm_beta"], 0)
    height, width = x.shape[1] // 2, x.shape[2] // 2
    x = x[:, : 2 * height, : 2 * width].reshape(len(x), height, 2, width, 2, -1).max(axis=(2, 4))
    return layer(x + layer(x, "second"), "third", dilation=2).transpose(0, 3, 1, 2)


def _dense(x: mx.sym.Symbol, name: str, weights: Weights) -> mx.sym.Symbol:
    return mx.sym.FullyConnected(
        x, num_hidden=len(weights[f"{name}_weight"]), no_bias=True, name=name
    )


def _mixer_files(weights: Weights) -> Files:
    """Tiny enough for brief runs when it has few rows. Its rows must never be joined."""
    scores = _dense(mx.sym.var("x"), "scores", weights)
    y = mx.sym.concat(scores, mx.sym.softmax(scores, axis=0))
    return formats.archived(formats.mxnet_files(y, weights))


def _mixer(w: Weights, x: Array) -> Array:
    scores = x @ w["scores_weight"].T
    return np.hstack([scores, _softmax(scores, axis=0)])


def _wide_files(weights: Weights) -> Files:
    """Its weights are large enough for a copy that outlived its reload to show."""
    hidden = mx.sym.tanh(_dense(_dense(mx.sym.var("x"), "in", weights), "wide", weights))
    return formats.mxnet_files(_dense(hidden, "out", weights), weights)


def _wide(w: Weights, x: Array) -> Array:
    y: Array = np.tanh(x @ w["in_weight"].T @ w["wide_weight"].T) @ w["out_weight"].T
    return y


def _tiny_files(weights: Weights) -> Files:
    nodes = [onnx_node("y", "Gemm", "x", "weight", "bias")]
    return formats.onnx_files(nodes, weights, ["rows", 8], ["rows", 4])


def _tiny(w: Weights, x: Array) -> Array:
    y: Array = x @ w["weight"] + w["bias"]
    return y


def _attention_files(weights: Weights) -> Files:
    nodes = [
        *(onnx_node(name[0], "MatMul", "x", name) for name in ("query", "key", "value")),
        onnx_node("turned", "Transpose", "k", perm=[0, 2, 1]),
        onnx_node("scores", "MatMul", "q", "turned"),
        onnx_node("shares", "Softmax", "scores", axis=-1),
        onnx_node("mixed", "MatMul", "shares", "v"),
        onnx_node("sum", "Add", "x", "mixed"),
        onnx_node("y", "LayerNormalization", "sum", "scale"),
    ]
    shape: list[int | str] = ["rows", "tokens", 16]
    return formats.onnx_files(nodes, weights, shape, shape, data_file="weights.data")


def _attention(w: Weights, x: Array) -> Array:
    scores = (x @ w["query"]) @ (x @ w["key"]).transpose(0, 2, 1)
    x = x + _softmax(scores, axis=-1) @ (x @ w["value"])
    x = x - x.mean(-1, keepdims=True)
    y: Array = x / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * w["scale"]
    return y


def _selection_files(weights: Weights) -> Files:
    """The size of its output depends on the data, so it runs in stages."""
    nodes = [
        onnx_node("most", "ReduceMax", "x", axes=[1], keepdims=0),
        onnx_node("least", "ReduceMin", "x", axes=[1], keepdims=0),
        onnx_node("depth", "Neg", "least"),
        onnx_node("is_kept", "Greater", "most", "depth"),
        onnx_node("kept", "Compress", "x", "is_kept", axis=0),
        onnx_node("y", "MatMul", "kept", "weight"),
    ]
    return formats.onnx_files(nodes, weights, ["rows", 8], ["kept_rows", 4])


def _selection(w: Weights, x: Array) -> Array:
    y: Array = x[x.max(1) > -x.min(1)] @ w["weight"]
    return y


def _filter_files(weights: Weights) -> Files:
    """Its tensors reach the sizes that other threads decode and encode."""
    nodes = [
        graph_def_node("convolved", "Conv2D", "x", "taps", strides=[1] * 4, padding="SAME"),
        graph_def_node("biased", "BiasAdd", "convolved", "bias"),
        graph_def_node("y", "Relu", "biased"),
    ]
    return formats.graph_def_files(nodes, weights, [-1, -1, -1, 4])


def _filter(w: Weights, x: Array) -> Array:
    y: Array = np.maximum(_convolve(x, w["taps"]) + w["bias"], 0)
    return y


def _recurrence_files(weights: Weights) -> Files:
    states = ["i", "h", "x", "weight"]
    test = [
        tfjs.const("steps", _STEPS, "int32"),
        tfjs.node("less", "Less", "i", "steps:output:0", T=tfjs.INT32),
    ]
    body = [
        tfjs.const("one", 1, "int32"),
        tfjs.node("later", "AddV2", "i", "one:output:0", T=tfjs.INT32),
        tfjs.node("turned", "MatMul", "h", "weight", T=tfjs.FLOAT),
        tfjs.node("bent", "Tanh", "turned:product:0", T=tfjs.FLOAT),
        tfjs.node("sum", "AddV2", "bent:y:0", "x", T=tfjs.FLOAT),
    ]
    functions = [
        tfjs.function("more", states, test, ["less:z:0"]),
        tfjs.function("step", states, body, ["later:z:0", "sum:z:0", "x", "weight"]),
    ]
    parts = {"cond": tfjs.func("more"), "body": tfjs.func("step")}
    nodes = [
        tfjs.placeholder("x", -1, 16),
        tfjs.const("zero", 0, "int32"),
        # Halved, so that rounding errors shrink from step to step.
        tfjs.const("weight", weights["weight"] / 2),
        tfjs.node("loop", "While", "zero", "x", "x", "weight", **parts),
        tfjs.node("y", "Identity", "loop:1", T=tfjs.FLOAT),
    ]
    return formats.tfjs_files(nodes, functions)


def _recurrence(w: Weights, x: Array) -> Array:
    h = x
    for _ in range(_STEPS):
        h = np.tanh(h @ w["weight"] / 2) + x
    return h


_CONVNET_WEIGHTS = {
    "first_weight": (16, 3, 3, 3),
    **{f"norm_{name}": (16,) for name in ("gamma", "beta", "moving_mean", "moving_var")},
    **{f"{name}_weight": (16, 16, 3, 3) for name in ("second", "third")},
}
_WIDE_WEIGHTS = {"in_weight": (1024, 8), "wide_weight": (1024, 1024), "out_weight": (4, 1024)}
_ATTENTION_WEIGHTS = {"query": (16, 16), "key": (16, 16), "value": (16, 16), "scale": (16,)}

NETWORKS = [
    Network(
        "mxnet-convnet",
        _CONVNET_WEIGHTS,
        _convnet_files,
        _convnet,
        (range(1, 4), 3, range(2, 41), range(2, 41)),
    ),
    Network("mxnet-wide", _WIDE_WEIGHTS, _wide_files, _wide, (range(1, 17), 8), share=0.3),
    Network("mxnet-archive", {"scores_weight": (4, 8)}, _mixer_files, _mixer, (range(1, 301), 8)),
    Network("onnx-tiny", {"weight": (8, 4), "bias": (4,)}, _tiny_files, _tiny, (range(1, 9), 8)),
    Network(
        "onnx-external-data",
        _ATTENTION_WEIGHTS,
        _attention_files,
        _attention,
        (range(1, 5), range(1, 101), 16),
    ),
    Network("onnx-stages", {"weight": (8, 4)}, _selection_files, _selection, (range(1, 301), 8)),
    Network(
        "tensorflow-graphdef",
        {"taps": (3, 3, 4, 4), "bias": (4,)},
        _filter_files,
        _filter,
        (range(1, 4), range(1, 101), range(1, 101), 4),
        share=0.7,
    ),
    Network(
        "tensorflow-shards",
        {"weight": (16, 16)},
        _recurrence_files,
        _recurrence,
        (range(1, 201), 16),
    ),
]
