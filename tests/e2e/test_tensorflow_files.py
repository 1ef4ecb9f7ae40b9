"""TF.js models load in all their spellings, and a wrong one is refused with its culprit's name."""

import json

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from harness import Daemon
from harness.ctl import ctl
from harness.tfjs import FLOAT, INT32, const, func, function, node, placeholder, save, text

X = {"x": np.array([[1, -2]], np.float32)}
INPUT = placeholder("x", -1, 2)
NEGATE = [INPUT, node("y", "Neg", "x", T=FLOAT)]
SCALE = [INPUT, const("w", [3, 5]), node("y", "Mul", "x", "w", T=FLOAT)]
BOOL = {"type": "DT_BOOL"}


def manifest(*paths, **weight):
    return [
        {"paths": paths, "weights": [{"name": "w", "shape": [2], "dtype": "float32", **weight}]}
    ]


def call(name, target, *inputs):
    return node(name, "PartitionedCall", *inputs, f=func(target))


def save_stored(folder):
    """Every kind of weight, unaligned, and with each byte in a shard of its own."""
    halves = {"dtype": "float16"}
    weights = [
        ("flags", "bool", BOOL, None, bytes([0, 7, 1])),
        ("words", "string", {"type": "DT_STRING"}, None, b"\1\0\0\0a\0\0\0\0\2\0\0\0bc"),
        ("long", "int32", {"type": "DT_INT64"}, None, np.array([-1, 0, 9], "<i4").tobytes()),
        ("half", "float32", FLOAT, halves, np.array([0.5, -2, 1024], "<f2").tobytes()),
        ("byte", "float32", FLOAT, {"dtype": "uint8", "scale": 0.5, "min": -1}, bytes([0, 3, 255])),
        ("round", "int32", INT32, {"dtype": "uint16", "scale": 0.4, "min": -1}, b"\0\0\4\0\0\1"),
    ]
    shard = b"".join(weight[4] for weight in weights)
    entries = [
        {"name": name, "shape": [3], "dtype": dtype, "quantization": quantization}
        for name, dtype, _, quantization, _ in weights
    ]
    paths = [f"parts/{index}" for index in range(len(shard))]
    outputs = {weight[0]: {"name": weight[0]} for weight in weights if weight[0] != "words"}
    save(
        folder,
        [INPUT, *(node(weight[0], "Const", dtype=weight[2]) for weight in weights)],
        weightsManifest=[{"paths": paths, "weights": entries}],
        signature={"inputs": {"x": {}}, "outputs": outputs},
    )
    (folder / "parts").mkdir()
    for path, byte in zip(paths, shard, strict=True):
        (folder / path).write_bytes(bytes([byte]))


