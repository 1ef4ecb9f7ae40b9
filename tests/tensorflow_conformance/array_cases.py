"""Shapes, slices, lookups and searches."""

from typing import Any

import numpy as np

from tensorflow_conformance.case import Const, Node, bools, f32, floats, i32, i64, ints, op

X = floats(3, 4)
CUBE = floats(3, 4, 5)
IMAGES = floats(2, 4, 6, 8)
NONE = Const(i32([]))

SHAPES = [
    op("Shape", CUBE),
    op("Shape", f32(1), out_type="int64"),
    op("ShapeN", CUBE, X),
    op("Size", CUBE),
    op("Rank", CUBE),
    op("BroadcastArgs", i32([2, 1, 3]), [4, 1]),
    op("Reshape", CUBE, [-1, 10]),
    op("Reshape", CUBE, i64([2, 30])),
    op("Reshape", floats(1, 1), NONE),
    op("Reshape", floats(0, 6), [-1, 3]),
    op("Reshape", floats(0, 6), [0, -1, 2]),
    op("Reshape", CUBE, [-1, 7]).fails("cannot reshape [3,4,5] to [-1,7]"),
    op("Reshape", CUBE, [-1, -1]).fails("cannot reshape"),
    op("Squeeze", floats(1, 3, 1, 2)),
    op("Squeeze", floats(1, 3, 1, 2), squeeze_dims=[-2]),
    op("Squeeze", X, squeeze_dims=[0]).fails("cannot squeeze axis 0"),
    *(op("ExpandDims", X, axis) for axis in (0, -1, [1])),
    op("ExpandDims", X, 3).fails("cannot insert axis 3"),
    op("EnsureShape", X, shape=[None, 4]),
    op("EnsureShape", X, shape=[None, 5]).fails("expected the shape [-1,5]"),
    op("BroadcastTo", floats(3, 1), [2, 3, 4]),
    op("BroadcastTo", X, [3, 5]).fails("cannot broadcast"),
    *(op("Tile", X, counts) for counts in ([2, 3], [1, 1], [0, 2], i32([1, 2]))),
    op("Tile", X, [1, -1]).fails("0 or more"),
    op("Transpose", CUBE, [2, 0, 1]),
    op("Transpose", CUBE, [0, 0, 1]).fails("not an order"),
    op("ConjugateTranspose", X, [1, 0]),
    op("InvertPermutation", i32([2, 0, 3, 1])),
    op("InvertPermutation", i32([1, 1, 0])).fails("outside"),
    *(op(name, X) for name in ("StopGradient", "PreventGradient", "ZerosLike", "OnesLike")),
    op("CheckNumerics", X, message="x"),
    op("Fill", [2, 3], f32(1.5)),
    op("Fill", i32([2, 0]), True),
    op("Fill", i32([2, -3]), 1.0).fails("negative"),
    op("Empty", i32([2, 3]), dtype="float32", init=True),
    op("Range", i32(2), 11, 3),
    op("Range", f32(1), -1.0, -0.3),
    op("Range", i64(4), i64(4), i64(1)),
    op("Range", i32(0), 5, 0).fails("0"),
    *(op("LinSpace", f32(-1), 2.0, count) for count in (7, 1)),
    op("OneHot", ints(2, 5, low=-1, high=5, dtype="int64"), 4, f32(2), f32(-1)),
    op("OneHot", ints(2, 5, low=0, high=3), 3, 1, 0, axis=1),
    op("OneHot", i32([0]), -1, 1, 0).fails("depth"),
    op("ConcatV2", X, floats(3, 0), floats(3, 2), -1),
    op("ConcatV2", X, floats(2, 2), 0).fails("cannot join"),
    op("Concat", 0, X, floats(1, 4)),
    op("Pack", X, -X, axis=-1),
    op("Pack", i32(1), 2, i32(3)),
    op("Unpack", CUBE, num=3),
    op("Unpack", CUBE, num=4, axis=-2),
    op("Unpack", CUBE, num=2).fails("expected 2 entries"),
    op("Split", -1, X, num_split=2),
    op("Split", 0, X, num_split=2).fails("2 equal parts"),
    op("SplitV", CUBE, [1, -1, 0, 2], 2, num_split=4),
    op("SplitV", CUBE, [1, 2], 2, num_split=2).fails("parts of [1,2]"),
]


