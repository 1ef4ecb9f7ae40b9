"""Writes a model's ONNX form, after its MXNet checkpoint if it has one. usage: MODEL FOLDER"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx

from .convert import convert
from .subjects import SUBJECTS, Files, Subject


def write_minilm(files: Files) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    with tempfile.TemporaryDirectory() as cache:
        name = "Xenova/all-MiniLM-L6-v2"
        path = huggingface_hub.hf_hub_download(name, "onnx/model.onnx", cache_dir=cache)
        shutil.copyfile(path, files.onnx)
    files.fused_onnx.parent.mkdir()
    # A higher level needs PyTorch, and adds only what each session does for itself.
    fused = optimize_model(str(files.onnx), "bert", num_heads=12, hidden_size=384, opt_level=0)
    fused.save_model_to_file(str(files.fused_onnx))


def write_converted(subject: Subject, files: Files) -> None:
    shape: list[int | str] = ["batch", *subject.shape]
    if subject.takes_any_size:
        shape[2:] = "height", "width"
    symbol = json.loads(files.symbol.read_text())
    onnx.save(convert(symbol, dict(np.load(files.weights)), shape), files.onnx)
    files.weights.unlink()


def main() -> None:
    subject, files = SUBJECTS[sys.argv[1]], Files(Path(sys.argv[2]))
    files.onnx.parent.mkdir(parents=True)
    if subject.source == "hub":
        write_minilm(files)
    else:
        write_converted(subject, files)


if __name__ == "__main__":
    main()
