"""The model, as a handler of Multi Model Server. Each request and reply is one row's bytes."""

import json
import os
from typing import Any

import numpy as np

from serving.peers.compute import load

COMPUTE = load()
SHAPE = json.loads(os.environ["BENCH_SHAPE"])


def handle(requests: list[Any] | None, _: object) -> list[bytes] | None:
    if requests is None:
        return None
    rows = np.frombuffer(b"".join(request["body"] for request in requests), np.float32)
    return [row.tobytes() for row in COMPUTE(rows.reshape(-1, *SHAPE))]
