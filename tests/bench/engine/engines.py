"""Runs each engine in a process of its own, and lets only one of them run at a time."""

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .modes import PREDICTD, Mode
from .store import Store
from .subjects import Array, Subject

TOLERANCE = 1e-4
PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Settings:
    store: Store
    peers: list[str]
    threads: int
    rounds: int
    is_verbose: bool


@dataclass(frozen=True)
class Engine:
    mode: Mode
    process: "subprocess.Popen[str]"
    folder: Path

    def ask(self, *words: object) -> list[float]:
        with self._turn(*words):
            return [float(word) for word in self._read_line().split()]

    def ask_for_text(self, *words: object) -> str:
        with self._turn(*words):
            return "".join(iter(self._read_line, "\n"))

    def outputs(self) -> list[Array]:
        count = len(list(self.folder.glob("*.npy")))
        return [np.load(self.folder / f"{index}.npy") for index in range(count)]

    def resident_bytes(self) -> int:
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE")

    @contextmanager
    def _turn(self, *words: object) -> Iterator[None]:
        """Between turns it is stopped, since idle threads spin and would slow the next engine."""
        assert self.process.stdin
        self.process.send_signal(signal.SIGCONT)
        if self.process.poll() is None:
            print(*words, file=self.process.stdin, flush=True)
        yield
        self.process.send_signal(signal.SIGSTOP)

    def _read_line(self) -> str:
        assert self.process.stdout
        if not (line := self.process.stdout.readline()):
            sys.exit(f"{self.mode} failed:\n{(self.folder / 'log').read_text()}")
        return line


def end_with_parent() -> None:
    """A stopped process would otherwise outlive a benchmark that is killed."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def peer_environment(mode: Mode, subject: Subject, threads: int) -> dict[str, str]:
    if mode.engine != "mxnet":
        return {"OPENBLAS_NUM_THREADS": "1"}  # NumPy's threads would only compete with the peer's.
    kind = "ThreadedEnginePerDevice" if mode.name == "threaded" else "NaiveEngine"
    variables = {"MXNET_ENGINE_TYPE": kind, "OMP_NUM_THREADS": str(threads)}
    if subject.key == "lffd-head":
        # With this fusion, MXNet's answers for it are wrong.
        variables["MXNET_DISABLE_MKLDNN_FUSE_CONV_SUM"] = "1"
    return variables


@contextmanager
def launch(mode: Mode, subject: Subject, inputs: Path, settings: Settings) -> Iterator[Engine]:
    store, environment = settings.store, dict(os.environ)
    files = store.files(subject)
    command: list[str | Path]
    if mode == PREDICTD:
        command = [store.engine_bench, files.symbol if files.symbol.exists() else files.onnx]
    else:
        command = [*store.command("peer", mode.engine), files.folder]
        environment |= peer_environment(mode, subject, settings.threads)
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        command += [inputs, folder, str(settings.threads)]
        with subprocess.Popen(
            command if mode == PREDICTD else [*command, mode.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=environment,
            preexec_fn=end_with_parent,
        ) as process:
            try:
                yield Engine(mode, process, Path(folder))
            finally:
                process.kill()


def check_agreement(subject: Subject, ours: Engine, peer: Engine) -> float:
    """Gives the largest difference, as a share of the largest value in its output."""
    found, expected = ours.outputs(), peer.outputs()
    if not expected or [x.shape for x in found] != [x.shape for x in expected]:
        sys.exit(f"{subject.key}: the outputs have other shapes than those of {peer.mode}")
    errors = [np.abs(x - y).max() / np.abs(y).max() for x, y in zip(found, expected, strict=True)]
    if not (error := float(np.max(errors))) <= TOLERANCE:
        sys.exit(f"{subject.key}: {peer.mode} differs by {error:.1e} of the largest value")
    return error


@contextmanager
def start(
    subject: Subject, batch: int, modes: list[Mode], settings: Settings
) -> Iterator[list[Engine]]:
    """predictd, then the selected peers' `modes`. All have run once, and their answers agree."""
    modes = [PREDICTD, *(mode for mode in modes if mode.engine in settings.peers)]
    inputs = settings.store.make_inputs(subject, batch)
    with ExitStack() as stack:
        engines = [stack.enter_context(launch(mode, subject, inputs, settings)) for mode in modes]
        for engine in engines:
            engine.ask("run", 0)
        for peer in engines[1:]:
            error = check_agreement(subject, engines[0], peer)
            if settings.is_verbose:
                print(f"{subject.key}: {peer.mode} agrees within {error:.1e}", file=sys.stderr)
        yield engines
