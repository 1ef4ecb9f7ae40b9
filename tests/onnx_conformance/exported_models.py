"""What export_with_torch.py writes agrees with ONNX Runtime. `./dev conformance onnx` runs both."""

import numpy as np
import pytest

from onnx_conformance.graphs import floats
from onnx_conformance.published import FOLDER
from onnx_conformance.serving import Server

EXPORTED = FOLDER / "exported"


@pytest.mark.parametrize("name", ["resnet", "resnet_dynamo", "mobilenet"])
def test_convolutional_classifier(server: Server, name: str):
    shapes = [(1, 3, 224, 224), (4, 3, 224, 224), (3, 3, 97, 160)]
    requests = ({"x": floats(*shape)} for shape in shapes)
    server.compare(EXPORTED / f"{name}.onnx", *requests, is_batched=True)


@pytest.mark.parametrize("name", ["vit", "vit_dynamo"])
def test_vision_transformer(server: Server, name: str):
    requests = ({"x": floats(rows, 3, 224, 224)} for rows in (1, 2, 5))
    server.compare(EXPORTED / f"{name}.onnx", *requests, is_batched=True)


def test_recurrent_layers(server: Server):
    random = np.random.default_rng(0)
    requests = ({"x": random.integers(100, size=size)} for size in [(1, 1), (1, 9), (4, 30)])
    server.compare(EXPORTED / "tagger.onnx", *requests, is_batched=True)


def test_scripted_loop(server: Server):
    requests = ({"x": floats(rows, length, 8)} for rows, length in [(1, 1), (2, 7), (3, 40)])
    server.compare(EXPORTED / "decoder.onnx", *requests)


def test_object_detector(server: Server):
    random = np.random.default_rng(0)
    sizes = [(240, 320), (300, 230)]
    requests = ({"x": random.random((1, 3, *size), np.float32)} for size in sizes)
    server.compare(EXPORTED / "faster_rcnn.onnx", *requests)
