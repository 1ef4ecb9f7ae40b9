"""The models that are served, each with a request and the answer that it must get."""

import shutil
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np
from engine.store import Store
from engine.subjects import SUBJECTS, Array

MLP_WIDTHS = [784, 512, 512, 10]


@dataclass(frozen=True)
class Model:
    path: Path  # What predictd serves.
    data: Array  # One row.
    answer: Array
    names: list[str] = field(default_factory=lambda: ["model"])
    onnx: Path | None = None  # For the peers.


def answer_of(symbol: Any, weights: dict[str, Any], data: Array) -> Array:
    values = {name.partition(":")[2]: value for name, value in weights.items()}
    values["data"] = mx.nd.array(data)
    answer: Array = symbol.bind(mx.cpu(), values, aux_states=values).forward()[0].asnumpy()
    return answer


def save(folder: Path, symbol: Any, weights: dict[str, Any], width: int) -> Model:
    folder = folder / "model"
    folder.mkdir(parents=True)
    symbol.save(str(folder / "model-symbol.json"))
    mx.nd.save(str(folder / "model-0000.params"), weights)
    data = np.random.RandomState(0).uniform(-1, 1, (1, width)).astype(np.float32)
    return Model(folder, data, answer_of(symbol, weights, data))


def trivial(folder: Path) -> Model:
    """Adds 1 to 16 numbers."""
    return save(folder, mx.sym.Variable("data") + 1, {}, 16)


def perceptron(folder: Path, widths: list[int]) -> Model:
    """Two nodes for each layer. Orthogonal weights keep a long chain's answer meaningful."""
    random = np.random.RandomState(0)
    symbol, weights = mx.sym.Variable("data"), {}
    for index, (inputs, outputs) in enumerate(pairwise(widths)):
        matrix = np.linalg.qr(random.normal(size=(inputs, outputs)))[0]
        weights[f"arg:fc{index}_weight"] = mx.nd.array(matrix.T)
        symbol = mx.sym.FullyConnected(symbol, num_hidden=outputs, no_bias=True, name=f"fc{index}")
        symbol = mx.sym.tanh(symbol)
    return save(folder, symbol, weights, widths[0])


def repository_of(model: Model, folder: Path, count: int) -> Model:
    names = [f"model{index}" for index in range(count)]
    for name in names:
        shutil.copytree(model.path, folder / name / "1")
    return replace(model, path=folder, names=names)


def resnet50(store: Store) -> Model:
    """The engine benchmark's."""
    subject = SUBJECTS["resnet50"]
    store.make_model(subject)
    files, data = store.files(subject), subject.make_inputs(1)["data"]
    answer = answer_of(mx.sym.load(str(files.symbol)), mx.nd.load(str(files.params)), data)
    return Model(files.symbol, data, answer, onnx=files.onnx)
