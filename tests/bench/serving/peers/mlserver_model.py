"""The model, as a runtime of MLServer."""

from typing import Any

from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse

from serving.peers.compute import load


class Runtime(MLModel):  # type: ignore[misc]
    async def load(self) -> bool:
        self.compute = load()
        return True

    async def predict(self, request: Any) -> Any:
        result = self.compute(NumpyCodec.decode_input(request.inputs[0]))
        output = NumpyCodec.encode_output("y", result)
        return InferenceResponse(model_name=self.name, outputs=[output])
