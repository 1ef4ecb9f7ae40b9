"""TensorFlow and TF.js models give what their own runtimes were recorded to give."""

import json
import os
import random
import shutil

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from harness import Daemon
from harness.paths import CORPUS
from harness.properties import properties

DATA = CORPUS.parent / "tensorflow"
CASES = sorted(path.name for path in DATA.glob("cases/*"))
REAL = sorted(path.name for path in DATA.glob("real/*"))

# Each case is served four times: the format, the parameter, and the rules that then apply.
SERVINGS = {
    "graphdef": ([".pb"], None, "tensorflow"),
    "tfjs": ([".json", ".bin"], None, "tfjs"),
    "graphdef_as_tfjs": ([".pb"], "tfjs", "tfjs"),
    "tfjs_as_tensorflow": ([".json", ".bin"], "tensorflow", "tensorflow"),
}

# Where TensorFlow's answer holds under TF.js's rules too.
ALWAYS_TENSORFLOW = {
    "select_vector_condition": "Select picks rows",
    "ta_empty_int32": "an empty result keeps its dtype",
    "tl_empty_int32": "an empty result keeps its dtype",
    "ta_unwritten_hole_known_shape": "a gap of known shape is zeros",
    "ta_read_unwritten": "a read is not a gather, a size or a stack",
    "tl_write_past_size": "every index that is used is checked",
    "tl_old_handle_after_set": "a list is a value",
    "v1_dynamic_rnn_lengths": "Select picks rows",
    "v2_keras_lstm": "TF.js frees what the list still holds",
    "v2_keras_lstm_lowered": "TF.js frees what the list still holds",
}


@pytest.fixture(scope="module")
def data():
    if not CASES or not REAL:
        reason = f"no TensorFlow models at {DATA}; PREDICTD_TEST_DATA names the folder above"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    return DATA


def test_the_corpus_is_whole(data):
    assert set(ALWAYS_TENSORFLOW) < set(CASES)


@pytest.fixture(scope="module")
def case_daemon(data, tmp_path_factory):
    root = tmp_path_factory.mktemp("cases")
    for case in CASES:
        outputs = json.loads((data / "cases" / case / "case.json").read_text())["outputs"]
        for serving, (suffixes, parameter, _) in SERVINGS.items():
            folder = root / f"{case}.{serving}"
            folder.mkdir()
            for file in (data / "cases" / case).iterdir():
                if file.suffix in suffixes and file.name != "case.json":
                    shutil.copyfile(file, folder / file.name)
            if parameter:
                (folder / "config.pbtxt").write_text(
                    f'parameters {{ key: "list_rules" value {{ string_value: "{parameter}" }} }}'
                    + "".join(f' output {{ name: "{name}" }}' for name in outputs)
                )
    with Daemon(root) as daemon:
        yield daemon


def array_of(recorded):
    return np.array(recorded["data"], recorded["dtype"]).reshape(recorded["shape"])


