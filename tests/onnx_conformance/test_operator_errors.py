"""A node that is wrong, or is given wrong inputs, is refused with a message that says why."""

import numpy as np
import pytest
from onnx import TensorProto

from onnx_conformance.graphs import floats, int64
from onnx_conformance.one_node import OneNode, Stored, node
from onnx_conformance.serving import Server

CUBE = floats(2, 3, 4)
IMAGES = floats(2, 4, 7, 9)
FILTERS = Stored(floats(4, 4, 3, 3))
HUGE = np.iinfo(np.int64).max
ONES = [1.0] * 4

AT_LOAD = [
    (node("Cast", 19, CUBE, to=99), "element type number 99 is not supported"),
    (node("Conv", 11, IMAGES, FILTERS, group=0), "'group': expected 1 to"),
    (node("Conv", 11, IMAGES, FILTERS, auto_pad="SAME"), "found 'SAME'"),
    (node("MaxPool", 12, IMAGES), "'kernel_shape' is missing"),
    (node("Resize", 13, IMAGES, None, ONES, mode="area"), "nearest | linear | cubic"),
    (node("Einsum", 12, CUBE, equation="i.j->"), "'equation' is malformed"),
    (node("Split", 18, CUBE, outputs=2, num_outputs=HUGE), "the node has 2 outputs"),
    (node("RNN", 14, CUBE, CUBE, CUBE, activations=["Gelu"]), "activation 'Gelu'"),
    (node("BatchNormalization", 15, IMAGES, *[ONES] * 4, training_mode=1), "training mode"),
    (node("Pack", 29, CUBE, radix=3, group_size=HUGE), "does not fit in 63 bits"),
]

WHEN_ASKED = [
    (node("Add", 14, CUBE, floats(5)), "do not broadcast"),
    (node("Reshape", 14, CUBE, int64([5, -1])), "cannot reshape [2,3,4] to [5,-1]"),
    (node("Reshape", 14, CUBE, int64([HUGE, HUGE, -1])), "too large"),
    (node("Expand", 13, CUBE, int64([2**36, 1, 1, 1])), "limit"),
    (node("ConstantOfShape", 9, int64([2**40])), "limit"),
    (node("ConstantOfShape", 9, int64([-1])), "negative size"),
    (node("Tile", 13, CUBE, int64([1, HUGE, 1])), "too large"),
    (node("Squeeze", 13, CUBE, int64([1])), "cannot squeeze axis 1"),
    (node("Unsqueeze", 13, CUBE, int64([1, -4])), "axis 1 is repeated"),
    (node("ReduceSum", 13, CUBE, int64([3])), "no axis 3"),
    (node("Slice", 13, CUBE, [0], [1], [0], int64([0])), "the step along axis 0 is 0"),
    (node("Split", 13, CUBE, int64([HUGE, HUGE]), outputs=2), "do not add up"),
    (node("Split", 13, CUBE, outputs=2, axis=1), "cannot split 3 entries evenly"),
    (node("Pad", 13, CUBE, int64([0, 0, HUGE, 0, 0, HUGE])), "cannot pad axis 2"),
    (node("Pad", 13, CUBE, int64([1, 1])), "two pads for each of 3 axes"),
    (node("Gather", 13, CUBE, int64([2])), "index 2 is outside [-2, 2)"),
    (node("GatherND", 13, CUBE, int64([[0, 3]])), "index 3 is outside [-3, 3)"),
    (node("ScatterElements", 18, CUBE, int64([[[4]]]), [[[1.0]]], axis=2), "index 4 is outside"),
    (node("Compress", 11, CUBE, np.ones(3, bool), axis=0), "index 2 is outside"),
    (node("TopK", 11, CUBE, int64([5]), outputs=2), "cannot choose 5 entries"),
    (node("Range", 11, int64(0), int64(1), int64(0)), "the step of a range is 0"),
    (node("Range", 11, int64(-HUGE), int64(HUGE), int64(1)), "a range cannot have"),
    (node("Range", 11, int64(0), int64(2**40), int64(1)), "limit"),
    (node("Resize", 13, IMAGES, None, np.float32([1, 1, np.nan, 1])), "a scale of nan"),
    (node("Resize", 13, IMAGES, None, None, int64([2, 4, 2**30, 9])), "limit of 4194304"),
    (node("Concat", 13, floats(1, 1, 4), CUBE, axis=1), "cannot join"),
    (node("Conv", 11, IMAGES, FILTERS, strides=[1, 0]), "expected strides of 2 numbers"),
    (node("Conv", 11, IMAGES, FILTERS, kernel_shape=[3, 2]), "a kernel of [3,3]"),
    (node("Conv", 11, IMAGES, FILTERS, [1.0]), "each of 4 channels"),
    (node("Conv", 11, IMAGES.astype(float), IMAGES.astype(float)), "found float64"),
    (node("MaxPool", 12, IMAGES, kernel_shape=[8, 1]), "the input is too small"),
    (node("MaxUnpool", 11, CUBE, np.full(CUBE.shape, 99), kernel_shape=[2]), "index 99"),
    (node("RoiAlign", 16, IMAGES, floats(1, 4), int64([2])), "index 2 is outside [0, 2)"),
    (node("GRU", 14, CUBE, floats(1, 6, 5), floats(1, 6, 2)), "expected W of [1,6,4]"),
    (node("RNN", 14, CUBE, floats(1, 2, 4), floats(1, 2, 2), None, np.int32([1, 3, 1])), "index 3"),
    (node("Dropout", 13, CUBE, 0.5, np.array(True)), "training mode"),
    (node("BitCast", 26, CUBE, to=TensorProto.INT32), "the bits of float32 as int32"),
]


def label(value: OneNode | str) -> str:
    return value.label if isinstance(value, OneNode) else ""


@pytest.mark.parametrize(("case", "text"), AT_LOAD, ids=label)
def test_refused_at_load(server: Server, case: OneNode, text: str):
    assert text in server.refusal(case.model)


@pytest.mark.parametrize(("case", "text"), WHEN_ASKED, ids=label)
def test_refused_when_asked(server: Server, case: OneNode, text: str):
    assert text in server.refusal(case.model, case.inputs)
