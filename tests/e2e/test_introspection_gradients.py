"""ComputeGradients from a stock gRPC client, against MXNet's autograd."""

import json
import re

import mxnet as mx
import numpy as np
import pytest

from harness import ROOT, Daemon, small_models
from harness.autograd import mxnet_gradients
from harness.checkpoints import make_input
from harness.ctl import ctl, parse_json
from harness.introspection import Introspection, arrays, refused, tensor, tensors
from harness.oracle import assert_agree
from harness.paths import SIMULATED_GPUS
from harness.small_models import CLASSES, FEATURES, rows

S = mx.sym
TABLE = (5, 3)
# Each operator's symbol from `data` and `indices`, the shape of its data, and indices that repeat.
INDEXED = {
    "take": (lambda x, i: S.take(x, i, axis=1, mode="wrap", name="y"), TABLE, [[0, 2], [5, -1]]),
    "Embedding": (lambda x, i: S.Embedding(i, x, *TABLE, name="y"), TABLE, [[4, 1], [4, 4]]),
    "pick": (lambda x, i: S.pick(x, i, axis=0, name="y"), TABLE, [4, 4, 0]),
    "gather_nd": (lambda x, i: S.gather_nd(x, i, name="y"), TABLE, [[1, 1, 4], [2, 2, 0]]),
    "scatter_nd": (lambda x, i: S.scatter_nd(x, i, TABLE, name="y"), (3,), [[1, 3, 4], [2, 2, 0]]),
}

RESHAPED = """
input { name: "data" data_type: TYPE_FP32 dims: [-1, 2, 4] reshape { shape: [-1, 8] } }
output { name: "hidden_output" data_type: TYPE_FP32 dims: [-1, 4, 4] reshape { shape: [-1, 16] } }
"""


def floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def save_indexed(folder, build, is_computed):
    # Weights must be stored, so a copy stands between the input and the layer.
    data, indices = S.identity(S.var("data")), S.var("indices")
    symbol = build(data, indices * 2 - indices if is_computed else indices)
    small_models.save(folder, symbol, {"unused": np.zeros(1)})


def save_embedding_model(folder):
    words = S.Embedding(S.var("words"), input_dim=20, output_dim=6, name="embed")
    mixed = S.mean(S.broadcast_mul(words, S.expand_dims(S.var("mask"), 2)), axis=1)
    symbol = S.FullyConnected(S.tanh(mixed), num_hidden=3, name="fc")
    weights = {"embed_weight": floats(20, 6), "fc_weight": floats(3, 6), "fc_bias": floats(3)}
    small_models.save(folder, symbol, weights)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("gradients")
    for name in ("classifier", "reshaped"):
        small_models.classifier(root / name)
    (root / "reshaped/config.pbtxt").write_text(RESHAPED)
    save_embedding_model(root / "embedding")
    for op, (build, _, _) in INDEXED.items():
        save_indexed(root / f"{op}-given", build, is_computed=False)
        save_indexed(root / f"{op}-computed", build, is_computed=True)
    return root


@pytest.fixture(scope="module")
def rpc(repository):
    with Daemon(repository, "--allow-introspection") as daemon:
        yield Introspection(daemon)


def assert_matches_mxnet(rpc, folder, inputs, output_gradients, wrt):
    expected = mxnet_gradients(folder, inputs, output_gradients, wrt)
    assert all(np.abs(gradient).max() > 0 for gradient in expected.values())
    found = rpc.gradients(
        folder.name, inputs, dict.fromkeys(wrt, "write"), output_gradients=tensors(output_gradients)
    )
    assert_agree(found, expected)


def test_a_resnet_agrees_with_mxnet(corpus):
    folder = corpus / "cifar-resnet20-v1"
    with Daemon(folder, "--allow-introspection") as daemon:
        [output] = daemon.client.get_model_metadata(folder.name).outputs
        inputs = make_input(folder.name, (2, 3, 32, 32), seed=1)
        assert_matches_mxnet(
            Introspection(daemon), folder, inputs, {output.name: floats(2, 10)}, ["data"]
        )


def test_an_embedding_model_agrees_with_mxnet(rpc, repository):
    inputs = {"words": np.float32([[1, 7, 7, 19], [0, 7, 3, 1]]), "mask": floats(2, 4)}
    seeds = {"fc_output": floats(2, 3)}
    wrt = ["mask", "embed_weight", "fc_weight", "fc_bias"]
    assert_matches_mxnet(rpc, repository / "embedding", inputs, seeds, wrt)
    assert not rpc.gradients("embedding", inputs, {"words": "write"})["words"].any()


def test_a_real_embedding_model_agrees_with_mxnet(corpus):
    folder = corpus / "djl-deepfm"
    [symbol] = folder.glob("*-symbol.json")
    variables = [
        node["name"] for node in json.loads(symbol.read_text())["nodes"] if not node["inputs"]
    ]
    tables = [name for name in variables if "embedding" in name]
    assert tables
    with Daemon(folder, "--allow-introspection") as daemon:
        inputs = make_input(folder.name, (4, 34), seed=1)
        seeds = {"deepfm18_add1_output": floats(4, 1)}
        assert_matches_mxnet(Introspection(daemon), folder, inputs, seeds, tables)


