"""The layers of networks, and operators on images, boxes and sound."""

from dataclasses import replace

import numpy as np

from tensorflow_conformance.case import (
    Const,
    complexes,
    f32,
    floats,
    i32,
    i64,
    ints,
    op,
    positive,
    weights,
)

IMAGES = floats(2, 7, 8, 4)
VOLUMES = floats(2, 4, 5, 6, 3)
FILTER = weights(3, 2, 4, 6)
DEPTHWISE = weights(3, 3, 4, 2)
ONES = [1, 1, 1, 1]
STRIDES = [1, 2, 3, 1]
PADDINGS = ("SAME", "VALID")
SAME = {"strides": STRIDES, "padding": "SAME"}
EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 1, 0, 1, 0, 0]}
STATISTICS = (weights(4), weights(4, seed=1), weights(4, seed=2), Const(positive(4)))
EMPTY = Const(f32([]))

WINDOWS = [
    *(
        op(name, IMAGES, kernel, padding=padding, **window)
        for name, kernel in (("Conv2D", FILTER), ("DepthwiseConv2dNative", DEPTHWISE))
        for padding in PADDINGS
        for window in ({"strides": ONES}, {"strides": [1, 2, 2, 1]})
    ),
    op("Conv2D", IMAGES, FILTER, strides=ONES, padding="SAME", dilations=[1, 2, 3, 1]),
    op("Conv2D", IMAGES, floats(3, 2, 4, 6), strides=STRIDES, **EXPLICIT),
    op("Conv2D", IMAGES, weights(3, 3, 2, 6), **SAME),
    op("Conv2D", floats(0, 7, 8, 4), FILTER, **SAME),
    op("Conv2D", IMAGES, weights(3, 3, 3, 6), **SAME).fails("expected images with 3 channels"),
    op("Conv2D", IMAGES, FILTER, strides=[1, 0, 1, 1], padding="SAME").fails("'strides'"),
    op("Conv2D", IMAGES, FILTER, strides=[2, 1, 1, 1], padding="SAME").fails("for the batch"),
    op("Conv2D", IMAGES, weights(9, 1, 4, 1), strides=ONES, padding="VALID").fails("too small"),
    op("Conv2D", IMAGES[0], FILTER, **SAME).fails("images with 4 axes"),
    op("DepthwiseConv2dNative", IMAGES, DEPTHWISE, strides=ONES, **EXPLICIT),
    op("Conv3D", VOLUMES, weights(2, 3, 2, 3, 4), strides=[1, 1, 2, 2, 1], padding="SAME"),
    *(
        op("_FusedConv2D", IMAGES, FILTER, weights(6), num_args=1, fused_ops=steps, **SAME)
        for steps in (["BiasAdd", "Relu6"], ["BiasAdd"], ["BiasAdd", "LeakyRelu"])
    ),
    op(
        "_FusedConv2D",
        IMAGES,
        weights(3, 3, 4, 4),
        *STATISTICS,
        num_args=4,
        fused_ops=["FusedBatchNorm", "Relu"],
        **SAME,
    ),
    op("Conv2DBackpropInput", [2, 7, 8, 4], FILTER, floats(2, 4, 3, 6), **SAME),
    op("Conv2DBackpropInput", i32([7, 8]), FILTER, floats(2, 4, 3, 6), **SAME),
    *(
        op("Conv2DBackpropInput", [2, 8, 9, 4], FILTER, floats(2, *size, 6), **window)
        for size, window in (
            ((3, 3), {"strides": STRIDES, "padding": "VALID"}),
            ((5, 3), {"strides": STRIDES, **EXPLICIT}),
        )
    ),
    op(
        "Conv2DBackpropInput",
        [1, 8, 8, 4],
        weights(1, 1, 4, 6),
        floats(1, 4, 3, 6),
        **SAME,
    ),
    op("Conv2DBackpropInput", [2, 9, 8, 4], FILTER, floats(2, 4, 3, 6), **SAME).fails("[5,3]"),
    op(
        "Conv3DBackpropInputV2",
        [2, 4, 5, 6, 3],
        weights(2, 3, 2, 3, 4),
        floats(2, 4, 3, 3, 4),
        strides=[1, 1, 2, 2, 1],
        padding="SAME",
    ),
    op(
        "DepthwiseConv2dNativeBackpropInput",
        [2, 7, 8, 4],
        DEPTHWISE,
        floats(2, 4, 4, 8),
        strides=[1, 2, 2, 1],
        padding="SAME",
    ),
    *(
        op(name, IMAGES, ksize=[1, 3, 4, 1], strides=STRIDES, padding=padding)
        for name in ("MaxPool", "AvgPool", "MaxPoolWithArgmax")
        for padding in PADDINGS
    ),
    op("MaxPool", IMAGES, ksize=[1, 3, 2, 1], strides=STRIDES, **EXPLICIT),
    op("MaxPool", ints(1, 4, 4, 2, dtype="int8"), ksize=[1, 2, 2, 1], **SAME),
    op("MaxPoolV2", IMAGES, [1, 3, 2, 1], STRIDES, padding="SAME"),
    op("MaxPoolWithArgmax", IMAGES, ksize=[1, 2, 2, 1], include_batch_in_index=True, **SAME),
    *(
        op(name, VOLUMES, ksize=[1, 2, 3, 2, 1], strides=[1, 1, 2, 2, 1], padding="SAME")
        for name in ("MaxPool3D", "AvgPool3D")
    ),
    *(
        case
        for padding in PADDINGS
        for window in [{"strides": STRIDES, "rates": [1, 2, 1, 1], "padding": padding}]
        for case in (
            op("Dilation2D", IMAGES, weights(3, 2, 4), **window),
            op("ExtractImagePatches", IMAGES, ksizes=[1, 3, 2, 1], **window),
        )
    ),
]

