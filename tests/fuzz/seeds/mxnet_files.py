"""Params, NumPy's files, symbols and archives."""

import gzip
import io
import json
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np
from numpy.typing import NDArray

from conformance import test_control_flow, test_params
from conformance.cases import OPERATORS, draw_cases
from conformance.models import write_cases, write_checkpoint
from e2e import test_model_archives as packed

from . import write

CASES_OF_EACH = 4


def params(folder: Path) -> Iterator[bytes]:
    for form, save in test_params.WRITERS.items():
        save(folder / form)
        yield (folder / form).read_bytes()


def numpy_files() -> Iterator[bytes]:
    values = np.arange(6).reshape(2, 3)
    arrays = [values.astype(dtype) for dtype in ("?", "u1", ">i2", "<i8", "<f2", ">f4", "<f8")]
    for array in [*arrays, np.asfortranarray(values), values[:0], np.array(1.5)]:
        for version in (1, 2, 3):
            np.lib.format.write_array(file := io.BytesIO(), array, (version, 0))  # type: ignore[no-untyped-call]
            yield file.getvalue()
        for save in (np.savez, np.savez_compressed):
            save(file := io.BytesIO(), x=array, y=values)
            yield file.getvalue()


def checkpoint(symbol: Path, weights: Path, inputs: Mapping[str, NDArray[Any]]) -> bytes:
    """The symbol declares its inputs' shapes, so they are mutated with the rest."""
    graph = json.loads(symbol.read_text())
    for node in graph["nodes"]:
        if node["name"] in inputs:
            node.setdefault("attrs", {})["__shape__"] = str(inputs[node["name"]].shape)
    return json.dumps(graph).encode() + b"\0" + weights.read_bytes()


def symbols(folder: Path) -> Iterator[bytes]:
    for number, op in enumerate(OPERATORS):
        for index, case in enumerate(draw_cases(op)[:CASES_OF_EACH]):
            written = write_cases(folder / f"{number}-{index}", [(op, case)])
            yield checkpoint(written.symbol, written.params, written.inputs)
    for name, build in test_control_flow.EXAMPLES.items():
        example = build()
        weights = {key: x.astype(np.float32) for key, x in example.weights.items()}
        symbol = test_control_flow.symbol_of(example.outputs)
        files = write_checkpoint(folder / name, symbol, weights | test_control_flow.UNUSED)
        yield checkpoint(*files, example.requests[0])


def archives(folder: Path) -> Iterator[bytes]:
    """The tests' own, with a smaller model. Only a plain tar has no checksums over its members."""
    symbol = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, no_bias=True, name="fc")
    weights = {"fc_weight": np.ones((2, 3), np.float32)}
    files = write_checkpoint(folder / "packed", json.loads(symbol.tojson()), weights)
    small = {packed.SYMBOL: files[0].read_bytes(), packed.PARAMS: files[1].read_bytes()}
    as_tar: Any = packed.as_tar
    as_zip: Any = packed.as_zip
    for layout in (packed.SAGEMAKER, packed.MMS, packed.OLD_MMS):
        members = {name: small.get(contents, contents) for name, contents in layout.items()}
        yield (tar := as_tar(members, "w"))
        yield gzip.compress(tar, mtime=0)
        yield as_zip(members, zipfile.ZIP_STORED)
        yield as_tar({"model_algo-1": as_zip(members)}, "w")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write("params", params(Path(scratch)))
        write("numpy", numpy_files())
        write("archive", archives(Path(scratch)))
        write("symbol", symbols(Path(scratch)))
