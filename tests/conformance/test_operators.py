"""Every operator and alias, in a graph and directly, on seeded random cases against MXNet."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import grpc
import mxnet as mx
import numpy as np
import pytest

from conformance.cases import OPERATORS, draw_cases
from conformance.models import Case, Checkpoint, write_cases
from harness.daemon import Daemon
from harness.introspection import Introspection
from harness.oracle import assert_agree

# Operators' names may differ in case alone, which a folder's may not everywhere.
MODEL_NAMES = {op: f"model{number}" for number, op in enumerate(OPERATORS)}


@pytest.fixture(scope="module")
def served(request, tmp_path_factory) -> Iterator[tuple[Daemon, dict[str, Checkpoint]]]:
    repository = tmp_path_factory.mktemp("operators")
    selected = {
        item.callspec.params["op"]
        for item in request.session.items
        if getattr(item, "function", None) is test_agrees_with_mxnet
    }
    checkpoints = {
        op: write_cases(repository / name, [(op, case) for case in draw_cases(op)], hints=True)
        for op, name in MODEL_NAMES.items()
        if op in selected
    }
    with Daemon(repository, "--threads", "1", "--allow-introspection") as daemon:
        yield daemon, checkpoints


@pytest.fixture(scope="module")
def rpc(served) -> Introspection:
    return Introspection(served[0])


def call_directly(rpc: Introspection, op: str, case: Case) -> list[np.ndarray]:
    label = [np.zeros(1, np.float32)] if case.has_label else []
    arrays = [*case.inputs, *case.weights, *case.states, *label]
    return list(rpc.op(op, *arrays, attributes=case.attributes).values())


@pytest.mark.parametrize("op", OPERATORS)
def test_agrees_with_mxnet(op: str, served, rpc, plain_mxnet, tmp_path: Path) -> None:
    daemon, checkpoints = served
    cases = draw_cases(op)
    references = [(case.reference_op or op, case.reference or case) for case in cases]
    expected = plain_mxnet(write_cases(tmp_path / "reference", references))
    found = daemon.infer(MODEL_NAMES[op], checkpoints[op].inputs)
    assert list(found) == list(expected)

    names = iter(expected)
    for case in cases:
        wanted = {name: expected[name] for _, name in zip(range(case.outputs), names, strict=False)}
        first = next(iter(wanted))
        wanted[first] = case.from_reference(wanted[first])
        try:
            assert_agree({name: found[name] for name in wanted}, wanted)
            direct = call_directly(rpc, op, case)[: case.outputs]
            assert_agree(dict(zip(wanted, direct, strict=True)), wanted)
        except (AssertionError, grpc.RpcError) as error:
            error.add_note(f"{op} {case}")
            raise

    for output in daemon.client.get_model_metadata(MODEL_NAMES[op]).outputs:
        promised, shape = list(output.shape), found[output.name].shape
        if promised != [-1]:
            assert all(p in (-1, size) for p, size in zip(promised, shape, strict=True)), output


def has_no_settings(op: str) -> bool:
    """Whether MXNet takes any attribute."""
    node = {"op": op, "name": "node", "attrs": {"stray": "1"}, "inputs": []}
    version = {"mxnet_version": ["int", 10901]}
    graph = {"nodes": [node], "arg_nodes": [], "heads": [[0, 0]], "attrs": version}
    try:
        mx.sym.load_json(json.dumps(graph))
    except mx.MXNetError:
        return False
    return True


def test_an_operator_without_settings_ignores_stray_attributes(tmp_path: Path) -> None:
    # Beside other heads, the losses would be left out as a part of training.
    skipped = ("_np", "make_loss", "softmax_cross_entropy")
    firsts = [(op, draw_cases(op)[0]) for op in OPERATORS if not op.startswith(skipped)]
    plain = [(op, case) for op, case in firsts if not case.attributes and has_no_settings(op)]
    assert len(plain) > 100
    inputs = write_cases(tmp_path / "plain", plain).inputs
    write_cases(tmp_path / "stray", [(op, replace(c, attributes={"stray": 1})) for op, c in plain])
    with Daemon(tmp_path) as daemon:
        assert_agree(daemon.infer("stray", inputs), daemon.infer("plain", inputs))
