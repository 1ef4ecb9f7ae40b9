"""The peers, and the settings that compete to be the fastest of each."""

from dataclasses import dataclass

from .subjects import Subject

PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "mxnet": "MXNet"}


@dataclass(frozen=True)
class Mode:
    engine: str
    name: str = ""

    def __str__(self) -> str:
        return f"{PEERS[self.engine]} ({self.name})" if self.name else self.engine


PREDICTD = Mode("predictd")

FOR_CHANGING_SIZES = [
    Mode("onnxruntime", "dynamic"),
    Mode("onnxruntime", "dynamic, no patterns"),  # It does not record a memory plan for each shape.
    Mode("openvino", "dynamic"),
    Mode("openvino", "dynamic, bounded"),  # It is told the range of sizes.
    Mode("mxnet", "naive"),
    Mode("mxnet", "gluon"),
]


def for_fixed_shape(subject: Subject, batch: int, threads: int) -> list[Mode]:
    """In all of these the peer knows the shape when it loads the model."""
    modes = [
        Mode("onnxruntime", "static"),
        Mode("onnxruntime", "small blocks"),  # Threads take ever smaller shares of an operator.
        Mode("openvino", "latency"),
        Mode("openvino", "unpinned"),
    ]
    if (parts := min(batch, threads)) > 1 and batch % parts == 0:
        # A session, or a stream, for each thread's share of the batch.
        modes += [Mode("onnxruntime", "split"), Mode("openvino", "split")]
    if subject.source == "hub":
        # Its other modes take the model from its offline optimiser for transformers.
        return [*modes, Mode("onnxruntime", "unfused")]
    return [*modes, Mode("mxnet", "threaded"), Mode("mxnet", "naive")]