LSTM = (floats(2, 3), floats(2, 3, seed=1), weights(7, 12), *(weights(3, seed=s) for s in range(3)))
LSTM_BIAS = weights(12)
STEPS = floats(5, 2, 4)
QUANTISED = floats(40, 3, low=-7, high=7)

LAYERS = [
    op("BiasAdd", IMAGES, weights(4)),
    op("BiasAdd", IMAGES, floats(7), data_format="NCHW"),
    op("BiasAdd", IMAGES, floats(1)).fails("a bias of shape [4]"),
    op("BiasAddV1", floats(3, 4), weights(4)),
    *(
        op(name, floats(2, 3, 5, dtype=dtype)).within(tolerance)
        for name in ("Softmax", "LogSoftmax")
        for dtype, tolerance in (("float32", 1e-5), ("float64", 1e-12), ("float16", 2e-3))
    ),
    *(
        op(name, IMAGES[:1], *size, [[0, 0], [2, 1], [1, 3], [0, 0]], FILTER, mode=mode, **more)
        for name, size, resizing in (
            ("FusedPadConv2D", [], {}),
            ("FusedResizeAndPadConv2D", [[11, 5]], {}),
            ("FusedResizeAndPadConv2D", [[4, 13]], {"resize_align_corners": True}),
        )
        for mode, more in (
            ("REFLECT", {"strides": [1, 1, 1, 1], "padding": "VALID"} | resizing),
            ("SYMMETRIC", SAME | resizing),
        )
    ),
    # TensorFlow's fused kernel may answer for every image with the first one's result.
    op(
        "FusedPadConv2D", IMAGES, [[0, 0], [2, 1], [1, 3], [0, 0]], FILTER, mode="REFLECT", **SAME
    ).like(
        lambda tf, x, widths, kernel: tf.nn.conv2d(tf.pad(x, widths, "REFLECT"), kernel, **SAME)
    ),
    *(
        op("CTCGreedyDecoder", floats(9, 4, 3), i32([9, 0, 4, 7]), **attributes)
        for attributes in (
            {},
            {"merge_repeated": True},
            {"merge_repeated": True, "blank_index": 0},
            {"blank_index": -2},
        )
    ),
    op("CTCGreedyDecoder", floats(3, 2, 1), i32([3, 2])),
    op("CTCGreedyDecoder", floats(3, 2, 4), i32([3, 4])).fails("index 4"),
    op("CTCGreedyDecoder", floats(3, 2, 4), i32([3, 3]), blank_index=4).fails("class 4"),
    op("SoftmaxCrossEntropyWithLogits", floats(3, 4), np.full((3, 4), 0.25, "float32")),
    op("SparseSoftmaxCrossEntropyWithLogits", floats(3, 4), i64([3, 0, 1])),
    op("SparseSoftmaxCrossEntropyWithLogits", floats(1, 4), i64([4])).fails("index 4"),
    *(
        case
        for name in ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
        for case in (
            op(name, IMAGES, *STATISTICS, is_training=False).first(3),
            op(name, IMAGES, *STATISTICS[:2], EMPTY, EMPTY, epsilon=0.01).first(5),
        )
    ),
    op("FusedBatchNormV3", IMAGES, *STATISTICS, exponential_avg_factor=0.25).first(3),
    *(
        op("FusedBatchNormV3", x, *STATISTICS, is_training=trains, data_format=layout).first(1)
        for x, layout in ((floats(2, 4, 3, 5), "NCHW"), (floats(2, 3, 2, 2, 4), "NDHWC"))
        for trains in (False, True)
    ),
    *(
        op(
            "BatchNormWithGlobalNormalization",
            IMAGES,
            *STATISTICS[2:],
            *STATISTICS[:2],
            variance_epsilon=0.01,
            scale_after_normalization=scales,
        )
        for scales in (True, False)
    ),
    op("LRN", floats(2, 3, 3, 13)),
    op("LRN", floats(2, 3, 3, 7), depth_radius=2, bias=2.0, alpha=0.1, beta=0.75),
    op("LSTMBlockCell", STEPS[0], *LSTM, LSTM_BIAS),
    op("LSTMBlockCell", STEPS[0], *LSTM, LSTM_BIAS, use_peephole=True, cell_clip=0.5),
    op("LSTMBlockCell", floats(2, 5), *LSTM, LSTM_BIAS).fails("weights of shape [8,12]"),
    *(
        # TensorFlow passes no gradient back from the gates.
        replace(op(name, i64(5), STEPS, *LSTM, LSTM_BIAS, **options), differentiated="y6")
        for name in ("BlockLSTM", "BlockLSTMV2")
        for options in ({}, {"cell_clip": -1.0}, {"cell_clip": 0.5, "use_peephole": True})
    ),
    op("GRUBlockCell", STEPS[0], LSTM[0], weights(7, 6), weights(7, 3), weights(6), weights(3)),
    op("FakeQuantWithMinMaxArgs", QUANTISED),
    op("FakeQuantWithMinMaxArgs", QUANTISED, min=-1.3, max=4.0, num_bits=3, narrow_range=True),
    *(
        op("FakeQuantWithMinMaxVars", QUANTISED, low, high)
        for low, high in ((0.0, 5.99), (0.5, 3.0), (-3.0, -1.0), (0.0, 0.0))
    ),
    op("FakeQuantWithMinMaxVarsPerChannel", QUANTISED, [-1.0, 0.0, -4.1], [2.0, 6.0, 0.3]),
]

