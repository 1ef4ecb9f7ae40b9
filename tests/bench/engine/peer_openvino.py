"""OpenVINO's side of the benchmark. modes.py describes the modes."""

import sys
from typing import Any

from .peer import Job, join, serve
from .subjects import Array

# Importing OpenVINO reports its use over the network, unless it finds no such package.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino as ov  # noqa: E402


def compile_model(job: Job, parts: list[dict[str, Array]]) -> Any:
    core = ov.Core()
    model = core.read_model(job.files.onnx)
    if job.mode == "dynamic, bounded":
        rows, channels, *sizes = job.inputs["data"].shape
        model.reshape([rows, channels, *(ov.Dimension(size // 2, size * 2) for size in sizes)])
    elif job.mode != "dynamic":
        model.reshape({name: list(array.shape) for name, array in parts[0].items()})
    settings: dict[str, object] = {
        "INFERENCE_PRECISION_HINT": "f32",  # The default is bf16 where the processor has it.
        "INFERENCE_NUM_THREADS": job.threads,
        "ENABLE_HYPER_THREADING": True,  # Or it would take fewer threads than the others.
        "PERFORMANCE_HINT": "LATENCY",
    }
    if len(parts) > 1:
        settings |= {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": str(len(parts))}
    if job.mode == "unpinned":
        settings["ENABLE_CPU_PINNING"] = False
    return core.compile_model(model, "CPU", settings)


class OpenVino:
    def __init__(self, job: Job) -> None:
        parts = job.parts()
        compiled = compile_model(job, parts)
        self.requests = [compiled.create_infer_request() for _ in parts]
        for request, part in zip(self.requests, parts, strict=True):
            for name, array in part.items():
                request.set_tensor(name, ov.Tensor(array))

    def run(self) -> None:
        if len(self.requests) == 1:
            self.requests[0].infer(share_outputs=True)
            return
        for request in self.requests:
            request.start_async()
        for request in self.requests:
            request.wait()

    def outputs(self) -> list[Array]:
        return join([[x.data for x in request.output_tensors] for request in self.requests])

    def run_on(self, data: Array) -> None:
        self.requests[0].infer(data, share_inputs=True, share_outputs=True)


if __name__ == "__main__":
    serve(OpenVino)
