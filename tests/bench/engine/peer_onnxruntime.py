"""ONNX Runtime's side of the benchmark. modes.py describes the modes."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import onnx
import onnxruntime as ort

from .peer import Job, join, serve
from .subjects import Array


def open_session(job: Job, inputs: dict[str, Array], threads: int) -> Any:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = job.mode != "dynamic, no patterns"
    if job.mode == "small blocks":
        options.add_session_config_entry("session.dynamic_block_base", "4")
    is_fused = job.files.fused_onnx.exists() and job.mode != "unfused"
    path = job.files.fused_onnx if is_fused else job.files.onnx
    if not job.mode.startswith("dynamic"):
        for value in onnx.load(path).graph.input:
            dims = value.type.tensor_type.shape.dim
            for dim, size in zip(dims, inputs[value.name].shape, strict=True):
                if dim.dim_param:
                    options.add_free_dimension_override_by_name(dim.dim_param, size)
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


class Bound:
    """A session whose inputs and outputs are bound once, so that a run copies neither."""

    def __init__(self, session: Any, inputs: dict[str, Array]) -> None:
        self.session, self.binding = session, session.io_binding()
        self.outputs: list[Array] = session.run(None, inputs)
        for name, array in inputs.items():
            self.binding.bind_cpu_input(name, array)
        for output, array in zip(session.get_outputs(), self.outputs, strict=True):
            array.fill(0)  # So that the answer that is checked comes from a bound run.
            place = array.dtype, array.shape, array.ctypes.data
            self.binding.bind_output(output.name, "cpu", 0, *place)

    def run(self) -> None:
        self.session.run_with_iobinding(self.binding)


class OnnxRuntime:
    def __init__(self, job: Job) -> None:
        self.inputs = job.parts()  # The bindings borrow them.
        threads = job.threads // len(self.inputs)
        self.parts = [Bound(open_session(job, part, threads), part) for part in self.inputs]
        self.pool = ThreadPoolExecutor(len(self.parts))

    def run(self) -> None:
        others = [self.pool.submit(part.run) for part in self.parts[1:]]
        self.parts[0].run()
        for other in others:
            other.result()

    def outputs(self) -> list[Array]:
        return join([part.outputs for part in self.parts])

    def run_on(self, data: Array) -> None:
        self.parts[0].session.run(None, {"data": data})


if __name__ == "__main__":
    serve(OnnxRuntime)
