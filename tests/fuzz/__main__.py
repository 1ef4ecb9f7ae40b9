"""Fuzzes each target in turn, and exits with 1 if there is a finding.

A target's corpus, findings and log are kept in build/asan/fuzz/TARGET, and the next run goes on
from that corpus. The seeds are made again when build/asan/fuzz/seeds is removed.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness.paths import BUILD, INSTALLED, ROOT

FUZZER = BUILD / "tests" / "bin" / "fuzzer"
FOLDER = BUILD / "fuzz"
SEEDS = FOLDER / "seeds"
REGRESSIONS = Path(__file__).with_name("regressions")

# Each module of seeds, with its environment and its targets.
SEEDERS = {
    "mxnet_files": ("venv", ["params", "numpy", "archive", "symbol"]),
    "onnx_files": ("onnx-venv", ["onnx"]),
    "tensorflow_files": ("frameworks-venv", ["graphdef", "tfjs"]),
    "requests": ("venv", ["config", "rest", "grpc"]),
}
TARGETS = [target for _, targets in SEEDERS.values() for target in targets]

# To pass one of these is a finding. They leave room for the largest graph and constant allowed.
LIMITS = ["-timeout=120", "-rss_limit_mb=8192", "-malloc_limit_mb=1025"]
# Recording where each block was allocated is slow. Running a finding again shows it.
OPTIONS = {
    "ASAN_OPTIONS": "malloc_context_size=2:quarantine_size_mb=32",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


@dataclass
class Outcome:
    target: str
    inputs: int
    edges: int
    findings: list[Path]


def make_seeds(targets: list[str]) -> None:
    for module, (environment, made) in SEEDERS.items():
        if all((SEEDS / target).is_dir() for target in set(made) & set(targets)):
            continue
        print(f"Making seeds for {', '.join(made)}", flush=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as partial:
            python = INSTALLED / environment / "bin" / "python"
            command = [str(python), "-m", f"fuzz.seeds.{module}", partial]
            subprocess.run(command, cwd=ROOT / "tests", check=True)
            shutil.copytree(partial, SEEDS, dirs_exist_ok=True)


def fuzz(target: str, seconds: float) -> Outcome:
    """Starts the fuzzer again after a crash, so that one run finds all that it can."""
    corpus, findings, log = (FOLDER / target / name for name in ("corpus", "findings", "log"))
    findings.mkdir(parents=True, exist_ok=True)
    corpus.mkdir(exist_ok=True)
    for old in list(findings.iterdir()):  # Unless its fault is mended, it is found again at once.
        old.rename(corpus / old.name)
    starts = [
        folder for folder in (corpus, SEEDS / target, REGRESSIONS / target) if folder.is_dir()
    ]
    flags = [f"--target={target}", f"-artifact_prefix={findings}/", "-print_final_stats=1"]
    flags += [
        *LIMITS,
        "--skim",
        "-max_len=20000",
        "-mutate_depth=2",
        "-reload=0",
        "-report_slow_units=120",
    ]
    end = time.monotonic() + seconds
    with log.open("wb") as output, tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        environment = {**os.environ, **OPTIONS, "TMPDIR": scratch}
        while True:
            left = f"-max_total_time={max(1, round(end - time.monotonic()))}"
            known = len(list(findings.iterdir()))
            command = [str(FUZZER), *flags, left, *map(str, starts)]
            code = subprocess.call(command, stdout=output, stderr=output, env=environment)
            is_new = len(list(findings.iterdir())) > known
            if code == 0 or not is_new or time.monotonic() > end:
                break
    text = log.read_text(errors="replace")
    inputs = sum(map(int, re.findall(r"number_of_executed_units: (\d+)", text)))
    edges = max(map(int, re.findall(r" cov: (\d+)", text)), default=0)
    return Outcome(target, inputs, edges, sorted(findings.iterdir()) or ([log] if code else []))


def main() -> int:
    parser = argparse.ArgumentParser("./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)} (all)")
    parser.add_argument("--minutes", type=float, default=10, help="for each target (10)")
    cores = len(os.sched_getaffinity(0))
    parser.add_argument("--jobs", type=int, default=cores, help="targets at once (one a core)")
    arguments = parser.parse_args()
    targets = list(dict.fromkeys(arguments.targets or TARGETS))
    if unknown := set(targets) - set(TARGETS):
        parser.error(f"there is no target {', '.join(sorted(unknown))}")

    FOLDER.mkdir(exist_ok=True)
    make_seeds(targets)
    print(f"{'target':10}{'inputs':>12}{'edges':>9}{'findings':>10}", flush=True)
    findings = []
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for done in pool.map(lambda target: fuzz(target, 60 * arguments.minutes), targets):
            row = f"{done.target:10}{done.inputs:12,}{done.edges:9,}{len(done.findings):10}"
            print(row, flush=True)
            findings += [f"{FUZZER} --target={done.target} {path}" for path in done.findings]
    if findings:
        print("\nTo see each finding again:", *findings, sep="\n")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
