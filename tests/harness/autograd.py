"""Real MXNet's gradients, through `autograd`.

Its oneDNN kernels get two things wrong: max pooling outside training mode, and a bias whose weight
has no gradient asked of it. Tests keep clear of both.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import mxnet as mx
import numpy as np

from harness.oracle import Oracle


def mxnet_gradients(
    folder: Path,
    inputs: Mapping[str, np.ndarray],
    output_gradients: Mapping[str, np.ndarray],
    wrt: Sequence[str],
) -> dict[str, np.ndarray]:
    """For the one checkpoint in `folder`. `wrt` names inputs and weights."""
    oracle = Oracle(*folder.glob("*-symbol.json"), *folder.glob("*.params"))
    with mx.np_shape(oracle.numpy_shapes):
        internals = oracle.symbol.get_internals()
        symbol = mx.sym.Group([internals[name] for name in output_gradients])
        known = oracle.weights | {name: mx.nd.array(x, dtype=x.dtype) for name, x in inputs.items()}
        for name in wrt:
            known[name].attach_grad()
        with mx.autograd.record(train_mode=False):
            outputs = mx.nd.CachedOp(symbol)(*(known[name] for name in symbol.list_inputs()))
        heads = [mx.nd.array(x, dtype=x.dtype) for x in output_gradients.values()]
        mx.autograd.backward(outputs, heads, train_mode=False)
        return {name: known[name].grad.asnumpy() for name in wrt}