def save_good(root):
    save_stored(root / "stored")
    old = [
        node("x", "Placeholder", dtype={"type": 1.0}, shape={"shape": {}}),
        const("b", [10, 20]),
        node("y", "BiasAdd", "x:0", "b", T={"type": 1}, data_format={"s": list(b"NHWC")}),
    ]
    path = save(root / "old", old)
    model = json.loads(path.read_text())
    del model["format"], model["modelTopology"]["versions"]
    path.write_text(json.dumps(model, indent=2), encoding="utf-8-sig", newline="\r\n")

    two = [*SCALE, node("z", "Neg", "x", T=FLOAT), node("sum", "AddV2", "y", "z", T=FLOAT)]
    signature = {"outputs": {"negated": {"name": "z:0"}, "y:0": {"name": "y:0"}}}
    stale = {"outputs": {"sum": {"name": "sum"}}}
    save(root / "signed", two, signature=stale, userDefinedMetadata={"signature": signature})
    save(root / "keyed", two, signature=signature, config='output { name: "negated" }')
    save(root / "cut", two, config='input { name: "y:0" } input { name: "z" }')

    leftovers = [
        *NEGATE,
        placeholder("labels", -1),
        node("shape", "Shape", "x", T=FLOAT),
        node("loss", "FancyLoss", "x", "labels"),
        const("start", 0),
        node("initial", "Neg", "start", T=FLOAT),
        node("done", "NoOp", "^initial"),
    ]
    save(root / "leftovers", leftovers)

    dropout = [
        INPUT,
        const("no", False, "bool"),
        node("training", "PlaceholderWithDefault", "no", dtype=BOOL, shape={"shape": {}}),
        node("switch", "Switch", "x", "training"),
        node("noisy", "FancyDropout", "switch:1"),
        node("y", "Merge", "noisy", "switch"),
    ]
    save(root / "defaulted", dropout)
    dropout[4] = node("noisy", "Neg", "switch:1", T=FLOAT)
    save(root / "fed", dropout, config='input { name: "x" } input { name: "training" }')

    # Two branches that do not exclude each other, which only a hand-written graph has.
    unrelated = [INPUT, node("negated", "Neg", "x", T=FLOAT)]
    for flag, source in (("p", "x"), ("q", "negated")):
        unrelated += [placeholder(flag, dtype=BOOL), node(f"if_{flag}", "Switch", source, flag)]
    save(root / "unrelated", [*unrelated, node("y", "Merge", "if_p:1", "if_q:1")])

    first_arrays = [
        INPUT,
        const("size", 1, "int32"),
        const("flow", 0),
        node("array", "TensorArray", "size", dtype=FLOAT),
        node("written", "TensorArrayUnpack", "array", "x", "flow"),
        node("y", "TensorArrayPack", "array", "written", dtype=FLOAT),
    ]
    save(root / "first_arrays", first_arrays)

    draws = ("RandomUniform", "RandomStandardNormal", "TruncatedNormal")
    sizes = placeholder("shape", -1, dtype=INT32)
    save(root / "random", [sizes, *(node(op, op, "shape", dtype=FLOAT) for op in draws)])
    bounds = [const("low", -2, "int32"), placeholder("high", dtype=INT32)]
    dice = node("y", "RandomUniformInt", "shape", "low", "high", Tout=INT32)
    save(root / "dice", [sizes, *bounds, dice])
    sampled = node("y", "Multinomial", "logits", "count")
    save(
        root / "sampled",
        [placeholder("logits", -1, -1), placeholder("count", dtype=INT32), sampled],
    )

    links = [node(f"n{i + 1}", "Identity" if i % 1000 else "Neg", f"n{i}") for i in range(100_000)]
    save(root / "chain", [*reversed(links), node("n0", "Neg", "x", T=FLOAT), INPUT])


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    root = tmp_path_factory.mktemp("good")
    save_good(root)
    with Daemon(root) as running:
        yield running


def lists(outputs):
    return {name: array.tolist() for name, array in outputs.items()}


def test_weights_are_read_as_stored(daemon):
    outputs = daemon.infer("stored", X)
    assert {name: (array.dtype.name, array.tolist()) for name, array in outputs.items()} == {
        "flags": ("bool", [False, True, True]),
        "long": ("int64", [-1, 0, 9]),
        "half": ("float32", [0.5, -2, 1024]),
        "byte": ("float32", [-1, 0.5, 126.5]),
        "round": ("int32", [-1, 1, 101]),
    }


def test_old_spellings(daemon):
    assert lists(daemon.infer("old", X)) == {"y": [[11, 18]]}
    assert daemon.client.get_model_metadata("old").inputs[0].shape == [-1]


def test_the_first_form_of_tensor_arrays(daemon):
    assert lists(daemon.infer("first_arrays", X)) == {"y": [[1, -2]]}


def test_the_users_signature_wins_and_keeps_its_order(daemon):
    assert list(daemon.infer("signed", X)) == ["z", "y"]


def test_output_shapes_are_inferred(daemon):
    assert daemon.client.get_model_metadata("signed").outputs[0].shape == [-1, 2]


def test_names_work_with_and_without_the_output_number(daemon):
    assert lists(daemon.infer("signed", {"x:0": X["x"]}, ["y:0"])) == {"y:0": [[3, -10]]}
    with pytest.raises(InferenceServerException, match="given twice"):
        daemon.infer("signed", {"x:0": X["x"], **X})
    with pytest.raises(InferenceServerException, match="--allow-introspection"):
        daemon.infer("signed", X, ["sum:0"])


def test_a_config_may_use_the_signatures_keys(daemon):
    assert lists(daemon.infer("keyed", X)) == {"negated": [[-1, 2]]}


def test_a_config_may_feed_inner_tensors(daemon):
    assert lists(daemon.infer("cut", {"y": X["x"], "z": X["x"]})) == {"sum": [[2, -4]]}


def test_leftovers_are_not_outputs(daemon):
    assert lists(daemon.infer("leftovers", X)) == {"y": [[-1, 2]]}
    assert "the outputs leave out 'loss': node 'loss' (FancyLoss)" in daemon.log


def test_a_default_decides_its_branch_unless_it_is_fed(daemon):
    assert lists(daemon.infer("defaulted", X)) == {"y": [[1, -2]]}
    assert lists(daemon.infer("fed", {**X, "training": np.array(True)})) == {"y": [[-1, 2]]}


