"""ResNet-50 beside PyTorch, and an image pyramid. Engines take turns, once their answers agree."""

import importlib.util
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
from machine import BUNDLE, Machine, Row, Verdict, relative_error
from resnet import write_resnet50

# Between the two engines, as a share of the largest logit.
TOLERANCES = {"fp16": 2e-2, "fp32": 1e-4, "tf32": 2e-2, "bf16": 1e-1}
GPU_CASES = [(precision, batch) for precision in ("fp16", "fp32") for batch in (1, 8, 64)]
GPU_CASES += [("tf32", 8), ("bf16", 8)]
CPU_CASES = [("fp32", 1)]
TURNS = 5
TURN_SECONDS = 0.15
AIMED_LEAD = 1.3
AIMED_SECONDS = {"ResNet-50 fp16, batch 1": 0.8e-3}  # On an H100.
AIMED_PYRAMID_RATIO = 2


@dataclass(frozen=True)
class Engine:
    process: "subprocess.Popen[str]"
    log: Path

    def ask(self, *words: object) -> list[float]:
        assert self.process.stdin
        assert self.process.stdout
        if self.process.poll() is None:
            print(*words, file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            raise RuntimeError(
                f"{self.log.stem} ended or ran out of time: {self.log.read_text()[-200:]}"
            )
        return [float(word) for word in line.split()]


@contextmanager
def start_predictd(
    machine: Machine, model: Path, shape: tuple[int, ...], precision: str
) -> Iterator[Engine]:
    """It reads data.npy, and writes 0.npy, in the scratch folder."""
    folder = machine.scratch
    np.save(folder / "data.npy", np.random.RandomState(0).uniform(0, 1, shape).astype(np.float32))
    where = "cuda" if machine.has_gpu else "0"
    program = BUNDLE / "bin" / "engine_bench"
    with machine.start([program, model, folder, folder, where, precision], "predictd") as process:
        engine = Engine(process, machine.log("predictd"))
        engine.ask("run", 3)
        yield engine


def take_turns(machine: Machine, title: str, ours: Engine, peer: Engine, precision: str) -> Row:
    answer = machine.scratch / "torch.npy"
    peer.ask("prepare", machine.scratch / "data.npy", answer, precision)
    error = relative_error(np.load(machine.scratch / "0.npy"), np.load(answer))
    if not error <= TOLERANCES[precision]:
        return Row.failed(title, f"the answers differ by {error:.1e} of the largest")
    count = max(2, round(TURN_SECONDS / median(ours.ask("run", 3))))
    turns = [[median(engine.ask("run", count)) for engine in (ours, peer)] for _ in range(TURNS)]
    own, peers = (median(times) for times in zip(*turns, strict=True))
    detail = f"{own * 1e3:.3f} ms against PyTorch's {peers * 1e3:.3f}: {peers / own:.2f}x"
    is_fast = peers / own >= AIMED_LEAD and own <= AIMED_SECONDS.get(title, own)
    verdict = Verdict.PASSED if is_fast else Verdict.MISSED
    return Row(title, verdict, f"{detail}; answers within {error:.1e}")


def compare_resnet(machine: Machine) -> Iterator[Row]:
    files = write_resnet50(machine.scratch)
    with ExitStack() as stack:
        peer = None
        if importlib.util.find_spec("torch") is not None:
            script = BUNDLE / "torch_peer.py"
            where = "cuda" if machine.has_gpu else "cpu"
            process = machine.start([sys.executable, script, *files, where], "torch", is_ours=False)
            peer = Engine(stack.enter_context(process), machine.log("torch"))
        for precision, batch in GPU_CASES if machine.has_gpu else CPU_CASES:
            title = f"ResNet-50 {precision}, batch {batch}"
            try:
                with start_predictd(machine, files[0], (batch, 3, 224, 224), precision) as ours:
                    if peer is not None and peer.process.poll() is None:
                        yield take_turns(machine, title, ours, peer, precision)
                    else:
                        alone = median(ours.ask("run", 10))
                        yield Row(title, Verdict.SKIPPED, f"no PyTorch; {alone * 1e3:.3f} ms alone")
            except (RuntimeError, BrokenPipeError) as error:
                yield Row.failed(title, str(error))


def measure_pyramid(machine: Machine) -> Iterator[Row]:
    folder = BUNDLE / "data" / "mxnet" / "lffd-head"
    # Each picture is searched at falling scales, and no two pictures have one size.
    shapes = [
        (1, 3, round((480 - 7 * picture) * 0.8**level), round((640 - 5 * picture) * 0.8**level))
        for picture in range(1, 9 if machine.has_gpu else 3)
        for level in range(5)
    ]
    with start_predictd(machine, folder, (1, 3, 480, 640), "fp32") as ours:
        new = sum(ours.ask("shape", *shape)[0] for shape in shapes)
        warm = sum([ours.ask("shape", *shape)[0] for _ in range(3)][-1] for shape in shapes)
    detail = f"{new / len(shapes) * 1e3:.2f} ms a new shape, {warm / len(shapes) * 1e3:.2f} ms warm"
    verdict = Verdict.PASSED if new <= AIMED_PYRAMID_RATIO * warm else Verdict.MISSED
    yield Row("Image pyramid, lffd-head", verdict, f"{detail}: {new / warm:.2f}x")
