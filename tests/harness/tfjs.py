"""Writes small TF.js graph models by hand, so that a test can also write a wrong one."""

import base64
import json
from pathlib import Path
from typing import Any

import numpy as np

Json = dict[str, Any]

FLOAT = {"type": "DT_FLOAT"}
INT32 = {"type": "DT_INT32"}
_TYPES = {"float32": FLOAT, "int32": INT32, "bool": {"type": "DT_BOOL"}}


def text(value: str) -> Json:
    return {"s": base64.b64encode(value.encode()).decode()}


def func(name: str) -> Json:
    return {"func": {"name": name}}


def node(name: str, op: str, *inputs: str, **attributes: Json) -> Json:
    return {"name": name, "op": op, "input": list(inputs), "attr": attributes}


def placeholder(name: str, *shape: int, dtype: Json = FLOAT) -> Json:
    sizes = {"dim": [{"size": str(size)} for size in shape]}
    return node(name, "Placeholder", dtype=dtype, shape={"shape": sizes})


def const(name: str, value: Any, dtype: str = "float32", after: str = "") -> Json:
    """`save` moves the value into the shard."""
    constant = node(name, "Const", *([f"^{after}"] if after else []), dtype=_TYPES[dtype])
    return {**constant, "weight": np.array(value, dtype)}


def function(name: str, arguments: list[str], nodes: list[Json], results: list[str]) -> Json:
    returns = {f"result_{index}": tensor for index, tensor in enumerate(results)}
    signature = {
        "name": name,
        "inputArg": [{"name": argument} for argument in arguments],
        "outputArg": [{"name": result} for result in returns],
    }
    return {"signature": signature, "nodeDef": nodes, "ret": returns}


def save(
    folder: Path,
    nodes: list[Json],
    functions: list[Json] | None = None,
    config: str = "",
    **fields: Any,
) -> Path:
    """Gives the path of model.json. `fields` are added to it, or replace its own."""
    functions = functions or []
    everywhere = nodes + [inner for one in functions for inner in one["nodeDef"]]
    weights = {one["name"]: one["weight"] for one in everywhere if "weight" in one}
    entries = [
        {"name": name, "shape": value.shape, "dtype": value.dtype.name}
        for name, value in weights.items()
    ]
    model = {
        "format": "graph-model",
        "modelTopology": {
            "node": nodes,
            "library": {"function": functions},
            "versions": {"producer": 2129},
        },
        "weightsManifest": [{"paths": ["weights.bin"], "weights": entries}],
        **fields,
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "weights.bin").write_bytes(b"".join(value.tobytes() for value in weights.values()))
    (folder / "model.json").write_text(json.dumps(model, default=lambda _: None))
    if config:
        (folder / "config.pbtxt").write_text(config)
    return folder / "model.json"
