"""The operator table against TensorFlow's registry and the cases."""

import json
from typing import Any

import pytest

from tensorflow_conformance.case import Node
from tensorflow_conformance.cases import CASES
from tensorflow_conformance.serving import Recording


def test_every_name_has_a_case_that_succeeds(rows: dict[str, Any]) -> None:
    nodes = [case for case in CASES.values() if isinstance(case, Node) and case.error is None]
    assert set(rows) == {case.op for case in nodes}


def test_inputs_have_tensorflows_names(recording: Recording, rows: dict[str, Any]) -> None:
    registry = recording.registry
    for name, row in rows.items():
        if name != "Prelu":
            expected = [x for x in registry[name]["inputs"] if x != "host_args"]
            assert [x.rstrip(".?") for x in row["inputs"]] == expected, name


def test_attributes_have_tensorflows_defaults(recording: Recording, rows: dict[str, Any]) -> None:
    registry = recording.registry
    for name in {row["name"] for row in rows.values()} - {"_FusedDepthwiseConv2dNative"}:
        for attribute in rows[name]["attributes"]:
            where = f"{name}.{attribute['name']}"
            registered = registry[name]["attributes"][attribute["name"]]
            if "default" not in registered:
                assert attribute["required"] or not attribute["default_value"], where
                continue
            assert not attribute["required"], where
            found, expected = attribute["default_value"], registered["default"]
            if isinstance(expected, str):
                assert found == expected, where
            else:
                assert json.loads(found or "[]") == pytest.approx(expected), where
