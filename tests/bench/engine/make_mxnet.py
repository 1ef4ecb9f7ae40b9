"""Writes a model's MXNet checkpoint. usage: MODEL FOLDER"""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np

from .subjects import CORPUS, SUBJECTS, Array, Files, Subject


def write_gluon(name: str, initializer: Any, files: Files) -> None:
    mx.random.seed(0)
    network = mx.gluon.model_zoo.vision.get_model(name)
    network.initialize(initializer)
    network.hybridize()
    network(mx.nd.zeros((1, 3, 224, 224)))
    random = np.random.RandomState(0)
    # BatchNorm starts as the identity, which would hide a wrong fold.
    for key, parameter in network.collect_params().items():
        if key.endswith(("gamma", "running_var")):
            parameter.set_data(mx.nd.array(random.uniform(0.5, 1.5, parameter.shape)))
        elif key.endswith(("beta", "running_mean")):
            parameter.set_data(mx.nd.array(random.normal(0, 0.1, parameter.shape)))
    network.export(str(files.symbol.with_name("model")))


def write_lstm(files: Files) -> None:
    """Its weights are stored as the operator takes them, where Gluon joins them in each run."""
    layers, units = 2, 256
    state = mx.sym.zeros((layers, 0, units))  # MXNet infers the 0.
    steps = mx.sym.RNN(
        mx.sym.swapaxes(mx.sym.var("data"), 0, 1),
        mx.sym.var("lstm_parameters"),
        state,
        state,
        mode="lstm",
        num_layers=layers,
        state_size=units,
        name="lstm",
    )
    mx.sym.swapaxes(steps, 0, 1, name="steps").save(str(files.symbol))
    weights = np.random.RandomState(0).uniform(-0.1, 0.1, layers * 8 * units * (units + 1))
    mx.nd.save(str(files.params), {"arg:lstm_parameters": mx.nd.array(weights)})


SEEDED: dict[str, Callable[[Files], None]] = {
    "resnet18": lambda files: write_gluon("resnet18_v1", mx.init.Xavier("uniform", "in"), files),
    "resnet50": lambda files: write_gluon("resnet50_v1", mx.init.Xavier("uniform", "in"), files),
    "mobilenetv2": lambda files: write_gluon(
        "mobilenetv2_1.0", mx.init.Xavier("uniform", "in", 4), files
    ),
    "lstm": write_lstm,
}


def check_activations(subject: Subject, files: Files, weights: dict[str, Array]) -> None:
    """Tiny numbers would slow an engine, and outputs that ignore the input hide its errors."""
    symbol = mx.sym.load(str(files.symbol))
    layers = [x for x in symbol.get_internals() if x.list_outputs()[0].endswith("_output")]
    data = subject.make_inputs(2)["data"]
    os.environ["MXNET_SUBGRAPH_BACKEND"] = "NONE"  # Its fusions fail with inner layers as outputs.
    executor = mx.sym.Group(layers).simple_bind(mx.cpu(), grad_req="null", data=data.shape)
    for name, array in {**executor.arg_dict, **executor.aux_dict}.items():
        array[:] = data if name == "data" else weights[name]
    outputs = [output.asnumpy() for output in executor.forward(is_train=False)]
    for layer, output in zip(layers, outputs, strict=True):
        sizes = np.abs(output[output != 0])
        if sizes.size and not (sizes.min() > 1e-20 and 1e-2 < sizes.max() < 1e4):
            sys.exit(f"{layer.name} has values from {sizes.min():.1e} to {sizes.max():.1e}")
    first, second = outputs[-1]
    if (change := np.abs(first - second).max() / np.abs(first).max()) < 5e-3:
        sys.exit(f"another input changes {subject.key}'s output by only {change:.1e}")


def main() -> None:
    subject, files = SUBJECTS[sys.argv[1]], Files(Path(sys.argv[2]))
    files.symbol.parent.mkdir(parents=True)
    if subject.source == "corpus":
        shutil.copyfile(next((CORPUS / subject.key).glob("*symbol*.json")), files.symbol)
        shutil.copyfile(next((CORPUS / subject.key).glob("*.params")), files.params)
    else:
        SEEDED[subject.key](files)
    stored = mx.nd.load(str(files.params))
    weights = {key.partition(":")[2]: value.asnumpy() for key, value in stored.items()}
    if subject.source == "seeded":
        check_activations(subject, files, weights)
    np.savez(files.weights, **weights)


if __name__ == "__main__":
    main()
