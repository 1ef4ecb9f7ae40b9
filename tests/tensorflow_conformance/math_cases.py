"""Element-wise operators, reductions and products."""

import numpy as np

from tensorflow_conformance.case import (
    Const,
    bools,
    f32,
    floats,
    i32,
    i64,
    ints,
    op,
    positive,
    weights,
)

X = floats(3, 4)
Y = floats(4, seed=1)
WIDE = floats(5, 4, low=-9, high=9)
CUBE = floats(2, 3, 4)
SPECIAL = f32([0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, np.inf, -np.inf, np.nan])
WITH_ZEROS = f32([0, 2, 0, -3])
DIVISORS = i32([3, -3, 7, -1])
EDGES = np.array([-128, -77, -1, 0, 1, 77, 127], "int8")

_OF_ANY = """Abs Neg Sign Square Relu Relu6 Elu Selu LeakyRelu Softplus Softsign Sigmoid Tanh Sin
Cos Atan Sinh Cosh Asinh Exp Expm1 Floor Ceil Round Rint Erf Erfc"""
_OF_TWO = """Add AddV2 Sub Mul RealDiv Div FloorDiv FloorMod Mod TruncateMod TruncateDiv Maximum
Minimum SquaredDifference"""
_COMPARISONS = "Equal NotEqual Less LessEqual Greater GreaterEqual"

