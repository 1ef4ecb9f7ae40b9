"""What the peers' programs share. They answer engine_bench's `run` and `shape` commands.

usage: MODEL_FOLDER INPUTS OUTPUTS THREADS MODE
"""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from .subjects import Array, Files


@dataclass(frozen=True)
class Job:
    files: Files
    inputs: dict[str, Array]
    threads: int
    mode: str

    def parts(self) -> list[dict[str, Array]]:
        """The inputs: whole, or in the "split" mode with a share of the batch for each thread."""
        rows = len(next(iter(self.inputs.values())))
        count = min(rows, self.threads) if self.mode == "split" else 1
        shares = zip(*(np.array_split(x, count) for x in self.inputs.values()), strict=True)
        return [dict(zip(self.inputs, share, strict=True)) for share in shares]


class Peer(Protocol):
    def run(self) -> None:
        """On the job's inputs, which are already in place. The outputs stay where they are."""

    def outputs(self) -> list[Array]:
        """Of the last `run`."""

    def run_on(self, data: Array) -> None:
        """On an input of any shape. Only the modes for changing sizes need it."""


def join(parts: list[list[Array]]) -> list[Array]:
    return [np.concatenate(shares) for shares in zip(*parts, strict=True)]


def seconds_of(work: Callable[..., None], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def serve(make_peer: Callable[[Job], Peer]) -> None:
    model, input_folder, output_folder, threads, mode = sys.argv[1:]
    inputs = {path.stem: np.load(path) for path in Path(input_folder).glob("*.npy")}
    peer = make_peer(Job(Files(Path(model)), inputs, int(threads), mode))
    peer.run()
    for index, output in enumerate(peer.outputs()):
        np.save(Path(output_folder, f"{index}.npy"), output)
    for line in sys.stdin:
        command, *words = line.split()
        numbers = [int(word) for word in words]
        if command == "shape":
            print(seconds_of(peer.run_on, np.ones(numbers, np.float32)), flush=True)
        else:
            print(*[seconds_of(peer.run) for _ in range(numbers[0])], flush=True)
