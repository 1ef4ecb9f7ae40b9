"""Starts a server, checks its answer, and reads what its processes have used."""

import os
import random
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from engine.engines import TOLERANCE, end_with_parent

from .models import Model
from .protocols import HOST, PATIENCE_SECONDS, Grpc, Wire

POLL_SECONDS = 0.005
# Below those that the kernel gives to clients. Multi Model Server takes no higher ones.
PORTS = iter(random.sample(range(20000, 32768), 1000))


class ServerError(Exception):
    """A server does not start, or its answer is wrong."""


@dataclass(frozen=True)
class Recipe:
    title: str
    model: Model
    port: int
    command: list[str | Path]
    environment: dict[str, str] = field(default_factory=dict)
    wire: Wire = field(default_factory=Grpc)
    # What it must be told once it listens.
    prepare: Callable[[], object] = lambda: None


@dataclass(frozen=True)
class Server:
    recipe: Recipe
    session: int
    seconds_to_answer: float

    def processes(self) -> list[int]:
        found = []
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(ProcessLookupError):
                found += [pid] if os.getsid(pid) == self.session else []
        return found

    def cpu_seconds(self) -> dict[int, float]:
        """By process, in the kernel too."""
        used = {}
        for pid in self.processes():
            with suppress(OSError):
                used[pid] = time.clock_gettime(~pid << 3 | 2)  # As clock_getcpuclockid gives.
        return used

    def resident_bytes(self) -> int:
        """Its processes map the same libraries, so only one's mapped files count."""
        sizes = []
        for pid in self.processes():
            with suppress(OSError):
                resident, shared = map(int, Path(f"/proc/{pid}/statm").read_text().split()[1:3])
                sizes.append((resident - shared, shared))
        pages = sum(own for own, _ in sizes) + max(shared for _, shared in sizes)
        return pages * os.sysconf("SC_PAGE_SIZE")


def free_port() -> int:
    while True:
        with suppress(OSError), socket.create_server((HOST, next(PORTS))) as probe:
            return int(probe.getsockname()[1])


def predictd(build: Path, model: Model, *flags: str, title: str = "predictd") -> Recipe:
    port = free_port()
    ports = ["--grpc-port", str(port), "--http-port", "0", "--metrics-port", "0"]
    program = build / "bin" / "predictd"
    return Recipe(title, model, port, [program, model.path, "--device", "cpu", *ports, *flags])


def echo(build: Path, model: Model) -> Recipe:
    port = free_port()
    command: list[str | Path] = [build / "tests" / "bin" / "echo_server", str(port)]
    return Recipe("gRPC echo", replace(model, answer=model.data), port, command)


def await_answer(recipe: Recipe, process: "subprocess.Popen[bytes]") -> None:
    """Asks the model that predictd loads last."""
    body = recipe.wire.body(max(recipe.model.names), recipe.model.data)
    deadline = time.monotonic() + PATIENCE_SECONDS
    is_prepared = False
    while True:
        try:
            socket.create_connection((HOST, recipe.port)).close()
            if not is_prepared:
                recipe.prepare()
                is_prepared = True
            found = recipe.wire.ask(recipe.port, body)
            break
        except ConnectionError as error:
            if process.poll() is not None or time.monotonic() > deadline:
                raise ServerError(f"{recipe.title} gives no answer: {error}") from None
            time.sleep(POLL_SECONDS)
    expected = recipe.model.answer.ravel()
    most = TOLERANCE * np.abs(expected).max()
    if found.shape != expected.shape or not np.abs(found - expected).max() <= most:
        raise ServerError(f"{recipe.title} gives a wrong answer")


@contextmanager
def start(recipe: Recipe) -> Iterator[Server]:
    """In a session of its own, which holds its helper processes too."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PREDICTD_")}
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        process = subprocess.Popen(
            recipe.command,
            stdout=log,
            stderr=log,
            cwd=folder,
            env=inherited | {"TMPDIR": folder, "TEMP": folder} | recipe.environment,
            start_new_session=True,
            preexec_fn=end_with_parent,
        )
        began = time.perf_counter()
        try:
            await_answer(recipe, process)
            yield Server(recipe, process.pid, time.perf_counter() - began)
        except ServerError as error:
            error.add_note(Path(folder, "log").read_text(errors="replace")[-2000:])
            raise
        finally:
            stop(process)


def stop(process: "subprocess.Popen[bytes]") -> None:
    """Gently first, so that Triton removes its shared memory."""
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(5)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
