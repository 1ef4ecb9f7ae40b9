"""Other people's programs, which ./dev puts under build/."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, NoReturn

import pytest

from harness.paths import INSTALLED

_FOLDERS = [
    INSTALLED / "prometheus/usr/bin",
    INSTALLED / "haproxy/usr/sbin",
    INSTALLED / "cluster-tools/bin",
    Path(sys.executable).parent,
]


def cannot_run(reason: str) -> NoReturn:
    """Skips the test, except in CI, where it fails."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def tool(name: str) -> str:
    path = os.pathsep.join([*map(str, _FOLDERS), os.environ["PATH"]])
    return shutil.which(name, path=path) or cannot_run(
        f"{name} is missing; tools/install.sh says where ./dev gets it"
    )


def output_of(*command: str | Path, **options: Any) -> str:
    """What a command that must succeed prints. `options` go to `subprocess.run`."""
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{command}:\n{result.stdout[-9000:]}{result.stderr[-9000:]}"
    return result.stdout
