"""The fuzzer's first inputs, made from the tests' own cases.

Each module runs in the environment of its framework: python -m fuzz.seeds.MODULE FOLDER
"""

import hashlib
import sys
from collections.abc import Iterable
from pathlib import Path

# Larger inputs are mostly weights, on which a mutation is wasted.
MAX_BYTES = 16 << 10


def write(target: str, seeds: Iterable[bytes]) -> None:
    folder = Path(sys.argv[1], target)
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        if len(seed) <= MAX_BYTES:
            (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
