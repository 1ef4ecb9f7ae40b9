"""What the benchmark keeps in the build folder: its programs, and the models, each made once."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .subjects import CORPUS, Files, Subject


@dataclass(frozen=True)
class Store:
    build: Path

    @property
    def engine_bench(self) -> Path:
        return self.build / "tests" / "bin" / "engine_bench"

    def python_with(self, package: str) -> Path:
        return self.build / ("venv" if package == "mxnet" else "bench/engine-venv") / "bin/python"

    def command(self, role: str, package: str) -> list[str | Path]:
        """Runs this folder's ROLE_PACKAGE.py, in the environment that has the package."""
        return [self.python_with(package), "-m", f"{__package__}.{role}_{package}"]

    def files(self, subject: Subject) -> Files:
        return Files(self.build / "bench" / "models" / subject.key)

    def make_model(self, subject: Subject) -> bool:
        """False if the model needs the corpus, and there is none."""
        folder = self.files(subject).folder
        if folder.exists():
            return True
        if subject.source == "corpus" and not (CORPUS / subject.key).exists():
            return False
        print(f"Making {folder}", file=sys.stderr)
        # So that an interrupted attempt is not taken for a model.
        partial = folder.with_name(f".{folder.name}")
        shutil.rmtree(partial, ignore_errors=True)
        for package in ["onnx"] if subject.source == "hub" else ["mxnet", "onnx"]:
            if subprocess.call([*self.command("make", package), subject.key, partial]) != 0:
                sys.exit(f"cannot make {subject.key}; --models can leave it out")
        partial.rename(folder)
        return True

    def make_inputs(self, subject: Subject, batch: int) -> Path:
        folder = self.files(subject).inputs(batch)
        for name, values in subject.make_inputs(batch).items():
            if not (folder / f"{name}.npy").exists():
                folder.mkdir(exist_ok=True)
                np.save(folder / f"{name}.npy", values)
        return folder