def test_a_merge_takes_whichever_input_is_alive(daemon):
    def run(p, q):
        return daemon.infer("unrelated", {**X, "p": np.array(p), "q": np.array(q)})["y"].tolist()

    assert (run(True, False), run(False, True)) == ([[1, -2]], [[-1, 2]])
    with pytest.raises(InferenceServerException, match=r"node 'y'.*none of its inputs"):
        run(False, False)


def test_random_numbers_are_fresh_and_follow_their_distributions(daemon):
    first, second = (daemon.infer("random", {"shape": np.int32([200, 500])}) for _ in range(2))
    # The mean, the deviation and the bounds. The margin is six standard errors or more.
    for op, (mean, deviation, low, high) in {
        "RandomUniform": (0.5, 12**-0.5, 0, 1),
        "RandomStandardNormal": (0, 1, -10, 10),
        "TruncatedNormal": (0, 0.8796, -2, 2.000001),
    }.items():
        numbers = first[op]
        assert numbers.shape == (200, 500)
        assert (numbers.mean(), numbers.std()) == pytest.approx((mean, deviation), abs=0.02)
        assert low <= numbers.min() < numbers.max() < high
        assert not np.array_equal(numbers, second[op])


def test_random_integers_are_even_between_their_bounds(daemon):
    def draw(high):
        return daemon.infer(
            "dice", {"shape": np.int32([200, 500]), "high": np.array(high, np.int32)}
        )["y"]

    numbers = draw(2)
    assert (numbers.dtype, numbers.shape) == (np.int32, (200, 500))
    assert np.bincount(numbers.ravel() + 2) / numbers.size == pytest.approx([0.25] * 4, abs=0.02)
    with pytest.raises(InferenceServerException, match="found -2 and -2"):
        draw(-2)


def test_classes_are_drawn_by_their_logits(daemon):
    def draw(logits, count):
        return daemon.infer(
            "sampled", {"logits": np.float32(logits), "count": np.array(count, np.int32)}
        )["y"]

    classes = draw([np.log([1, 2, 7]) + 1000, [-np.inf, 5, np.nan]], 100_000)
    assert (classes.dtype, classes.shape) == (np.int64, (2, 100_000))
    assert np.bincount(classes[0]) / 100_000 == pytest.approx([0.1, 0.2, 0.7], abs=0.02)
    assert set(classes[1]) == {1}
    with pytest.raises(InferenceServerException, match=r"INVALID_ARGUMENT.*Multinomial"):
        draw([[1, 2]], -1)
    with pytest.raises(InferenceServerException, match="a class or more"):
        draw([[]], 1)


def test_a_long_chain_overflows_no_stack(daemon):
    assert lists(daemon.infer("chain", X)) == {"n100000": [[-1, 2]]}


def doubling(levels):
    """Written out, the first function calls the last 2**levels times."""
    functions = [function(f"f{levels}", ["a"], [], ["a"] * 1000)]
    for level in range(levels):
        calls = [call("b", f"f{level + 1}", "a"), call("c", f"f{level + 1}", "b:output:0")]
        functions.append(function(f"f{level}", ["a"], calls, ["c:output:0"]))
    return functions


def loop(*changed):
    """A loop that hands x on for ever, with some nodes replaced or added."""
    nodes = [
        INPUT,
        node("enter", "Enter", "x", frame_name=text("f")),
        node("merge", "Merge", "enter", "next"),
        const("yes", True, "bool", after="merge"),
        node("more", "LoopCond", "yes"),
        node("switch", "Switch", "merge", "more"),
        node("next", "NextIteration", "switch:1"),
        node("y", "Exit", "switch"),
    ]
    return {"nodes": list({one["name"]: one for one in (*nodes, *changed)}.values())}


def calling(*functions):
    return {"nodes": [INPUT, call("y", "f0", "x")], "functions": list(functions)}


def through(*nodes):
    return {"nodes": [INPUT, *nodes]}


def weighted(*paths, **weight):
    return {"nodes": SCALE, "weightsManifest": manifest(*paths, **weight)}


