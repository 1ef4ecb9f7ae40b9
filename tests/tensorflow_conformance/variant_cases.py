"""Nodes that files hold and TensorFlow does not run on a CPU, against its other operators."""

from dataclasses import replace
from typing import Any

import numpy as np

from tensorflow_conformance.case import Const, Node, f32, floats, i32, i64, op, weights

IMAGES = floats(2, 7, 8, 4)
FILTER = weights(3, 2, 4, 6)
DEPTHWISE = weights(3, 3, 4, 2)
SAME = {"strides": [1, 2, 2, 1], "padding": "SAME"}


def channels_first(case: Node, slot: int = 0) -> Node:
    """The same node for images, input `slot`, whose channels are on axis 1."""
    images = case.inputs[slot]

    def moved(entries: list[Any], width: int = 1) -> list[Any]:
        return entries[:width] + entries[-width:] + entries[width:-width]

    def reference(tf: Any, *_: Any) -> np.ndarray:
        raw = getattr(tf.raw_ops, case.op)
        values = [x.array if isinstance(x, Const) else x for x in case.inputs]
        names = [x.name for x in tf.Graph().op_def_for_type(case.op).input_arg]
        return np.moveaxis(raw(**dict(zip(names, values, strict=True)), **case.attributes), -1, 1)

    inputs = [moved(x) if isinstance(x, list) else x for x in case.inputs]
    inputs[slot] = np.moveaxis(images, -1, 1).copy()
    attributes = {
        name: moved(value, len(value) // images.ndim) if isinstance(value, list) else value
        for name, value in case.attributes.items()
    }
    attributes["data_format"] = "NCHW" if images.ndim == 4 else "NCDHW"
    return replace(case, inputs=inputs, attributes=attributes, reference=reference)


VOLUMES = floats(2, 4, 5, 6, 3)
STRIDES_3D = {"strides": [1, 1, 2, 3, 1], "padding": "SAME"}

CHANNELS_FIRST = [
    channels_first(op("Conv2D", IMAGES, FILTER, strides=[1, 2, 3, 1], padding="SAME")),
    channels_first(
        op(
            "Conv2D",
            IMAGES,
            FILTER,
            strides=[1, 1, 1, 1],
            dilations=[1, 2, 1, 1],
            padding="EXPLICIT",
            explicit_paddings=[0, 0, 2, 1, 0, 1, 0, 0],
        )
    ),
    channels_first(op("Conv3D", VOLUMES, weights(2, 3, 2, 3, 4), **STRIDES_3D)),
    channels_first(op("DepthwiseConv2dNative", IMAGES, DEPTHWISE, **SAME)),
    channels_first(op("Conv2DBackpropInput", [2, 7, 8, 4], FILTER, floats(2, 4, 4, 6), **SAME), 2),
    *(channels_first(op(n, IMAGES, ksize=[1, 3, 2, 1], **SAME)) for n in ("MaxPool", "AvgPool")),
    channels_first(op("AvgPool3D", VOLUMES, ksize=[1, 2, 3, 2, 1], **STRIDES_3D)),
    channels_first(op("DepthToSpace", floats(2, 3, 4, 8), block_size=2)),
    channels_first(op("SpaceToDepth", floats(2, 4, 6, 3), block_size=2)),
]


def _prelu(_tf: Any, x: Any, alpha: Any) -> np.ndarray:
    return np.where(x > 0, x, x * alpha)


def _conv(tf: Any, x: Any, kernel: Any) -> np.ndarray:
    return tf.nn.conv2d(x, kernel, **SAME).numpy()


def _depthwise(tf: Any, x: Any, kernel: Any) -> np.ndarray:
    return tf.nn.depthwise_conv2d(x, kernel, **SAME).numpy()


def _fused(name: str, kernel: Const, steps: str, *arguments: Const) -> Node:
    options = {"num_args": len(arguments), "fused_ops": steps.split()}
    return op(name, IMAGES, kernel, *arguments, **options, **SAME)


FUSED = [
    op("Prelu", IMAGES, weights(1, 1, 4)).like(_prelu),
    *(
        _fused(name, DEPTHWISE, "BiasAdd Relu6", weights(8)).like(
            lambda tf, x, kernel, bias: tf.nn.relu6(_depthwise(tf, x, kernel) + bias)
        )
        for name in ("FusedDepthwiseConv2dNative", "_FusedDepthwiseConv2dNative")
    ),
    _fused("FusedDepthwiseConv2dNative", DEPTHWISE, "NoOp Prelu", weights(8)).like(
        lambda tf, x, kernel, alpha: _prelu(tf, _depthwise(tf, x, kernel), alpha)
    ),
    *(
        _fused("_FusedConv2D", FILTER, "BiasAdd Prelu", weights(6), alpha).like(
            lambda tf, x, kernel, bias, alpha: _prelu(tf, _conv(tf, x, kernel) + bias, alpha)
        )
        for alpha in (weights(1, 1, 6), weights(4, 4, 6), weights(4, 1))
    ),
    _fused("_FusedConv2D", FILTER, "BiasAdd Add Sigmoid", weights(6), weights(2, 4, 4, 6)).like(
        lambda tf, x, kernel, bias, other: tf.sigmoid(_conv(tf, x, kernel) + bias + other)
    ),
    _fused("_FusedConv2D", FILTER, "BiasAdd Frob", weights(6)).fails("fused step 'Frob'"),
    *(
        op("_FusedMatMul", floats(3, 4), weights(4, 5), weights(5), fused_ops=["BiasAdd", s]).like(
            lambda tf, a, b, bias, s=s: tf.nn.gelu(a @ b + bias, approximate=s != "GeluExact")
        )
        for s in ("GeluExact", "GeluApproximate")
    ),
]

# TF.js narrows constants, and leaves the attributes as they were.
LONG = i64([2**40, -3])
NARROWED = [
    op("AddV2", LONG, 5).like(lambda _, x, y: x + y),
    op("Mul", 2, LONG, T="int64").like(lambda _, x, y: x.astype("int64") * y),
    op("Less", 7, LONG, T="int64").like(lambda _, x, y: x.astype("int64") < y),
    op("ConcatV2", [1], LONG, 0, T="int64").like(lambda _, x, y, axis: np.concatenate([x, y])),
    op("Pack", 1, i64(2**40), T="int64").like(lambda _, x, y: np.stack([x, y])),
    op("Range", 0, i64(3), 1, Tidx="int64").like(lambda *_: i64([0, 1, 2])),
    op("Fill", i32([2]), 3, T="int64").like(lambda *_: i64([3, 3])),
    op("SelectV2", np.array([True, False]), LONG, 0).like(lambda *_: i64([2**40, 0])),
    op("Sub", np.array([1e-9]), Const(f32(1))).like(lambda _, x, y: x - y).within(1e-12),
]

CASES = [*CHANNELS_FIRST, *FUSED, *NARROWED]