def test_a_gpu_agrees_with_mxnet(repository):
    folder = repository / "classifier"
    with Daemon(folder, "--allow-introspection", "--device", "cuda", env=SIMULATED_GPUS) as daemon:
        rpc = Introspection(daemon)
        seeds = {"scores_output": floats(3, CLASSES)}
        assert_matches_mxnet(rpc, folder, rows(3), seeds, ["data", "hidden_weight"])
        x = floats(2, 3)
        assert_agree(rpc.op("dot", x, x.T.copy()), {"output": x @ x.T})


@pytest.mark.parametrize("source", ["given", "computed"])
@pytest.mark.parametrize("op", INDEXED)
def test_every_request_is_valid_for_indices(rpc, repository, op, source):
    _, shape, indices = INDEXED[op]
    model, inputs = f"{op}-{source}", {"data": floats(*shape), "indices": np.float32(indices)}
    forward = rpc.call("ComputeGradients", model_name=model, inputs=tensors(inputs))
    seeds = {"y_output": floats(*forward.outputs[0].shape)}
    gradient = mxnet_gradients(repository / f"{op}-given", inputs, seeds, ["data"])["data"]
    buffers = {name: np.full_like(x, 7) for name, x in inputs.items()}
    expected = {
        "data": {"null": buffers["data"], "write": gradient, "add": gradient + 7},
        "indices": {"null": 7, "write": 0, "add": 7},
    }
    for for_data, wanted_data in expected["data"].items():
        for for_indices, wanted_indices in expected["indices"].items():
            wrt = {"data": for_data, "indices": for_indices}
            found = rpc.gradients(model, inputs, wrt, buffers, output_gradients=tensors(seeds))
            wanted = {
                "data": wanted_data,
                "indices": np.full_like(inputs["indices"], wanted_indices),
            }
            assert_agree(found, wanted)


def best(scores):
    return S.argmax(scores, axis=1)


def in_a_branch(table, scores):
    ids = best(scores)
    return S.contrib.cond(
        S.sum(table) < 100, lambda: S.tanh(S.take(table, ids)), lambda: S.take(table, ids)
    )


def in_a_long_loop(table, scores):
    ids = S.tile(best(scores), reps=(300, 1))
    return S.contrib.foreach(lambda row, _: (S.take(table, row), []), ids, [])[0]


def decode_step(table, hidden, ids):
    hidden = S.tanh(hidden + S.take(table, ids))
    return hidden, best(hidden)


def greedy_decoder(table, scores):
    def step(hidden, ids, count):
        hidden, ids = decode_step(table, hidden, ids)
        return hidden, [hidden, ids, count + 1]

    first = [S.sin(table), best(scores), S.zeros(1)]
    return S.contrib.while_loop(lambda *states: states[2] < 3, step, first, 3)[1][0]


def unrolled_decoder(table, scores):
    hidden, ids = S.sin(table), best(scores)
    for _ in range(3):
        hidden, ids = decode_step(table, hidden, ids)
    return hidden


def joined_and_cut(table, scores):
    joined = S.concat(S.expand_dims(best(scores), 1), table, dim=1)
    ids, rest = (S.slice_axis(joined, axis=1, begin=b, end=e) for b, e in [(0, 1), (1, None)])
    return S.pick(rest, ids)


def picking(find):
    return (lambda table, scores: S.pick(table, find(scores)),) * 2


# How indices are found from scores, and the same without a branch or a loop, for MXNet.
FOUND = {
    "argmax": picking(best),
    "arithmetic": picking(lambda scores: S.sqrt(best(scores)) + 1),
    "casts": picking(lambda scores: S.cast(S.cast(S.max(scores, 1), "int32"), "float32")),
    "topk": picking(lambda scores: S.topk(scores, k=1)),
    "branch": (in_a_branch, lambda table, scores: S.tanh(S.take(table, best(scores)))),
    "loop": (in_a_long_loop, lambda t, s: S.take(t, S.tile(best(s), reps=(300, 1)))),
    "decoder": (greedy_decoder, unrolled_decoder),
    "joined": (joined_and_cut,) * 2,
}


def save_found(folder, build):
    symbol = S.identity(build(S.identity(S.var("table")), S.var("scores")), name="y")
    small_models.save(folder, symbol, {"unused": np.zeros(1)})


@pytest.mark.parametrize("how", FOUND)
def test_what_only_finds_indices_gets_zeros(tmp_path, how):
    for name, build in zip(("model", "plain"), FOUND[how], strict=True):
        save_found(tmp_path / name, build)
    inputs = {"table": floats(4, 4), "scores": floats(2, 4, 4)[1]}
    with Daemon(tmp_path / "model", "--allow-introspection") as daemon:
        rpc = Introspection(daemon)
        [y] = rpc.call("ComputeGradients", model_name="model", inputs=tensors(inputs)).outputs
        seeds = {"y_output": floats(*y.shape)}
        expected = mxnet_gradients(tmp_path / "plain", inputs, seeds, ["table"])
        sevens = {"scores": np.full_like(inputs["scores"], 7)}
        for mode, left in (("write", 0), ("add", 7)):
            wrt = {"table": "write", "scores": mode}
            found = rpc.gradients("model", inputs, wrt, sevens, output_gradients=tensors(seeds))
            assert (found.pop("scores") == left).all()
            assert_agree(found, expected)