def subscripted(
    key: Any, *rest: Any, name: str = "StridedSlice", bounds: Any = Const, x: Any = CUBE
) -> Node:
    """`x[key]`, encoded as TensorFlow does."""
    masks = dict.fromkeys(("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0)
    rows = []
    for place, part in enumerate(key if isinstance(key, tuple) else (key,)):
        if isinstance(part, slice):
            rows.append((part.start or 0, part.stop or 0, 1 if part.step is None else part.step))
            masks["begin"] |= (part.start is None) << place
            masks["end"] |= (part.stop is None) << place
        elif isinstance(part, int):
            rows.append((part, part + 1, 1))
            masks["shrink_axis"] |= 1 << place
        else:
            rows.append((0, 0, 1))
            masks["new_axis" if part is None else "ellipsis"] |= 1 << place
    begin, end, strides = (i32(column) for column in zip(*rows, strict=True))
    attributes = {f"{mask}_mask": bits for mask, bits in masks.items()}
    return op(name, x, bounds(begin), bounds(end), Const(strides), *rest, **attributes)


_KEYS = [
    np.s_[1:3, ::2, 1:-1],
    np.s_[1],
    np.s_[-1, :, -2],
    np.s_[..., 2],
    np.s_[None, 1, ..., None, ::-1],
    np.s_[:, None, 3:0:-2, ..., -99:99],
    np.s_[2:1, 99:, :-99:-1],
    np.s_[0, 1, 2, ...],
]

SLICES = [
    *(subscripted(key, bounds=bounds) for key in _KEYS for bounds in (Const, np.array)),
    subscripted(np.s_[3]).fails("index 3 is outside"),
    subscripted(np.s_[-4], bounds=np.array).fails("index -4 is outside"),
    subscripted(np.s_[::0]).fails("is zero"),
    subscripted(np.s_[0, 0, 0, 0]).fails("4 subscripts"),
    subscripted(np.s_[..., 0, ...]).fails("one ellipsis"),
    subscripted(np.s_[1:, 2, ::-2], floats(2, 3), name="TensorStridedSliceUpdate"),
    op("Slice", CUBE, [1, 0, 2], [2, -1, 2]),
    op("Slice", CUBE, i32([1, 0, 2]), [2, 4, -1]),
    op("Slice", CUBE, [3, 0, 0], [0, 1, 1]),
    op("Slice", CUBE, [2, 0, 0], [2, 1, 1]).fails("cannot take 2 entries"),
    op("Slice", CUBE, i32([2, 0, 0]), [2, 1, 1]).fails("index 3 is outside"),
    op("Pad", X, [[1, 0], [2, 3]]),
    op("Pad", ints(0, 2), i32([[1, 1], [0, 0]])),
    op("Pad", X, [[0, 0], [-1, 0]]).fails("neither negative"),
    op("PadV2", X, [[0, 2], [1, 0]], f32(7)),
    op("MirrorPad", X, [[2, 1], [0, 3]], mode="REFLECT"),
    op("MirrorPad", X, [[3, 1], [0, 4]], mode="SYMMETRIC"),
    op("MirrorPad", X, [[3, 0], [0, 0]], mode="REFLECT").fails("too short"),
    op("ReverseV2", CUBE, [0, -1]),
    op("ReverseV2", floats(0, 2), [0]),
    op("ReverseV2", CUBE, [0, 0]).fails("repeated"),
    op("Reverse", CUBE, [False, True, True]),
    op("ReverseSequence", CUBE, i64([4, 0, 2]), seq_dim=1),
    op("ReverseSequence", CUBE, i32([3, 0, 2, 1, 2]), seq_dim=0, batch_dim=2),
    op("ReverseSequence", CUBE, i64([5, 0, 2]), seq_dim=1).fails("index 5"),
    op("Roll", CUBE, [-7, 1, 1], [2, 0, -3]),
    op("Roll", X, i32(1), 1),
    *(op(name, IMAGES, block_size=2) for name in ("SpaceToDepth", "DepthToSpace")),
    op("SpaceToDepth", IMAGES, block_size=4).fails("do not divide"),
    op("SpaceToBatchND", IMAGES, [3, 2], [[1, 1], [0, 2]]),
    op("SpaceToBatchND", CUBE, [2], [[2, 0]]),
    op("SpaceToBatchND", CUBE, [3], [[0, 0]]).fails("do not divide"),
    op("SpaceToBatchND", CUBE, [0], [[0, 0]]).fails("blocks of [0]"),
    op("BatchToSpaceND", floats(12, 2, 3, 2), [3, 2], [[1, 1], [0, 2]]),
    op("BatchToSpaceND", CUBE, [2], [[0, 0]]).fails("do not divide"),
    op("SpaceToBatch", IMAGES, [[1, 1], [0, 2]], block_size=2),
    op("BatchToSpace", floats(8, 2, 3, 2), [[1, 0], [0, 2]], block_size=2),
]

TWICE = i32([[2, 1], [0, 3], [2, 1]])
REPEATS = i32([4, 1, 4, 7, 1, 4, 0])

LOOKUPS = [
    op("Gather", CUBE, i32([[2, 0], [2, 2]])),
    op("GatherV2", CUBE, i64([3, 0, 3, 1, 1, 2]), 1),
    op("GatherV2", CUBE, i32(4), -1),
    op("GatherV2", CUBE, i32([]), 0),
    op("GatherV2", CUBE, ints(3, 2, 2, low=0, high=4), 1, batch_dims=1),
    op("GatherV2", CUBE, ints(3, 2, low=0, high=5), 2, batch_dims=1),
    op("GatherV2", CUBE, ints(3, 4, 2, low=0, high=5), 2, batch_dims=-1),
    op("GatherV2", CUBE, i32([3]), 0).fails("index 3 is outside [0, 3)"),
    op("GatherV2", CUBE, i32([-1]), 0).fails("index -1 is outside"),
    op("GatherNd", CUBE, TWICE),
    op("GatherNd", CUBE, i64([2, 3, 4])),
    op("GatherNd", X, ints(2, 0)),
    op("GatherNd", CUBE, i32([[0, 4]])).fails("index 4 is outside [0, 4)"),
    op("ScatterNd", TWICE, floats(3, 5), [3, 4, 5]),
    op("ScatterNd", TWICE, floats(3), [2, 4]).fails("index 2 is outside"),
    op("TensorScatterUpdate", CUBE, TWICE[:2], floats(2, 5)),
    op("TensorScatterUpdate", CUBE, TWICE, floats(2, 5)).fails("expected updates"),
    *(op(f"TensorScatter{k}", CUBE, TWICE, floats(3, 5)) for k in ("Add", "Sub", "Max", "Min")),
    op("SparseToDense", i32([[0, 1], [2, 3]]), [3, 4], floats(2), f32(-1)),
    op("SparseToDense", i32([1, 3]), [5], 7, 0),
    op("SparseToDense", i32(1), [3], 7, 0),
    op("SparseReshape", i64([[0, 1], [2, 3]]), i64([3, 4]), i64([2, -1, 3])),
    op("SparseFillEmptyRows", i64([[3, 1], [0, 2], [3, 0]]), floats(3), i64([5, 4]), f32(9)),
    op("DynamicPartition", CUBE, ints(3, 4, low=0, high=3), num_partitions=4),
    op("DynamicPartition", X, i32([0, 2, 1]), num_partitions=2).fails("index 2"),
    op("DynamicStitch", i32([3, 0]), i32(1), i32([[2]]), floats(2, 2), floats(2), floats(1, 1, 2)),
    op("DynamicStitch", i32([0, 1, 2]), i32([1]), ints(3), i32([77])),
    op("ParallelDynamicStitch", i32([2, 0]), i32([1]), floats(2), floats(1)),
    *(op("Where", x) for x in (bools(3, 4), f32([0, 2, 0, np.nan]), i32([0, 0]))),
    op("Unique", REPEATS),
    op("Unique", f32([]), out_idx="int64"),
    op("UniqueV2", TWICE, [0]),
    op("UniqueWithCounts", REPEATS.astype("float32")),
    op("UniqueWithCountsV2", REPEATS, NONE),
    *(op("ListDiff", REPEATS, i32(others)) for others in ([7, 4, 9], [])),
    *(
        op(name, np.sort(ints(2, count)), ints(2, 20, low=-10, high=11))
        for name in ("LowerBound", "UpperBound")
        for count in (7, 8)
    ),
    op("Bucketize", f32([[-5, 0, 0.5], [1, 10, np.inf]]), boundaries=[0.0, 1.0, 1.0, 10.0]),
    op("TopKV2", CUBE, 3),
    op("TopKV2", REPEATS, i32(4), index_type="int64"),
    op("TopKV2", X, 0),
    op("TopKV2", X, 5).fails("cannot choose 5"),
    *(op("NthElement", CUBE, 1, reverse=reverse) for reverse in (False, True)),
    op("InTopKV2", f32([[1, 2, 2], [1, 2, 3], [1, np.nan, 0], [1, 2, 3]]), i32([2, 1, 0, 7]), 1),
    op("InTopK", floats(6, 4), ints(6, low=0, high=4), k=2),
]

CASES = [*SHAPES, *SLICES, *LOOKUPS]
