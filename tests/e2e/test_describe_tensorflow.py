"""predictctl describe and plot, on TensorFlow and TF.js models."""

import json

import numpy as np
import pytest

from harness import Daemon, tfjs
from harness.ctl import ctl
from harness.plots import check_syntax, describe, layers_by_name, plot

DENSE = [
    tfjs.placeholder("x", -1, 4),
    tfjs.const("w", np.ones((4, 3))),
    tfjs.node("w/read", "Identity", "w", T=tfjs.FLOAT),
    tfjs.node("dense", "MatMul", "x", "w/read", T=tfjs.FLOAT),
    tfjs.node("relu", "Relu", "dense", T=tfjs.FLOAT),
]


def test_a_weight_counts_for_the_layer_that_reads_it_through_an_identity(tmp_path):
    path = tfjs.save(tmp_path / "dense", DENSE)
    for name in ("x", "x:0"):
        found = describe(path, f"--shape={name}=2,4")
        rows = [(x["name"], x["outputs"][0]["shape"], x["parameters"]) for x in found["layers"]]
        assert rows == [("dense", [2, 3], 12), ("relu", [2, 3], 0)]
        assert found["flops"] == 2 * 3 * (2 * 4 + 1)
    assert "w/read" not in plot(path).colours
    assert {"w", "w/read"} <= set(plot(path, "--weights").colours)


def test_shapes_reach_an_unknown_operator(tmp_path):
    found = describe(tfjs.save(tmp_path / "odd", [*DENSE, tfjs.node("odd", "Magic", "relu")]))
    assert [(row["op"], row["layers"]) for row in found["unsupported"]] == [("Magic", ["odd"])]
    assert layers_by_name(found)["relu"]["outputs"][0]["shape"] == [1, 3]


def test_a_served_model_has_the_inputs_and_outputs_of_its_config(tmp_path):
    config = """input { name: "dense" data_type: TYPE_FP32 dims: [2, 3] }
                output { name: "relu" data_type: TYPE_FP32 dims: [2, 3] }"""
    nodes = [*DENSE, tfjs.node("unused", "Magic", "relu")]
    tfjs.save(tmp_path / "cut", nodes, config=config)
    with Daemon(tmp_path, "--allow-introspection") as daemon:
        found = describe("cut", f"--server={daemon.grpc_address}", "--shape=dense=2,3")
    assert [(layer["name"], layer["flops"]) for layer in found["layers"]] == [("relu", 6)]
    assert found["unsupported"] == []


@pytest.mark.parametrize("kind", ["real", "cases"])
def test_every_model_in_the_corpus_describes_and_plots(corpus, kind):
    files = [*corpus.parent.glob(f"tensorflow/{kind}/*/*.pb")]
    files += corpus.parent.glob(f"tensorflow/{kind}/*/model.json")
    # The small cases differ little, but for their loops.
    files = [path for path in files if kind == "real" or path.parent.name.startswith("v")]
    assert files
    for path in files:
        assert describe(path)["layers"], path
        check_syntax(ctl("plot", path).stdout)


def test_shapes_stop_at_a_loop_and_so_do_gradients(corpus):
    path, shape = corpus.parent / "tensorflow" / "real" / "faceboxes", "--shape=1,64,64,3"
    [note] = describe(path, shape)["notes"]
    assert note.endswith("it enters a loop")
    complaint = ctl(
        "grad", path, "--random", shape, "--output=boxes", "--wrt=image_tensor", exit_code=1
    ).stderr
    assert "not differentiable: the model runs in stages: node 'nms/" in complaint


def test_a_real_model_has_all_its_shapes_and_the_parameters_of_its_manifest(corpus):
    path = corpus.parent / "tensorflow" / "real" / "blazeface" / "model.json"
    (group,) = json.loads(path.read_text())["weightsManifest"]
    floats = [x["shape"] for x in group["weights"] if x["dtype"] == "float32"]
    found = describe(path, "--profile")
    assert found["flops_complete"]
    assert found["parameters"] == sum(np.prod(shape) for shape in floats)
    assert all(x["seconds"] > 0 for x in found["layers"] if x["op"] == "_FusedConv2D")
    assert ["1x256x256x3"] in [[text.strip() for text in lines] for lines in plot(path).edges]