@pytest.mark.parametrize("serving", SERVINGS)
@pytest.mark.parametrize("name", CASES)
def test_a_case_gives_the_recorded_result(case_daemon, name, serving):
    case = json.loads((DATA / "cases" / name / "case.json").read_text())
    rules = SERVINGS[serving][2]
    expected = case["tensorflow" if name in ALWAYS_TENSORFLOW else rules]
    inputs = {key: array_of(recorded) for key, recorded in case["inputs"].items()}
    model = f"{name}.{serving}"
    if "error" in expected:
        with pytest.raises(InferenceServerException, match=r"INVALID_ARGUMENT.*\(Tensor(Arr|List)"):
            case_daemon.infer(model, inputs)
        return
    outputs = case_daemon.infer(model, inputs)
    assert set(outputs) == set(case["outputs"])
    for key, recorded in expected.items():
        wanted = array_of(recorded)
        if (name, key, rules) == ("v1_dynamic_rnn_lengths", "y", "tfjs"):
            # TF.js stops at the Select. The loop ends with the longest sequence, and so does the
            # list of indices under TF.js's rules.
            wanted = wanted[:, : inputs["lengths"].max()]
        assert (outputs[key].dtype, outputs[key].shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(outputs[key], wanted, rtol=1e-5, atol=1e-6)


def damage(source, folder, chance):
    """Overwrites a byte of the GraphDef, or rewires or renames nodes of the TF.js model."""
    folder.mkdir()
    if chance.random() < 0.3:
        content = bytearray((source / "graph.pb").read_bytes())
        content[chance.randrange(len(content))] = chance.randrange(256)
        (folder / "model.graphdef").write_bytes(content)
        return
    model = json.loads((source / "model.json").read_text())
    nodes = model["modelTopology"]["node"]
    for node in chance.sample([node for node in nodes if node.get("input")], chance.randint(1, 2)):
        other, inputs = chance.choice(nodes), node["input"]
        spelled = chance.choice(["{}", "{}", "{}:1", "^{}"]).format(other["name"])
        if chance.random() < 0.3:
            node["op"] = other["op"]
        else:
            place = chance.randrange(len(inputs) + 1)
            inputs[place : place + 1] = chance.choice([[spelled], [spelled], []])
    (folder / "model.json").write_text(json.dumps(model))
    for shard in source.glob("*.bin"):
        shutil.copyfile(shard, folder / shard.name)


def test_damaged_graphs_are_answered_or_refused(data, tmp_path):
    chance = random.Random(1)
    requests = {}
    for name in (name for name in CASES if name.startswith("v")):
        case = json.loads((data / "cases" / name / "case.json").read_text())
        for copy in range(40):
            damage(data / "cases" / name, tmp_path / f"{name}.{copy}", chance)
            requests[f"{name}.{copy}"] = {key: array_of(x) for key, x in case["inputs"].items()}
    outcomes = set()
    with Daemon(tmp_path, "--max-loop-iterations", "100") as daemon:
        for model, inputs in requests.items():
            try:
                daemon.infer(model, inputs)
                outcomes.add("OK")
            except InferenceServerException as error:
                outcomes.add(error.status().removeprefix("StatusCode."))
    refusals = {"NOT_FOUND", "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "UNIMPLEMENTED"}
    assert {"OK", "NOT_FOUND"} <= outcomes <= {"OK", *refusals}


@pytest.fixture(scope="module")
def real_daemon(data):
    with Daemon(data / "real", "--allow-introspection") as daemon:
        yield daemon


def expected_of(model):
    return json.loads((DATA / "real" / model / "expected.json").read_text())


def inputs_of(expected):
    inputs = {}
    for name, stated in expected["inputs"].items():
        values = np.arange(np.prod(stated["shape"], dtype=np.int64)) * 7919 % 256
        if stated["dtype"] == "DT_UINT8":
            values = values.astype(np.uint8)
        else:
            values = np.array(stated.get("data", values / 255), np.float32)
        inputs[name] = values.reshape(stated["shape"])
    return inputs


def settle_ties(outputs, recorded, scores, boxes, *others):
    """Rounding decides the order of detections whose scores agree to 1e-6, so take the record's."""
    wanted_boxes = np.reshape(recorded[boxes]["data"], (-1, 4))
    order = []
    for score, box in zip(recorded[scores]["data"], wanted_boxes, strict=True):
        tied = set(np.flatnonzero(np.abs(outputs[scores][0] - score) < 1e-6)) - set(order)
        distances = np.abs(outputs[boxes][0] - box).max(axis=1)
        order.append(min(tied, key=distances.__getitem__))
    for name in (scores, boxes, *others):
        outputs[name] = outputs[name][:, order]


# The scores, the boxes, and the other outputs that are in their order.
DETECTIONS = {
    "faceboxes": ["scores", "boxes"],
    "handtrack-ssd320-int8": [f"Identity{suffix}:0" for suffix in ("_4", "_1", "", "_2", "_3")],
}

# Its recorded input leaves bands silent, and it scales all bands by the logarithm of the quietest,
# which is only rounding. TensorFlow's own plain kernels miss the record by 1.3 times our 1e-4.
# tensorflow_conformance/test_graphs.py holds it to that on another input.
TOLERANCES = {"basic-pitch": 2e-4}


@pytest.mark.parametrize("model", REAL)
def test_a_real_model_matches_its_runtime(real_daemon, model):
    expected = expected_of(model)
    outputs = real_daemon.infer(model, inputs_of(expected), list(expected["outputs"]))
    if model in DETECTIONS:
        settle_ties(outputs, expected["outputs"], *DETECTIONS[model])
    for name, recorded in expected["outputs"].items():
        found = outputs[name]
        assert (found.dtype.name, list(found.shape)) == (recorded["dtype"], recorded["shape"])
        first = np.array(recorded["data"])
        margin = TOLERANCES.get(model, 1e-4) * np.abs(first).max()
        np.testing.assert_allclose(found.ravel()[: first.size], first, 1e-4, margin, err_msg=name)
        wide = found.astype(np.float64)
        assert wide.sum() == pytest.approx(recorded["sum"], abs=1e-4 * recorded["abs_sum"]), name
        assert np.abs(wide).sum() == pytest.approx(recorded["abs_sum"], rel=1e-4), name


@pytest.mark.parametrize("model", REAL)
def test_a_real_model_lists_its_own_inputs_and_outputs(real_daemon, model):
    expected = expected_of(model)
    metadata = real_daemon.client.get_model_metadata(model)
    is_tfjs = "tfjs" in expected["runtime"]
    assert metadata.platform == ("tensorflow_tfjs" if is_tfjs else "tensorflow_graphdef")
    assert [tensor.name for tensor in metadata.inputs] == list(expected["inputs"])
    assert [(tensor.name, tensor.datatype) for tensor in metadata.outputs] == [
        (name.removesuffix(":0"), {"float32": "FP32", "int32": "INT32"}[recorded["dtype"]])
        for name, recorded in expected["outputs"].items()
        if name not in expected.get("extra_outputs", [])
    ]


@pytest.mark.parametrize("model", ["facemesh", "basic-pitch"])
def test_a_convolutional_model_is_batched(real_daemon, model):
    [(name, one)] = inputs_of(expected_of(model)).items()
    rows = [one, one[:, ::-1] / 2]
    together = real_daemon.infer(model, {name: np.concatenate(rows)})
    assert properties(real_daemon, model)["batching"] == "on"
    for index, row in enumerate(rows):
        for key, alone in real_daemon.infer(model, {name: row}).items():
            np.testing.assert_allclose(
                together[key][index], alone[0], 1e-4, 1e-4 * np.abs(alone).max()
            )
