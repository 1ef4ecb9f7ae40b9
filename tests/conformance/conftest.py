"""An oracle that runs MXNet's plain kernels, which are the ones that follow its documentation."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor

import mxnet as mx
import numpy as np
import pytest

from conformance.models import Checkpoint
from harness.autograd import mxnet_gradients
from harness.oracle import Oracle

Arrays = dict[str, np.ndarray]


def _switch_off_onednn() -> None:
    os.environ.update(MXNET_MKLDNN_ENABLED="0", MXNET_SUBGRAPH_BACKEND="NONE")
    # Without this an RNN makes its state for one kernel and then runs the other.
    os.environ.update(MXNET_USE_MKLDNN_RNN="0")
    os.environ.update(MXNET_SUBGRAPH_VERBOSE="0", MXNET_STORAGE_FALLBACK_LOG_VERBOSE="0")


def _infer(checkpoint: Checkpoint) -> Arrays:
    return Oracle(checkpoint.symbol, checkpoint.params).infer(checkpoint.inputs)


def _differentiate(checkpoint: Checkpoint, seeds: Arrays, wrt: Sequence[str]) -> Arrays:
    with mx.np_shape("is_np_shape" in checkpoint.symbol.read_text()):
        return mxnet_gradients(checkpoint.symbol.parent, checkpoint.inputs, seeds, wrt)


@pytest.fixture(scope="package")
def plain_process() -> Iterator[ProcessPoolExecutor]:
    """It is a process of its own, since MXNet reads those settings only once."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, initializer=_switch_off_onednn) as process:
        yield process


@pytest.fixture(scope="package")
def plain_mxnet(plain_process) -> Callable[[Checkpoint], Arrays]:
    return lambda checkpoint: plain_process.submit(_infer, checkpoint).result()


@pytest.fixture(scope="package")
def plain_autograd(plain_process) -> Callable[[Checkpoint, Arrays, Sequence[str]], Arrays]:
    """Takes the outputs' gradients, and the names of the inputs and weights."""
    return lambda *arguments: plain_process.submit(_differentiate, *arguments).result()
