"""One daemon that loads whatever model a test hands it, and ONNX Runtime to compare it with."""

import contextlib
import itertools
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.typing import NDArray
from tritonclient.utils import InferenceServerException

from harness.daemon import PATIENCE_SECONDS, Daemon
from harness.properties import properties

Arrays = Mapping[str, NDArray[Any]]
# A model, the bytes of its file, or a file to link to.
Source = onnx.ModelProto | bytes | Path


class Server:
    """Starts a daemon when one is first needed, and again after a crash. `flags` go to it."""

    def __init__(self, repository: Path, *flags: str, env: Mapping[str, str] | None = None) -> None:
        self._repository = repository
        self._flags = ("--model-control-mode", "explicit", *flags)
        self._env = env
        self._daemon: Daemon | None = None
        self._numbers = itertools.count()

    @property
    def daemon(self) -> Daemon:
        if self._daemon is None:
            self._daemon = Daemon(self._repository, *self._flags, env=self._env).__enter__()
        return self._daemon

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Fails unless the daemon stops cleanly."""
        daemon, self._daemon = self._daemon, None
        if daemon is not None:
            daemon.__exit__(None)

    @contextlib.contextmanager
    def folder(self) -> Iterator[Path]:
        """An empty folder for one model, which has the folder's name."""
        folder = self._repository / f"model{next(self._numbers)}"
        folder.mkdir()
        try:
            yield folder
        finally:
            with contextlib.suppress(InferenceServerException):
                self.daemon.client.unload_model(folder.name)
            shutil.rmtree(folder)
            if self.daemon.process.poll() is not None:
                self.close()

    def load(self, folder: Path) -> str:
        self.daemon.client.load_model(folder.name, client_timeout=PATIENCE_SECONDS)
        return folder.name

    @contextlib.contextmanager
    def serving(self, model: Source) -> Iterator[str]:
        """Gives the model's name."""
        with self.folder() as folder:
            if isinstance(model, Path):
                (folder / "model.onnx").symlink_to(model)
                for data in model.parent.glob(f"{model.name}.data"):
                    (folder / data.name).symlink_to(data)
            else:
                (folder / "model.onnx").write_bytes(_bytes_of(model))
            yield self.load(folder)

    def run(self, model: Source, inputs: Arrays) -> dict[str, NDArray[Any]]:
        with self.serving(model) as name:
            return self.daemon.infer(name, inputs)

    def refusal(self, model: Source, inputs: Arrays | None = None) -> str:
        """Why the model does not load or, given `inputs`, why it loads but does not answer them."""
        with contextlib.ExitStack() as stack:
            if inputs is None:
                return message_of(lambda: stack.enter_context(self.serving(model)))
            name = stack.enter_context(self.serving(model))
            return message_of(lambda: self.daemon.infer(name, inputs))

    def compare(
        self, model: Source, *requests: Arrays, tolerance: float = 1e-4, is_batched: bool = False
    ) -> None:
        """Checks each answer against ONNX Runtime's and, if asked, that the model is batched."""
        session = runtime_session(model)
        with self.serving(model) as name:
            for inputs in requests:
                found = self.daemon.infer(name, inputs)
                assert_close(found, runtime_answer(session, inputs), tolerance)
            if is_batched:
                status = properties(self.daemon, name)
                assert status["batching"] == "on", status


def _bytes_of(model: onnx.ModelProto | bytes) -> bytes:
    return model if isinstance(model, bytes) else model.SerializeToString()


def message_of(call: Callable[[], object]) -> str:
    """The message with which the server refuses the call."""
    with pytest.raises(InferenceServerException) as caught:
        call()
    assert "INTERNAL" not in caught.value.status(), caught.value
    return str(caught.value.message())


def runtime_session(model: Source) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    source = str(model) if isinstance(model, Path) else _bytes_of(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def runtime_answer(session: onnxruntime.InferenceSession, inputs: Arrays) -> Arrays:
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, dict(inputs)), strict=True))


def assert_close(found: Arrays, expected: Arrays, tolerance: float = 1e-4) -> None:
    """Floats may differ by `tolerance` times their output's largest value. The rest are exact."""
    assert list(found) == list(expected)
    for name, array in expected.items():
        assert (found[name].dtype, found[name].shape) == (array.dtype, array.shape), name
        if array.dtype.kind == "f":
            largest = float(np.abs(array[np.isfinite(array)]).max(initial=0))
            margin = tolerance * largest
            np.testing.assert_allclose(found[name], array, rtol=0, atol=margin, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], array, err_msg=name)
