"""The models that are measured, and where their files are kept."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[3]
CORPUS = Path(os.environ.get("PREDICTD_TEST_DATA", ROOT.parent / "shared" / "data")) / "mxnet"

Array = NDArray[Any]


@dataclass(frozen=True)
class Subject:
    key: str
    title: str
    # A model from the hub is ONNX alone. The others are MXNet checkpoints, converted to ONNX.
    source: Literal["seeded", "corpus", "hub"]
    # Of each input, without the batch.
    shape: tuple[int, ...]
    # Inputs are drawn evenly from this range.
    values: tuple[int, int] = (-1, 1)
    takes_any_size: bool = False

    def make_inputs(self, batch: int) -> dict[str, Array]:
        values = np.random.RandomState(0).uniform(*self.values, (batch, *self.shape))
        if self.source != "hub":
            return {"data": values.astype(np.float32)}
        ids = values.astype(np.int64)
        return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


SUBJECTS = {
    subject.key: subject
    for subject in [
        Subject("resnet18", "ResNet-18", "seeded", (3, 224, 224)),
        Subject("resnet50", "ResNet-50", "seeded", (3, 224, 224)),
        Subject("mobilenetv2", "MobileNetV2", "seeded", (3, 224, 224)),
        Subject("mobileface-id-v2", "`mobileface-id-v2`", "corpus", (3, 112, 112), (0, 255)),
        Subject("lffd-head", "`lffd-head`", "corpus", (3, 480, 640), (0, 255), takes_any_size=True),
        Subject("lstm", "LSTM", "seeded", (64, 256)),
        Subject("minilm", "MiniLM", "hub", (128,), (1000, 30000)),
    ]
}


@dataclass(frozen=True)
class Files:
    """One model's. Each format has a folder to itself, so that predictd can serve either."""

    folder: Path

    @property
    def symbol(self) -> Path:
        return self.folder / "mxnet" / "model-symbol.json"

    @property
    def params(self) -> Path:
        return self.folder / "mxnet" / "model-0000.params"

    @property
    def onnx(self) -> Path:
        return self.folder / "onnx" / "model.onnx"

    @property
    def fused_onnx(self) -> Path:
        """What ONNX Runtime's offline optimiser makes of a transformer."""
        return self.folder / "onnx-fused" / "model.onnx"

    @property
    def weights(self) -> Path:
        """Carries the params to the converter, whose environment has no MXNet."""
        return self.folder / "weights.npz"

    def inputs(self, batch: int) -> Path:
        """A folder with NAME.npy for each input."""
        return self.folder / f"batch{batch}"
