"""Has TensorFlow record modules of cases, and compares predictd's answers with the record."""

import contextlib
import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from harness.daemon import PATIENCE_SECONDS, Daemon
from harness.paths import INSTALLED, ROOT
from tensorflow_conformance.case import Case

PYTHON = INSTALLED / "frameworks-venv" / "bin" / "python"
Arrays = dict[str, np.ndarray]


class Recording:
    """The graphs of some cases, TensorFlow's answers to them, and a daemon that can load them."""

    def __init__(self, folder: Path, daemon: Daemon) -> None:
        self.folder = folder
        self.daemon = daemon

    @property
    def registry(self) -> dict[str, Any]:
        return json.loads((self.folder / "registry.json").read_text())

    def arrays(self, name: str, prefix: str) -> Arrays:
        """The inputs for "x", and TensorFlow's outputs for "y"."""
        with np.load(self.folder / f"{name}.npz") as stored:
            return {key: stored[key] for key in stored if key.startswith(prefix)}

    @contextlib.contextmanager
    def loaded(self, name: str) -> Iterator[None]:
        """The repository holds one model at a time, since each load looks through all of it."""
        served = shutil.copytree(self.folder / "models" / name, self.folder / "served" / name)
        try:
            self.daemon.client.load_model(name, client_timeout=PATIENCE_SECONDS)
            yield
        finally:
            with contextlib.suppress(InferenceServerException):
                self.daemon.client.unload_model(name)
            shutil.rmtree(served)

    def check(self, name: str, case: Case) -> None:
        error = self.arrays(name, "error").get("error")
        inputs, expected = self.arrays(name, "x"), self.arrays(name, "y")
        if case.error is not None:
            assert error is not None, f"TensorFlow gives {expected}"
            with pytest.raises(InferenceServerException) as caught, self.loaded(name):
                self.daemon.infer(name, inputs)
            assert "INTERNAL" not in caught.value.status()
            assert case.error in caught.value.message()
            return
        assert error is None, f"TensorFlow fails: {error}"
        with self.loaded(name):
            metadata = self.daemon.client.get_model_metadata(name)
            found = self.daemon.infer(name, inputs, list(expected))
        assert_close(found, expected, case.tolerance)
        declared = {output.name: output.datatype for output in metadata.outputs}
        assert declared == {key: np_to_triton_dtype(y.dtype) for key, y in expected.items()}


def assert_close(
    found: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray], tolerance: float
) -> None:
    for name, wanted in expected.items():
        assert (found[name].dtype, found[name].shape) == (wanted.dtype, wanted.shape), name
        if wanted.dtype.kind == "f":
            margin = tolerance * float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
            np.testing.assert_allclose(found[name], wanted, rtol=0, atol=margin, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], wanted, err_msg=name)


@contextlib.contextmanager
def record(folder: Path, *modules: ModuleType) -> Iterator[Recording]:
    """Without TensorFlow's environment a test skips, except in CI, where it fails."""
    if not PYTHON.exists():
        reason = f"no TensorFlow at {PYTHON}; ./dev e2e installs it"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    # Its plain kernels are the ones that follow its documentation.
    settings = {"TF_ENABLE_ONEDNN_OPTS": "0", "TF_CPP_MIN_LOG_LEVEL": "3"}
    recorder = subprocess.run(
        [PYTHON, "-m", "tensorflow_conformance.recorder", folder, *(m.__name__ for m in modules)],
        cwd=ROOT / "tests",
        env=os.environ | settings,
        capture_output=True,
        text=True,
        check=False,
    )
    assert recorder.returncode == 0, f"{recorder.stdout[-200:]}\n{recorder.stderr[-3000:]}"
    flags = "--model-control-mode", "explicit", "--allow-introspection"
    (folder / "served").mkdir()
    with Daemon(folder / "served", *flags) as daemon:
        yield Recording(folder, daemon)
