"""What a peer does for a batch. These modules run in the peers' own environments."""

import os
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray


def load() -> Callable[[NDArray[Any]], NDArray[Any]]:
    """ONNX Runtime for a real model. For the trivial one, NumPy is quicker."""
    if not (path := os.environ["BENCH_ONNX"]):
        return lambda data: data + 1
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["BENCH_THREADS"])
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda data: session.run(None, {"data": data})[0]