# What `save` is given, and what the refusal must say.
WRONG = {
    "unknown": (
        through(node("a", "Fancy", "x"), node("y", "Fancier", "a")),
        "node 'a' (Fancy): the operator is not supported; nodes of 'Fancier' cannot run either",
    ),
    "variable": (
        through(node("v", "VariableV2", dtype=FLOAT), node("y", "Mul", "x", "v", T=FLOAT)),
        "node 'v' (VariableV2): the graph is not frozen",
    ),
    "strings": (
        {"nodes": [placeholder("x", dtype={"type": "DT_STRING"}), node("y", "Identity", "x")]},
        "'DT_STRING' is not supported",
    ),
    "twins": (through(*NEGATE), "two nodes are named 'x'"),
    "dangling": (through(node("y", "Neg", "z")), "node 'y' (Neg): the graph has no node 'z'"),
    "no_such_output": (through(node("y", "Neg", "x:1")), "it has no output 1"),
    "bad_number": (through(node("y", "Neg", "x:-1")), "found 'x:-1'"),
    "few_inputs": (through(node("y", "Switch", "x")), "(predicate) is missing"),
    "cycle": (through(node("a", "AddV2", "x", "b"), node("b", "Neg", "a")), "depends on itself"),
    "stray_exit": (through(node("y", "Exit", "x")), "outside every loop"),
    "no_condition": (loop(node("more", "Identity", "yes")), "no Merge ends"),
    "two_conditions": (loop(node("again", "LoopCond", "yes")), "has another LoopCond"),
    "no_enter": (loop(node("a", "AddV2", "x", "merge")), "and another in loop 'f'"),
    "own_result": (loop(node("b", "Enter", "y", frame_name=text("f"))), "its own results"),
    "no_function": (calling(), "has no function 'f0'"),
    "arguments": (calling(function("f0", ["a", "b"], [], ["a"])), "takes 2 arguments, and gets 1"),
    "recursion": (
        calling(function("f0", ["a"], [call("b", "f0", "a")], ["b:output:0"])),
        "function 'f0' calls itself",
    ),
    "doubling": (calling(*doubling(40)), "with its functions written out"),
    "config_output": ({"nodes": NEGATE, "config": 'output { name: "z" }'}, "has no node 'z'"),
    "attribute": (
        through(node("y", "Neg", "x", T={"i": "many"})),
        "node 'y': attribute 'T': expected an integer",
    ),
    "no_nodes": ({"nodes": []}, "not a TF.js graph model"),
    "layers": ({"nodes": [], "format": "layers-model"}, "--output_format=tfjs_graph_model"),
    "no_weight": (weighted("weights.bin", name="v"), "node 'w' (Const): the manifest has no"),
    "no_shard": (weighted("absent.bin"), "absent.bin"),
    "short_shard": (weighted("weights.bin", shape=[3]), "it takes 12 bytes, and 8 are left"),
    "long_shard": (weighted("weights.bin", shape=[1]), "lists 4 bytes of weights"),
    "huge_weight": (weighted("weights.bin", shape=[2**40, 2**40]), "weight 'w'"),
    "no_scale": (weighted("weights.bin", quantization={"dtype": "uint8"}), "needs a 'scale'"),
    "outside": (weighted("a/../../twins/weights.bin"), "not a file within the model's folder"),
}

# A file's name and bytes, and what the refusal must say.
FOREIGN = {
    "cut_json": ("model.json", b'{"modelTopology": {"node": [{"na', "truncated"),
    "deep_json": ("model.json", b"[" * 100_000, "not valid JSON"),
    "cut_graph": ("model.graphdef", b"\x0a\x40\x0a\x01x", "truncated"),
    "empty": ("model.graphdef", b"", "the file is empty"),
    "pointer": ("model.graphdef", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "text": ("graph.pbtxt", b'# Saved.\nnode {\n  name: "x"\n}\n', "text_format.Parse"),
    "saved": ("saved_model.pb", b"\x08\x01\x12\x00", "this is a SavedModel; convert it"),
    "hdf5": ("model.h5", b"\x89HDF\r\n\x1a\n", "this is a Keras model; convert it"),
}


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    """Why each model did not load, from a daemon that goes on serving another."""
    root = tmp_path_factory.mktemp("wrong")
    save(root / "right", NEGATE)
    for name, (arguments, _) in WRONG.items():
        save(root / name, **arguments)
    for name, (file, content, _) in FOREIGN.items():
        (root / name).mkdir()
        (root / name / file).write_bytes(content)
    with Daemon(root) as running:
        assert lists(running.infer("right", X)) == {"y": [[-1, 2]]}
        models = running.client.get_model_repository_index().models
        return {model.name: model.reason for model in models}


@pytest.mark.parametrize("name", [*WRONG, *FOREIGN])
def test_a_wrong_model_is_refused(refusals, name):
    assert {**WRONG, **FOREIGN}[name][-1] in refusals[name]


def test_a_plot_needs_no_shards_and_no_known_operators(tmp_path):
    path = save(tmp_path, [*SCALE, node("z", "Fancy", "y")])
    (tmp_path / "weights.bin").unlink()
    plot = ctl("plot", path, "--format", "dot").stdout
    assert "Fancy" in plot
    assert "Mul" in plot
