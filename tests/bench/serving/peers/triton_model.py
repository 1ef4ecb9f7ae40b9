"""The model, for Triton's Python back end."""

from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from serving.peers.compute import load


class TritonPythonModel:
    def initialize(self, _: object) -> None:
        self.compute = load()

    def execute(self, requests: list[Any]) -> list[Any]:
        rows = [request.inputs()[0].as_numpy() for request in requests]
        results = self.compute(rows[0] if len(rows) == 1 else np.concatenate(rows))
        return [triton.InferenceResponse([triton.Tensor("y", row[None])]) for row in results]