ELEMENTWISE = [
    *(op(name, WIDE) for name in _OF_ANY.split()),
    *(op(name, WIDE.astype("float64")).within(1e-7) for name in _OF_ANY.split()[::3]),
    *(op(name, SPECIAL) for name in ("Round", "Floor", "Sign", "IsNan", "IsInf", "IsFinite")),
    *(op(name, ints(6)) for name in ("Abs", "Neg", "Sign", "Square", "Relu", "Relu6", "Invert")),
    *(
        op(name, positive(6))
        for name in ("Log", "Log1p", "Sqrt", "Rsqrt", "Reciprocal", "Inv", "Lgamma")
    ),
    *(
        op(name, floats(6, low=0.05, high=0.95))
        for name in ("Tan", "Asin", "Acos", "Atanh", "Erfinv", "Ndtri")
    ),
    op("Acosh", positive(6) + 1),
    op("LeakyRelu", X, alpha=1.5),
    op("Tanh", X.astype("float16")).within(2e-3),
    op("Invert", EDGES.astype("uint8")),
    op("LogicalNot", bools(6)),
    *(op(name, WIDE, Y) for name in _OF_TWO.split()),
    *(op(name, ints(5, 4), DIVISORS) for name in _OF_TWO.split() if name != "RealDiv"),
    op("AddV2", i64([2**53 + 1]), Const(i64(2**60 + 1))),
    op("Mul", floats(2, 1, 3), floats(4, 1)),
    op("Mul", floats(0, 3), floats(3)),
    op("AddV2", X, floats(3)).fails("do not broadcast"),
    op("Pow", positive(3, 4), Y),
    op("Pow", ints(4), i32([0, 1, 2, 3])),
    op("Atan2", X, Y),
    op("DivNoNan", X, WITH_ZEROS),
    op("MulNoNan", X, WITH_ZEROS),
    op("MulNoNan", f32([np.inf, 1, np.nan, 2]), WITH_ZEROS),
    *(op(name, WITH_ZEROS, positive(4)) for name in ("Xdivy", "Xlogy", "Xlog1py")),
    *(op(name, WITH_ZEROS, f32([0, 1, -1, 2])) for name in ("Xdivy", "Xlogy", "Xlog1py")),
    *(op(name, ints(5, 4, low=0, high=3), i32([0, 1, 2, 1])) for name in _COMPARISONS.split()),
    *(op(name, SPECIAL[:, None], SPECIAL) for name in _COMPARISONS.split()),
    op("Equal", X, floats(3), incompatible_shape_error=False),
    op("NotEqual", X, floats(3), incompatible_shape_error=False),
    op("ApproximateEqual", f32([0, 0, 0]), f32([0, 5e-6, 2e-5])),
    op("ApproximateEqual", X, floats(3, 4, seed=1), tolerance=1.0),
    *(op(name, bools(3, 4), bools(4)) for name in ("LogicalAnd", "LogicalOr")),
    *(op(name, ints(3, 4), ints(4)) for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")),
    *(
        op(name, EDGES.astype(dtype)[:, None], np.array([0, 1, 3, 7, 40], dtype))
        for name in ("LeftShift", "RightShift")
        for dtype in ("int8", "uint8", "int32")
    ),
    op("AddN", X, X * 2, weights(3, 4)),
    op("AddN", X, Y).fails("of shape [3,4]"),
    op("ClipByValue", X, -0.5, 1.0),
    op("ClipByValue", X, floats(3, 4, high=0), positive(3, 4)),
    op("Select", bools(3, 4), X, -X),
    op("Select", bools(4), floats(4, 4), floats(4, 4, seed=1)),
    op("Select", np.array(False), X, -X),
    op("Select", bools(4), X, -X).fails("for each row"),
    op("SelectV2", bools(4), floats(4, 4), 0.0),
    *(op("Cast", WIDE, DstT=to) for to in ("float64", "int32", "int64", "bool", "float16")),
    op("Cast", ints(6, low=-300, high=300), DstT="uint8"),
    op("Cast", bools(6), DstT="float32"),
]

IDS = i32([0, 0, 2, 2, 2])
ROWS = floats(5, 3)

REDUCTIONS = [
    *(
        case
        for name in ("Sum", "Prod", "Mean", "Max", "Min", "EuclideanNorm")
        for case in (
            op(name, CUBE, [0, -1]),
            op(name, CUBE, 1, keep_dims=True),
            op(name, ints(3, 4), i32([1])),
            op(name, floats(2, 0), 1),
        )
    ),
    op("Sum", CUBE, Const(i32([]))),
    op("Sum", CUBE, [3]).fails("no axis 3"),
    op("Sum", CUBE, [1, -2]).fails("repeated"),
    op("Mean", ints(300, low=100, high=128, dtype="int8"), 0),
    *(op(name, ints(2, 0, dtype="int64"), 1) for name in ("Max", "Min")),
    *(op(name, x, 1) for name in ("All", "Any") for x in (bools(8, 2), bools(2, 0))),
    op("L2Loss", CUBE),
    *(op(name, ints(4, 9, low=0, high=3), -1) for name in ("ArgMax", "ArgMin")),
    op("ArgMax", CUBE, 0, output_type="int32"),
    op("ArgMax", floats(2, 0), 1).fails("cannot choose"),
    *(
        op(name, floats(2, 7, 2), 1, exclusive=exclusive, reverse=reverse)
        for name in ("Cumsum", "Cumprod")
        for exclusive in (False, True)
        for reverse in (False, True)
    ),
    op("Cumsum", ints(2, 5), -1),
    *(op(f"Segment{kind}", ROWS, IDS) for kind in ("Sum", "Prod", "Max", "Min", "Mean")),
    op("SegmentSum", floats(0, 3), i32([])),
    op("SegmentSum", ROWS, IDS[::-1].copy() + 1).fails("rise"),
    *(
        op(f"UnsortedSegment{kind}", data, i32([3, -1, 0, 3, 3]), 5)
        for kind in ("Sum", "Prod", "Max", "Min")
        for data in (positive(5, 2), ints(5))
    ),
    op("UnsortedSegmentMax", ints(6, 7, 2), ints(6, 7, low=0, high=3, dtype="int64"), 3),
    op("UnsortedSegmentSum", ROWS, IDS, 2).fails("index 2 is outside"),
    *(
        op(f"SparseSegment{kind}{suffix}", ROWS, i32([4, 1, 1, 0, 3]), IDS, *count)
        for kind in ("Sum", "Mean", "SqrtN")
        for suffix, count in (("", ()), ("WithNumSegments", (5,)))
    ),
    op("Bincount", ints(20, low=0), 6, floats(20)),
    op("Bincount", ints(20, low=0), 6, Const(i32([]))),
    op("Bincount", i32([1, -1]), 6, Const(i32([]))).fails("index -1"),
    op("DenseBincount", ints(3, 9, low=0), 6, floats(3, 9)),
    op("DenseBincount", ints(9, low=0), 6, Const(f32([])), binary_output=True),
]

BIAS = weights(5)

PRODUCTS = [
    op("MatMul", X, weights(4, 5)),
    op("MatMul", floats(4, 3), floats(5, 4), transpose_a=True, transpose_b=True),
    op("MatMul", ints(3, 4), ints(5, 4), transpose_b=True),
    op("MatMul", X.astype("float64"), floats(4, 2, dtype="float64")).within(1e-12),
    op("MatMul", floats(3, 0), floats(0, 2)),
    op("MatMul", X, X).fails("cannot multiply"),
    *(
        op("_FusedMatMul", X, weights(4, 5), BIAS, fused_ops=["BiasAdd", *steps])
        for steps in ([], ["Relu"], ["Relu6"], ["Elu"], ["LeakyRelu"], ["Tanh"], ["Sigmoid"])
    ),
    op("BatchMatMul", CUBE, floats(2, 4, 5)),
    op("BatchMatMulV2", floats(2, 1, 4, 3), floats(3, 5, 4), adj_x=True, adj_y=True),
    op("BatchMatMulV3", CUBE, floats(4, 5), Tout="float32"),
    op("Einsum", CUBE, floats(4, 2, 5), equation="abc,cde->abde"),
    op("Einsum", floats(2, 3, 2, 4), floats(2, 5, 2, 4), equation="aecd,abcd->acbe"),
    op("Einsum", floats(2, 1, 3, 4), floats(5, 4, 2), equation="...ij,...jk->...ik"),
    op("Einsum", floats(3, 3, 2), equation="iij->ji"),
    op("Einsum", X, X, equation="ij,jk->ik").fails("broadcast"),
    op("Cross", floats(4, 3), floats(4, 3, seed=1)),
    *(op("MatrixBandPart", CUBE, *band) for band in ((-1, 0), (0, -1), (1, 2), (0, 0))),
    op("MatrixBandPart", CUBE, i64(1), i64(-1)),
    op("Diag", floats(2, 3)),
    op("DiagPart", floats(2, 3, 2, 3)),
    op("MatrixDiag", X),
    op("MatrixDiagV2", X, 0, -1, -1, 0.0),
    *(op("MatrixDiagV3", X, *sizes, 7.0) for sizes in ((1, -1, -1), (-1, -1, 6))),
    op("MatrixDiagV3", Const(X), 0, 6, 4, f32(7)),
    op("MatrixDiagV3", X, 0, 2, 2, 0.0).fails("a diagonal of shape"),
    op("MatrixDiagPart", CUBE),
    op("MatrixDiagPartV2", CUBE, 2, 0.0),
    op("MatrixDiagPartV3", CUBE, [-1, -1], 0.0),
    op("MatrixSetDiag", CUBE, floats(2, 3)),
    op("MatrixSetDiagV2", CUBE, floats(2, 2), 2),
    op("MatrixSetDiagV3", CUBE, floats(2, 2), -1),
]

CASES = [*ELEMENTWISE, *REDUCTIONS, *PRODUCTS]