ALIGNMENTS = ({}, {"align_corners": True}, {"half_pixel_centers": True})
FILTERS = "lanczos3 lanczos1 lanczos5 gaussian box triangle keyscubic mitchellcubic"
CROPS = f32([[0.1, 0.2, 0.8, 0.9], [0, 0, 1, 1], [0.9, 0.7, 0.2, -0.3], [-0.4, 0.3, 1.3, 0.3]])
WARPS = f32([[0.9, 0.31, -2.2, -0.27, 1.1, 1.3, 0.01, 0.02], [2.3, 0, -9.1, 0, 3.1, -8.3, 0, 0]])

PICTURES = [
    *(
        op(name, IMAGES, size, **alignment)
        for name in ("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic")
        for alignment in ALIGNMENTS
        for size in ([17, 5], [1, 16])
    ),
    *(op("ResizeArea", IMAGES, [3, 19], **alignment) for alignment in ALIGNMENTS[:2]),
    *(
        op(name, ints(1, 3, 5, 3, low=0, high=256, dtype="uint8"), i32([4, 4]))
        for name in ("ResizeBilinear", "ResizeNearestNeighbor")
    ),
    op("ResizeBilinear", IMAGES, [0, 4]).fails("cannot make images of [0,4]"),
    op("ResizeBilinear", IMAGES, [4, 4], **ALIGNMENTS[1], **ALIGNMENTS[2]).fails("exclude"),
    *(
        op("ScaleAndTranslate", IMAGES, [3, 13], [3 / 7, 13 / 8], [0.0, 0.0], kernel_type=name)
        for name in FILTERS.split()
    ),
    op("ScaleAndTranslate", IMAGES, [5, 9], [0.6, 1.2], [1.3, -2.1], antialias=False),
    *(
        op("CropAndResize", IMAGES, CROPS, i32([1, 0, 1, 0]), size, **options)
        for size in ([4, 5], [1, 1])
        for options in ({}, {"method": "nearest", "extrapolation_value": 9.0})
    ),
    op("CropAndResize", IMAGES, floats(0, 4), i32([]), [2, 2]),
    op("CropAndResize", IMAGES, CROPS[:1], i32([2]), [2, 2]).fails("index 2 is outside"),
    op("ImageProjectiveTransformV2", IMAGES, WARPS[:1], [6, 9], interpolation="BILINEAR"),
    *(
        op("ImageProjectiveTransformV3", IMAGES, WARPS, [9, 9], 5.0, interpolation=i, fill_mode=m)
        for i in ("BILINEAR", "NEAREST")
        for m in ("CONSTANT", "REFLECT", "WRAP", "NEAREST")
    ),
]


def boxes(*shape: int) -> np.ndarray:
    """Many overlap, and some have their corners the other way round."""
    corners = floats(*shape, 2, low=-0.1, high=0.7)
    return np.concatenate([corners, corners + floats(*shape, 2, low=-0.1, high=0.6)], -1)