def test_an_argmax_that_a_loop_passes_on_to_its_output_is_refused(tmp_path):
    def delayed(table, scores):
        def step(total, late, early, count):
            return total, [total + late, early, best(S.broadcast_mul(table, total)), count + 1]

        first = [S.sum(scores, axis=0), S.zeros(4), S.zeros(4), S.zeros(1)]
        return S.contrib.while_loop(lambda *states: states[3] < 4, step, first, 4)[1][0]

    save_found(tmp_path / "model", delayed)
    inputs = {"table": floats(4, 4), "scores": floats(4, 4)}
    with (
        Daemon(tmp_path, "--allow-introspection") as daemon,
        refused("INVALID_ARGUMENT", "node 'argmax", "not differentiable"),
    ):
        Introspection(daemon).gradients("model", inputs, {"table": "write"})


def test_without_a_buffer_null_gives_nothing_and_add_starts_from_zero(rpc):
    wrt = {"data": "add", "hidden_bias": "null"}
    found = rpc.gradients("classifier", rows(2), wrt, outputs=["scores_output"])
    written = rpc.gradients("classifier", rows(2), {"data": "write"}, outputs=["scores_output"])
    assert_agree(found, written)


def test_one_class_and_the_outputs_beside_it(rpc, repository):
    reply = rpc.call(
        "ComputeGradients",
        model_name="classifier",
        inputs=tensors(rows(3)),
        outputs=["scores_output"],
        class_index=0,
        targets=[{"name": "data"}],
    )
    seeds = {"scores_output": np.eye(CLASSES, dtype=np.float32)[[0, 0, 0]]}
    expected = mxnet_gradients(repository / "classifier", rows(3), seeds, ["data"])
    assert_agree(arrays(reply.gradients), expected)
    assert reply.model_version == "1"
    assert [(y.name, y.shape) for y in reply.outputs] == [("scores_output", [3, CLASSES])]


def test_tensors_have_the_shapes_that_the_configuration_gives_them(rpc, repository):
    seed = floats(3, 16)
    expected = mxnet_gradients(repository / "reshaped", rows(3), {"hidden_output": seed}, ["data"])
    inputs = {"data": rows(3)["data"].reshape(3, 2, 4)}
    seeds = tensors({"hidden_output": seed.reshape(3, 4, 4)})
    found = rpc.gradients("reshaped", inputs, {"data": "add"}, inputs, output_gradients=seeds)
    assert_agree(found, {"data": expected["data"].reshape(3, 2, 4) + inputs["data"]})
    reply = rpc.call("ComputeGradients", model_name="reshaped", inputs=tensors(inputs))
    assert [(y.name, y.shape) for y in reply.outputs] == [("hidden_output", [3, 4, 4])]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"targets": [{"name": "nothing"}]}, ["'nothing'"]),
        ({"targets": [{"name": "data", "mode": 9}]}, ["'data'", "MODE_WRITE", "9"]),
        ({"targets": [{"name": "data", "buffer": tensor(floats(1))}]}, ["'data'", "float32[1]"]),
        ({"inputs": tensors({"data": floats(2, FEATURES + 1)})}, ["'hidden'"]),
        ({"inputs": [tensor(floats(2), "data") | {"shape": [2, 8]}]}, ["input 'data'", "64"]),
        ({"inputs": [tensor(floats(2), "data") | {"datatype": "BYTES"}]}, ["'data'", "'BYTES'"]),
        ({"output_gradients": tensors({"scores_output": floats(9)})}, ["'scores_output'", "[9]"]),
        ({"outputs": ["scores_output"], "class_index": CLASSES}, [f"class {CLASSES}"]),
    ],
)
def test_a_wrong_request_names_its_fault(rpc, fields, words):
    request = {"inputs": tensors(rows(2)), "targets": [{"name": "data"}]} | fields
    with refused("INVALID_ARGUMENT", *words):
        rpc.call("ComputeGradients", model_name="classifier", **request)


def test_the_manuals_python_example(monkeypatch):
    monkeypatch.chdir(ROOT)
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/gradients.md").read_text(), re.DOTALL)
    left = {}
    with Daemon(ROOT / "examples/models", "--allow-introspection") as daemon:
        exec(code.replace("127.0.0.1:8001", daemon.grpc_address), left)
    image = left["image"]
    np.testing.assert_allclose(left["row_sums"], image.sum(3).ravel(), rtol=1e-6)

    flags = ["--input", "examples/seven.npy", "--class", "7", "--json"]
    [local] = parse_json(ctl("grad", "examples/models/digits", *flags))["gradients"]
    assert_agree({"data": left["gradient"].ravel()}, {"data": np.float32(local["data"])})
