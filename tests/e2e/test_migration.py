"""Compares the old and the new code in each section of docs/migrate-from-mxnet.md."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from harness import BUILD, ROOT, Daemon
from harness.daemon import PATIENCE_SECONDS
from harness.oracle import assert_agree
from harness.sanitizers import loads_our_libraries

PAGE = (ROOT / "docs/migrate-from-mxnet.md").read_text()
SECTIONS = {text.partition("\n")[0]: text for text in re.split(r"^##? ", PAGE, flags=re.MULTILINE)}
EMBEDDING = "An embedding from an inner layer"


def blocks(section, language):
    return re.findall(rf"```{language}\n(.*?)```", SECTIONS[section], re.DOTALL)


@pytest.fixture(scope="module")
def daemon():
    with Daemon(ROOT / "examples/models", "--allow-introspection") as running:
        yield running


@pytest.fixture(autouse=True)
def in_the_root(monkeypatch):
    monkeypatch.chdir(ROOT)


def run_both(daemon, section):
    """The variables that the old code and the new code leave."""
    start, old_start = blocks("Moving from MXNet", "python")
    assert start.count("127.0.0.1:8001") == 1
    start = start.replace("127.0.0.1:8001", daemon.grpc_address)
    old_code, new_code = blocks(section, "python")
    old, new = {}, {}
    exec(start + old_start + old_code, old)
    exec(start + new_code, new)
    return old, new


@pytest.mark.parametrize(
    ("section", "variable", "count"),
    [
        ("Module.predict", "scores", 3),
        ("An image pyramid", "maps", 4),
        (EMBEDDING, "embeddings", 3),
    ],
)
def test_python_examples(daemon, section, variable, count):
    old, new = run_both(daemon, section)
    assert len(old[variable]) == count
    for found, expected in zip(new[variable], old[variable], strict=True):
        assert_agree({variable: found}, {variable: expected})


def test_the_configuration_opens_one_inner_tensor(tmp_path):
    folder = shutil.copytree(ROOT / "examples/models/digits", tmp_path / "digits")
    (folder / "config.pbtxt").write_text(*blocks(EMBEDDING, "protobuf"))
    with Daemon(tmp_path) as closed:
        old, new = run_both(closed, EMBEDDING)
        assert_agree({"y": new["embeddings"]}, {"y": old["embeddings"]})
        with pytest.raises(InferenceServerException, match="--allow-introspection"):
            new["predict"]("digits", new["images"], "relu2_output")


@loads_our_libraries
def test_the_c_program_prints_the_same_with_either_library(tmp_path):
    (tmp_path / "embed.c").write_text(*blocks("A C program", "c"))
    for name, target in {"core": ROOT / "core", "examples": ROOT / "examples"}.items():
        (tmp_path / name).symlink_to(target)
    (tmp_path / "build").symlink_to(BUILD)
    environment = {**os.environ, "MXNET": str(Path(mx.__file__).parent)}
    old, new = (
        subprocess.check_output(
            ["sh", "-ec", f"{build}./embed"],
            cwd=tmp_path,
            env=environment,
            timeout=PATIENCE_SECONDS,
        ).split()
        for build in blocks("A C program", "sh")
    )
    assert len(old) == 32
    assert_agree({"y": np.float64(new)}, {"y": np.float64(old)})
