"""Exports models with PyTorch, with seeded weights, into the folder that is given."""

import sys
import warnings
from pathlib import Path
from typing import Any

import torch
import torchvision


class Tagger(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = torch.nn.Embedding(100, 24)
        self.lstm = torch.nn.LSTM(24, 32, num_layers=2, bidirectional=True, batch_first=True)
        self.gru = torch.nn.GRU(64, 16, batch_first=True)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.gru(self.lstm(self.embed(tokens))[0])[0].log_softmax(-1)


class Decoder(torch.nn.Module):
    """As a script it becomes a Loop that holds an If and fills a sequence."""

    def __init__(self) -> None:
        super().__init__()
        self.step = torch.nn.Linear(8, 8)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        state = torch.zeros_like(x[:, 0])
        states = []
        for time in range(x.size(1)):
            state = torch.tanh(self.step(state) + x[:, time])
            if bool(state.sum() > 0):
                state = -state
            states.append(state)
        return torch.stack(states, 1)


def vit() -> torch.nn.Module:
    """ViT-Ti/16. Its head and its class token start as zeros, which would hide any fault."""
    model = torchvision.models.VisionTransformer(224, 16, 12, 3, 192, 768)
    torch.nn.init.normal_(model.heads.head.weight, std=0.1)
    torch.nn.init.normal_(model.class_token)
    return model


def calibrated(model: torch.nn.Module, images: torch.Tensor) -> torch.nn.Module:
    """With running statistics that suit its weights, and images like these."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.train()(images)
    return model


def main(folder: Path) -> None:
    def export(name: str, model: Any, example: torch.Tensor, axes: list[int], **how: Any) -> None:
        if how.setdefault("dynamo", False):
            how["dynamic_shapes"] = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC)]
        else:
            how["dynamic_axes"] = {"x": {axis: f"size{axis}" for axis in axes}}
        path = folder / f"{name}.onnx"
        torch.onnx.export(model.eval(), (example,), path, input_names=["x"], verbose=False, **how)

    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    images = torch.randn(2, 3, 224, 224)
    resnet = calibrated(torchvision.models.resnet18(), images)
    export("resnet", resnet, images, [0, 2, 3], opset_version=11)
    export("resnet_dynamo", resnet, images, [0, 2, 3], dynamo=True)
    export("vit", vit(), images, [0], opset_version=17)
    export("vit_dynamo", vit(), images, [0], dynamo=True)
    mobilenet = calibrated(torchvision.models.mobilenet_v3_small(), images)
    export("mobilenet", mobilenet, images, [0, 2, 3])
    export("tagger", Tagger(), torch.zeros(1, 5, dtype=torch.int64), [0, 1])
    export("decoder", torch.jit.script(Decoder()), torch.randn(2, 5, 8), [0, 1])
    detector = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, num_classes=4, box_detections_per_img=10
    )
    photos = torch.rand(2, 3, 240, 320)
    calibrated(detector.backbone, detector.eval().transform(list(photos))[0].tensors)
    export("faster_rcnn", detector, photos[:1], [2, 3], opset_version=17)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]))