BOXES = boxes(60)
SCORES = floats(60, low=0, high=1)
PAD = {"pad_to_max_output_size": True}

DETECTION = [
    op("NonMaxSuppression", BOXES, SCORES, 50),
    op("NonMaxSuppression", BOXES, np.round(SCORES, 1), 50, iou_threshold=0.1),
    op("NonMaxSuppressionV2", BOXES, SCORES, 5, 0.2),
    op("NonMaxSuppressionV3", BOXES, SCORES, 99, 0.2, f32(0.4)),
    op("NonMaxSuppressionV3", BOXES, SCORES, 99, 0.2, 2.0),
    op("NonMaxSuppressionV3", BOXES[:0], SCORES[:0], 9, 0.2, 0.0),
    op("NonMaxSuppressionV3", BOXES, SCORES[1:], 9, 0.2, 0.0).fails("boxes of shape [59,4]"),
    op("NonMaxSuppressionV3", BOXES, SCORES, 9, 1.5, 0.0).fails("overlap in [0, 1]"),
    *(op("NonMaxSuppressionV4", BOXES, SCORES, 70, 0.2, 0.4, **pad) for pad in ({}, PAD)),
    *(
        op("NonMaxSuppressionV5", BOXES, SCORES, limit, 0.2, 0.4, sigma, **pad)
        for sigma in (0.0, 0.1)
        for limit, pad in ((70, {}), (70, PAD), (6, {}), (0, {}))
    ),
    *(
        op(
            "CombinedNonMaxSuppression",
            boxes(2, 20, sets),
            floats(2, 20, 3, low=0, high=1),
            *limits,
            0.2,
            0.5,
            **options,
        )
        for sets, limits, options in (
            (1, (4, 10), {}),
            (3, (30, 70), {"clip_boxes": False}),
            (1, (2, 10), {"pad_per_class": True}),
        )
    ),
]

Z = complexes(3, 4)
SOUND = floats(1200, 2, low=-1, high=1)

SIGNALS = [
    op("Complex", floats(3, 4), floats(4)),
    *(op(name, Z) for name in ("Real", "Imag", "Angle", "ComplexAbs", "Conj")),
    # One product, two factors, a prime, and three factors.
    *(op(name, complexes(2, n)) for name in ("FFT", "IFFT") for n in (12, 400, 131, 2**15)),
    *(op(name, complexes(2, 5, 6)) for name in ("FFT2D", "IFFT2D")),
    *(op("RFFT", floats(2, 2050), [n]) for n in (16, 1, 15, 512, 2048, 1031)),
    op("RFFT", floats(2, 8, dtype="float64"), [8], Tcomplex="complex128").within(1e-6),
    op("RFFT", floats(2, 8), [16]).fails("at least [16]"),
    *(op("IRFFT", complexes(2, 1030), [n]) for n in (16, 15, 2048, 1031)),
    op("RFFT2D", floats(2, 6, 8), [5, 8]),
    op("IRFFT2D", complexes(2, 6, 5), [6, 8]),
    op("AudioSpectrogram", SOUND, window_size=400, stride=160),
    op("AudioSpectrogram", SOUND, window_size=64, stride=100, magnitude_squared=True),
    op("AudioSpectrogram", SOUND[:9], window_size=64, stride=10),
    op("AudioSpectrogram", SOUND, window_size=64, stride=0).fails("positive stride"),
    op("Mfcc", positive(2, 3, 257), 16000),
    op(
        "Mfcc",
        positive(1, 3, 65),
        i32(8000),
        upper_frequency_limit=3500.0,
        lower_frequency_limit=300.0,
        filterbank_channel_count=20,
        dct_coefficient_count=20,
    ),
    *(op(name, Z, complexes(4)) for name in ("Mul", "RealDiv", "AddV2", "Sub")),
    *(op(name, Z) for name in ("Exp", "Neg", "Shape", "Rank", "Size", "ZerosLike")),
    *(op(name, Z, [1, 0]) for name in ("Transpose", "ConjugateTranspose")),
    *(op(name, Z, -1) for name in ("Sum", "Mean", "ExpandDims", "Cumsum")),
    op("Cast", floats(3), DstT="complex64"),
    *(op("Cast", Z, DstT=to) for to in ("float32", "complex128")),
    op("Reshape", Z, [-1, 2]),
    op("Pad", Z, [[0, 0], [1, 2]]),
    op("ConcatV2", Z, Const(complexes(3, 1)), -1),
    op("StridedSlice", Z, [0, 1], [0, 3], [1, 1], ellipsis_mask=1),
    op("Split", -1, Z, num_split=2),
    op("GatherV2", Z, i32([3, 0]), -1),
]

CASES = [*WINDOWS, *LAYERS, *PICTURES, *DETECTION, *SIGNALS]
