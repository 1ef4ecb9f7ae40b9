"""Real MXNet, whose answers predictd's must agree with."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import mxnet as mx
import numpy as np

# By default MXNet 1.9.1 fuses layers for oneDNN when it binds, and gets some graphs wrong: a
# BatchNorm output that is asked for comes back with the following ReLU applied, and the answers of
# cifar-resnet56-v2 and the lffd models are off by more than their own size. Unfused, it agrees with
# its plain kernels. It reads this at each bind.
os.environ["MXNET_SUBGRAPH_BACKEND"] = "NONE"

# Of the largest magnitude in the expected output.
TOLERANCE = 1e-4


class Oracle:
    """A checkpoint, loaded by MXNet."""

    def __init__(self, symbol_path: Path, params_path: Path) -> None:
        # MXNet reads such files only in the mode that they were saved in.
        attributes = json.loads(symbol_path.read_text()).get("attrs", {})
        self.numpy_shapes = bool(attributes.get("is_np_shape", ["int", 0])[1])
        with mx.np_shape(self.numpy_shapes):
            self.symbol = mx.sym.load(str(symbol_path))
            stored = mx.nd.load(str(params_path))
        self.weights = {key.partition(":")[2]: array for key, array in stored.items()}

    def infer(
        self, inputs: Mapping[str, np.ndarray], outputs: Sequence[str] = ()
    ) -> dict[str, np.ndarray]:
        """The model's outputs by name and in order, or else the named tensors of its inside."""
        with mx.np_shape(self.numpy_shapes):
            symbol = self.symbol
            if outputs:
                symbol = mx.sym.Group([symbol.get_internals()[name] for name in outputs])
            given = {name: mx.nd.array(x, dtype=x.dtype) for name, x in inputs.items()}
            known = {**self.weights, **given}
            names = symbol.list_arguments()
            shapes = [known[name].shape for name in names if name in known]
            if len(shapes) < len(names):
                shapes = symbol.infer_shape(**{n: known[n].shape for n in names if n in known})[0]
            # Labels are neither given nor stored, and do not affect the answer.
            arguments = [
                known[name] if name in known else mx.nd.zeros(shape)
                for name, shape in zip(names, shapes, strict=True)
            ]
            states = [known[name] for name in symbol.list_auxiliary_states()]
            executor = symbol.bind(mx.cpu(), arguments, grad_req="null", aux_states=states)
            results = [array.asnumpy() for array in executor.forward(is_train=False)]
        return dict(zip(symbol.list_outputs(), results, strict=True))


def assert_agree(found: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray]) -> None:
    """Checks the outputs' names, order, types and shapes, and each one's values to TOLERANCE."""
    assert list(found) == list(expected)
    for name, wanted in expected.items():
        assert (found[name].dtype, found[name].shape) == (wanted.dtype, wanted.shape), name
        assert np.isfinite(wanted).all(), f"MXNet's {name} is not finite"
        limit = TOLERANCE * np.abs(wanted).max(initial=0)
        np.testing.assert_allclose(found[name], wanted, rtol=0, atol=limit, err_msg=name)
