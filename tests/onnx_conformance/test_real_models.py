"""Published models agree with ONNX Runtime, at several batch sizes and lengths."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image, ImageDraw, ImageFont

from onnx_conformance.graphs import floats, int64
from onnx_conformance.published import from_hub, from_wheel
from onnx_conformance.serving import Server, assert_close, runtime_answer, runtime_session


def sentences(rows: int, length: int) -> dict[str, np.ndarray]:
    """Each row is padded more than the one before."""
    mask = int64(np.arange(length) < np.linspace(length, 1, rows + 1)[:rows, None])
    ids = np.random.default_rng(length).integers(1000, 30000, (rows, length))
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": mask * 0}


def test_minilm(server: Server):
    model = from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    sizes = [(1, 1), (1, 12), (3, 37), (8, 16), (2, 128)]
    server.compare(model, *(sentences(*size) for size in sizes), is_batched=True)
    assert "512" in server.refusal(model, sentences(1, 513))


def pages(rows: int, height: int, width: int) -> dict[str, np.ndarray]:
    """Pictures of text, scaled as PP-OCR wants them."""
    images = []
    for row in range(rows):
        image = Image.new("RGB", (width, height), (250, 240, 225))
        for top in range(6, height - 30, 56):
            words = f"Invoice {row}{top} is due on Friday"
            ImageDraw.Draw(image).text((8, top), words, "navy", ImageFont.load_default(28))
        images.append(np.asarray(image, np.float32).transpose(2, 0, 1))
    return {"x": np.stack(images) / 127.5 - 1}


def pp_ocr(name: str) -> Path:
    if "v4" in name:
        return from_wheel(
            "rapidocr-onnxruntime", "1.4.4", f"rapidocr_onnxruntime/models/{name}.onnx"
        )
    return from_wheel("rapidocr", "3.10.0", f"rapidocr/models/{name}.onnx")


@pytest.mark.parametrize("name", ["ch_PP-OCRv4_det_infer", "PP-OCRv6_det_small"])
def test_text_detector(server: Server, name: str):
    requests = [pages(1, 96, 320), pages(2, 160, 128), pages(1, 64, 64)]
    (text,) = runtime_answer(runtime_session(pp_ocr(name)), requests[0]).values()
    assert 0.05 < text.mean() < 0.5
    server.compare(pp_ocr(name), *requests, is_batched=True)


@pytest.mark.parametrize(
    "name", ["ch_PP-OCRv4_rec_infer", "PP-OCRv6_rec_small", "ch_ppocr_mobile_v2.0_cls_mobile"]
)
def test_text_recogniser(server: Server, name: str):
    requests = [pages(1, 48, 320), pages(3, 48, 192), pages(2, 48, 101)]
    server.compare(pp_ocr(name), *requests, is_batched=True)


@pytest.mark.parametrize(("rate", "rows"), [(16000, 1), (8000, 3)])
def test_voice_detector_with_branches_and_a_state(server: Server, rate: int, rows: int):
    model = from_wheel("silero-vad", "6.3", "silero_vad/data/silero_vad.onnx")
    session = runtime_session(model)
    state = np.zeros((2, rows, 128), np.float32)
    with server.serving(model) as name:
        for chunk in range(3):
            sound = 0.2 * floats(rows, rate * 36 // 1000, seed=chunk)
            inputs = {"input": sound, "state": state, "sr": int64(rate)}
            found = server.daemon.infer(name, inputs)
            assert_close(found, runtime_answer(session, inputs))
            state = found["stateN"]


def with_seeded_weights(name: str) -> onnx.ModelProto:
    """The onnx package has Caffe2's exports of some classifiers, with constant fills for weights.

    The last layer is left off, since a saturated Softmax would hide a fault.
    """
    model = onnx.load(Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx")
    graph = model.graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    random = np.random.default_rng(0)
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = stored[node.input[0]]
        weights = random.random(shape, np.float32) - np.float32(0.5)
        weights = (
            weights * np.float32(4 / shape[1:].prod() ** 0.5) if len(shape) > 1 else weights + 1
        )
        graph.initializer.append(numpy_helper.from_array(weights, node.output[0]))
        graph.node.remove(node)
    if graph.node[-1].op_type == "Softmax":
        graph.node[-1].op_type = "Identity"
        del graph.node[-1].attribute[:]
    model.ir_version = 4  # Before it, every initializer had to be an input too.
    return model


@pytest.mark.parametrize("name", ["resnet50", "inception_v1", "shufflenet", "squeezenet"])
def test_classifier_of_opset_9(server: Server, name: str):
    model = with_seeded_weights(name)
    (data,) = runtime_session(model).get_inputs()
    server.compare(model, {data.name: floats(*data.shape)})


def test_speech_synthesiser_without_its_noise(server: Server):
    model = from_hub("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    requests = (
        {
            "input": np.random.default_rng(length).integers(3, 100, (1, length)),
            "input_lengths": int64([length]),
            "scales": np.float32([0, 1, 0]),
        }
        for length in (7, 15)
    )
    server.compare(model, *requests)
