"""Published models, which are downloaded once into the build folder."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from harness.paths import INSTALLED

FOLDER = INSTALLED / "onnx-models"


def _give_up(reason: str) -> None:
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def from_hub(repository: str, file: str) -> Path:
    import huggingface_hub

    cache = FOLDER / "hub"
    path = huggingface_hub.try_to_load_from_cache(repository, file, cache_dir=cache)
    if not isinstance(path, str):
        try:
            path = huggingface_hub.hf_hub_download(repository, file, cache_dir=cache)
        except OSError as error:
            _give_up(f"cannot download {repository}: {error}")
    return Path(path)


def from_wheel(package: str, version: str, file: str) -> Path:
    """A file of a package that is not installed, so that none of its dependencies are needed."""
    folder = FOLDER / f"{package}-{version}"
    if not any(folder.glob("*.whl")):
        command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
        command += ["--dest", str(folder), f"{package}=={version}"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            _give_up(f"cannot download {package}: {result.stderr}")
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        return Path(wheel.extract(file, folder))
