"""Whole graphs against TensorFlow: control flow in each style, and models converted as advised."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from harness import PREDICTCTL, Daemon
from tensorflow_conformance.serving import PYTHON, assert_close


def run_tensorflow(script, *arguments):
    if not PYTHON.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no TensorFlow at {PYTHON}")
    command = [PYTHON, "-P", Path(__file__).with_name(f"{script}.py"), *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr[-3000:]


def arrays(recorded):
    return {
        name: np.array(array["data"], array["dtype"]).reshape(array["shape"])
        for name, array in recorded.items()
    }


@pytest.fixture(scope="module")
def control_flow(tmp_path_factory) -> Iterator[tuple[Path, Daemon]]:
    folder = tmp_path_factory.mktemp("control_flow")
    run_tensorflow("control_flow_graphs", folder)
    with Daemon(folder) as daemon:
        yield folder, daemon


@pytest.mark.parametrize(
    "form", ["frames", "frames_optimised", "functional", "functional_optimised"]
)
def test_control_flow_agrees_with_tensorflow(control_flow, form, subtests):
    folder, daemon = control_flow
    models = sorted(folder.glob(f"*.{form}"))
    assert models
    for model in models:
        runs = json.loads((model / "runs.json").read_text())
        assert any(outputs for _, outputs in runs), model.name
        for inputs, outputs in runs:
            with subtests.test(model.name, n=inputs["n"]["data"]):
                if outputs is None:
                    with pytest.raises(InferenceServerException, match="INVALID_ARGUMENT"):
                        daemon.infer(model.name, arrays(inputs))
                else:
                    assert_close(daemon.infer(model.name, arrays(inputs)), arrays(outputs), 1e-5)


def test_the_advice_on_converting_works(tmp_path):
    run_tensorflow("conversions", tmp_path, PREDICTCTL)
    with Daemon(tmp_path / "models") as daemon:
        for model in ("saved_model", "keras", "h5", "text", "variables", "resources"):
            x, y = json.loads((tmp_path / "models" / model / "runs.json").read_text())
            [tensor] = daemon.client.get_model_metadata(model).inputs
            [found] = daemon.infer(model, {tensor.name: np.array(x, np.float32)}).values()
            np.testing.assert_allclose(found, y, rtol=1e-5, err_msg=model)
        for recurrent in ("saved_model", "keras", "h5"):
            [output] = daemon.client.get_model_metadata(recurrent).outputs
            assert output.shape == [-1, 2], recurrent


def test_basic_pitch_agrees_with_tensorflow_on_noise(corpus, tmp_path):
    """Unlike its recorded input, noise leaves no band silent, so rounding decides nothing."""
    folder = corpus.parent / "tensorflow" / "real" / "basic-pitch"
    run_tensorflow("noise_through_tfjs", folder, tmp_path / "run.npz")
    expected = dict(np.load(tmp_path / "run.npz"))
    x = expected.pop("x")
    with Daemon(folder, "--allow-introspection") as daemon:
        assert_close(daemon.infer("basic-pitch", {"input_2": x}, list(expected)), expected, 1e-4)
