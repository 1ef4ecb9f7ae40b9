"""predictctl describe and plot, on MXNet models that are made here."""

import io
import json
import os
import shutil
import tarfile

import mxnet as mx
import numpy as np
import pytest
from PIL import Image

from conformance.models import write_checkpoint
from harness import Daemon, small_models, versions
from harness.ctl import ctl, outputs_of, parse_json
from harness.paths import SIMULATED_GPUS
from harness.plots import Picture, check_syntax, describe, draw, layers_by_name, plot

IMAGE = "--shape=data=2,3,8,8"


def node(op, name, *inputs, **attributes):
    entries = [[each, 0, 0] if isinstance(each, int) else [*each, 0] for each in inputs]
    return {"op": op, "name": name, "inputs": entries, "attrs": attributes}


def graph_of(*nodes):
    return {"nodes": list(nodes), "heads": [[len(nodes) - 1, 0, 0]]}


def write_symbol(folder, *nodes):
    path = folder / "alone-symbol.json"
    path.write_text(json.dumps(graph_of(*nodes)))
    return path


def small_cnn():
    x = mx.sym.var("data")
    x = mx.sym.Convolution(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), num_filter=16, name="conv")
    x = mx.sym.Activation(mx.sym.BatchNorm(x, name="norm"), act_type="relu", name="relu")
    x = mx.sym.Convolution(x, kernel=(1, 1), num_filter=8, num_group=4, no_bias=True, name="groups")
    x = mx.sym.LeakyReLU(x, act_type="prelu", name="prelu")
    x = mx.sym.Pooling(x, kernel=(2, 2), stride=(2, 2), name="pool")
    # On images that are not flattened first, which MXNet's print_summary miscounts.
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(x, num_hidden=5, name="fc"), name="softmax")


CNN_PARAMETERS = {
    "conv": 16 * 3 * 9 + 16,
    "norm": 2 * 16,
    "relu": 0,
    "groups": 8 * 4,
    "prelu": 8,
    "pool": 0,
    "fc": 5 * 8 * 2 * 2 + 5,
    "softmax": 0,
}


@pytest.fixture(scope="module")
def cnn(tmp_path_factory):
    symbol, folder = small_cnn(), tmp_path_factory.mktemp("models") / "cnn"
    arguments, _, states = symbol.infer_shape(data=(1, 3, 8, 8))
    shapes = dict(zip([f"arg:{x}" for x in symbol.list_arguments()], arguments, strict=True))
    shapes |= zip([f"aux:{x}" for x in symbol.list_auxiliary_states()], states, strict=True)
    del shapes["arg:data"], shapes["arg:softmax_label"]
    weights = {name: np.full(shape, 0.1, np.float32) for name, shape in shapes.items()}
    write_checkpoint(folder, json.loads(symbol.tojson()), weights)
    return folder


def column(description, field):
    return {layer["name"]: layer[field] for layer in description["layers"]}


def shapes_of(description):
    return {layer["name"]: layer["outputs"][0]["shape"] for layer in description["layers"]}


def test_the_table_has_shapes_parameters_and_flops(cnn):
    found = describe(cnn, IMAGE)
    assert found["inputs"] == [{"name": "data", "datatype": "FP32", "shape": [2, 3, 8, 8]}]
    assert found["outputs"] == [{"name": "softmax_output", "datatype": "FP32", "shape": [2, 5]}]
    inside = small_cnn().get_internals()
    expected = dict(
        zip(inside.list_outputs(), inside.infer_shape(data=(2, 3, 8, 8))[1], strict=True)
    )
    assert shapes_of(found) == {name: list(expected[f"{name}_output"]) for name in CNN_PARAMETERS}
    assert column(found, "parameters") == CNN_PARAMETERS
    assert (found["parameters"], found["other_weights"]) == (sum(CNN_PARAMETERS.values()), 32)
    pixels = 2 * 4 * 4
    assert column(found, "flops") == {
        "conv": pixels * 16 * (2 * 27 + 1),
        "norm": pixels * 16 * 2,
        "relu": pixels * 16,
        "groups": pixels * 8 * 2 * 4,
        "prelu": pixels * 8,
        "pool": pixels * 8,
        "fc": 2 * 5 * (2 * 32 + 1),
        "softmax": 2 * 5 * 5,
    }
    assert found["flops"] == sum(column(found, "flops").values())
    assert found["parameters_complete"]
    assert found["flops_complete"]
    assert found["unsupported"] == found["notes"] == []


def test_the_text_is_a_table(cnn):
    rows = [" ".join(line.split()) for line in ctl("describe", cnn, IMAGE).stdout.splitlines()]
    assert "Input data float32[2,3,8,8]" in rows
    assert "conv Convolution [2,16,4,4] 448 28,160 3x3, stride 2, 16 filters" in rows
    assert "Parameters 685 (and 32 stored but not trained)" in rows


def test_a_symbol_alone_or_an_archive_gives_the_same_table(cnn, tmp_path):
    (tmp_path / "alone").mkdir()
    alone = shutil.copy(cnn / "model-symbol.json", tmp_path / "alone")
    with tarfile.open(tmp_path / "model.tar.gz", "w:gz") as archive:
        for path in cnn.iterdir():
            archive.add(path, path.name)
    expected = describe(cnn, IMAGE)
    for path in (alone, tmp_path / "alone", tmp_path / "model.tar.gz"):
        assert describe(path, IMAGE) == expected


def test_params_that_cannot_be_read_leave_the_symbol(cnn, tmp_path):
    folder = shutil.copytree(cnn, tmp_path / "cut")
    os.truncate(folder / "model-0000.params", 100)
    found = describe(folder, IMAGE)
    assert found["layers"] == describe(cnn, IMAGE)["layers"]
    assert "model-0000.params' is not used" in found["notes"][0]
    assert "model-0000.params" in ctl("describe", folder, IMAGE, "--profile", exit_code=1).stderr


def test_without_shapes_it_gives_what_the_files_tell(cnn, tmp_path):
    found = describe(cnn)
    assert column(found, "parameters") == CNN_PARAMETERS
    assert shapes_of(found)["conv"] == [-1, 16, -1, -1]
    assert set(column(found, "flops").values()) == {None}
    assert not found["flops_complete"]
    assert "shape of 'data' open" in found["notes"][0]

    alone = shutil.copy(cnn / "model-symbol.json", tmp_path)
    found = describe(alone)
    assert column(found, "parameters")["conv"] is None
    assert not found["parameters_complete"]
    assert "Parameters  unknown" in ctl("describe", alone).stdout


def test_shapes_come_from_a_batch_of_one_the_files_or_a_tensor(cnn, tmp_path):
    small_models.classifier(tmp_path / "mlp")
    found = describe(tmp_path / "mlp")
    assert shapes_of(found)["hidden"] == [1, 16]
    assert found["notes"] == ["a batch of 1 is assumed for 'data'"]

    declared = shutil.copytree(cnn, tmp_path / "declared")
    (declared / "model-shapes.json").write_text('[{"name": "data", "shape": [2, 3, 8, 8]}]')
    np.save(tmp_path / "x.npy", np.zeros((2, 3, 8, 8), np.float32))
    expected = describe(cnn, IMAGE)
    assert describe(declared) == expected
    assert describe(cnn, "--input", tmp_path / "x.npy") == expected
    assert describe(cnn, "--shape=2,3,8,8") == expected


def test_a_shape_that_does_not_fit_is_followed_as_far_as_it_goes(cnn):
    found = describe(cnn, "--shape=data=1,3,16,16")
    assert shapes_of(found)["pool"] == [1, 8, 4, 4]
    assert column(found, "flops")["fc"] is None
    assert "through 'fc'" in found["notes"][0]
    assert "expected data with 32 values" in found["notes"][0]


@pytest.mark.parametrize(
    ("arguments", "exit_code", "complaint"),
    [
        (["describe", "--shape=image=1,3,8,8"], 1, "'image'; expected 'data'"),
        (["describe", IMAGE, IMAGE], 1, "given twice"),
        (["describe", "--shape=data=1,-3"], 2, "--shape"),
        (["describe", "--profile"], 1, "needs the shape of input 'data'"),
        (["plot", "--format=pdf"], 2, "--format"),
        (["plot", "-o", "plot.pdf"], 2, "--format"),
        (["plot", "--json"], 2, "-o"),
        (["plot", "-o", "/no/such/folder/plot.dot"], 1, "/no/such/folder"),
    ],
)
def test_mistakes_are_named(cnn, arguments, exit_code, complaint):
    assert complaint in ctl(*arguments, cnn, exit_code=exit_code).stderr


@pytest.mark.parametrize("name", ["absent-symbol.json", "absent.onnx", "absent.pb"])
def test_a_mistyped_file_is_not_taken_for_a_served_model(tmp_path, name):
    complaint = ctl("describe", name, exit_code=1, cwd=tmp_path).stderr
    assert name in complaint
    assert "server" not in complaint


def test_a_shared_weight_counts_once_in_the_total(tmp_path):
    small_models.deep(tmp_path / "deep", layers=3)
    found = describe(tmp_path / "deep")
    sharers = [layer for layer in found["layers"] if layer["parameters"] == 1024 * 1024]
    assert [layer["shared_parameters"] for layer in sharers] == [0, 1024 * 1024, 1024 * 1024]
    assert found["parameters"] == 9 * 1024 + 1024 * 1024 + 1025 * 5


def test_recurrent_layers_and_loops_are_counted(tmp_path):
    data, start = mx.sym.var("data"), mx.sym.zeros((1, 0, 6))
    rnn = mx.sym.RNN(data, state=start, state_size=6, num_layers=1, mode="gru", name="rnn")
    rnn.save(str(tmp_path / "rnn-symbol.json"))
    layer = layers_by_name(describe(tmp_path / "rnn-symbol.json", "--shape=7,2,4"))["rnn"]
    assert layer["parameters"] == 3 * 6 * (4 + 6 + 2)
    assert layer["flops"] == pytest.approx(7 * 2 * 2 * 3 * 6 * (4 + 6), rel=0.1)

    for steps in (3, 500):  # The first is unrolled.
        loop, _ = mx.sym.contrib.foreach(lambda x, _: (mx.sym.exp(x), []), data, [], name="loop")
        loop.save(str(tmp_path / "loop-symbol.json"))
        assert describe(tmp_path / "loop-symbol.json", f"--shape={steps},10")["flops"] == steps * 10


def test_unsupported_operators_are_listed_and_shapes_reach_them(tmp_path):
    path = write_symbol(
        tmp_path,
        node("null", "data"),
        node("null", "fc_weight"),
        node("FullyConnected", "fc", 0, 1, num_hidden="4", no_bias="True"),
        node("Custom", "mine", 2, op_type="proposal"),
        node("relu", "after", (3, 2)),
        node("Activation", "odd", 2, act_type="swish"),
        node("tanh", "beside", 2),
        node("add_n", "sum", 4, 5, 6, num_args="3"),
    )
    found = describe(path, "--shape=3,7")
    assert [(row["op"], row["layers"]) for row in found["unsupported"]] == [
        ("Custom", ["mine"]),
        ("Activation", ["odd"]),
    ]
    assert "swish" in found["unsupported"][1]["reason"]
    assert [name for name, flops in column(found, "flops").items() if flops] == ["fc", "beside"]
    assert (shapes_of(found)["beside"], shapes_of(found)["after"]) == ([3, 4], None)
    assert found["parameters"] == 28
    assert "Unsupported operators\n  Custom in 'mine'" in ctl("describe", path).stdout
    assert ["mine", "Custom", "proposal", "(unsupported)"] in plot(path).nodes


def test_pooling_with_only_global_and_avg_is_labelled_and_runs(tmp_path):
    pool = node("Pooling", "pool", 0, global_pool="True", pool_type="avg")
    write_checkpoint(tmp_path / "pool", graph_of(node("null", "data"), pool), {})
    assert ["pool", "Pooling", "global average pooling"] in plot(tmp_path / "pool").nodes
    assert column(describe(tmp_path / "pool"), "summary") == {"pool": "global average pooling"}
    x = np.random.default_rng(0).normal(size=(2, 3, 5, 4)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    (params,) = (tmp_path / "pool").glob("*.params")
    params.unlink()
    found = outputs_of(ctl("run", tmp_path / "pool", "--input", tmp_path / "x.npy", "--json"))
    np.testing.assert_allclose(found["pool_output"], x.mean((2, 3), keepdims=True), atol=1e-6)


def test_no_operator_needs_an_attribute_to_be_shown(tmp_path):
    names = sorted(set(mx.operator.get_all_registered_operators()))
    nodes = [node("null", "data")] + [node(op, f"n{i}", 0) for i, op in enumerate(names)]
    graph = {"nodes": nodes, "heads": [[i, 0, 0] for i in range(1, len(nodes))]}
    (tmp_path / "all-symbol.json").write_text(json.dumps(graph))
    found = describe(tmp_path, "--shape=1,2,4,4")
    assert set(names) <= set(column(found, "op").values())
    summaries = {layer["op"]: layer["summary"] for layer in found["layers"]}
    assert (summaries["Pooling"], summaries["LeakyReLU"]) == ("max pooling", "leaky")
    check_syntax(ctl("plot", tmp_path, "--shape=1,2,4,4").stdout)


def test_layers_of_one_name_stay_apart(tmp_path):
    graph = graph_of(
        node("null", "data"),
        node("null", "a"),
        node("null", "b"),
        node("FullyConnected", "same", 0, 1, num_hidden="6", no_bias="True"),
        node("FullyConnected", "same", 3, 2, num_hidden="2", no_bias="True"),
    )
    weights = {"arg:a": np.ones((6, 4), np.float32), "arg:b": np.ones((2, 6), np.float32)}
    write_checkpoint(tmp_path / "twins", graph, weights)
    layers = describe(tmp_path / "twins", "--profile")["layers"]
    assert [(x["outputs"][0]["shape"], x["flops"]) for x in layers] == [([1, 6], 48), ([1, 2], 24)]
    assert all(layer["seconds"] > 0 for layer in layers)
    names = [lines[0] for lines in plot(tmp_path / "twins").nodes]
    assert sorted(names) == ["data", "same", "same", "same_output"]


def test_quotes_and_markup_in_names_stay_text(tmp_path):
    names = [
        'a"b',
        "ends\\",
        r"\N\G\l",
        "<b>x</b>",
        "&amp;&#60;&x;",
        '"];n0->n0["',
        "{a|b}",
        "é層😀",
    ]
    shown = {name: name for name in names}
    shown |= {"two\nlines\x1b[0m\0": r"two\x0alines\x1b[0m\x00", "\uffff": "\ufffd"}
    shown["層" * 10000] = "層" * 8 + "..." + "層" * 16
    layers = [node(name, name, index, op_type=name) for index, name in enumerate(shown)]
    path = write_symbol(tmp_path, node("null", "<script>"), *layers)
    picture = plot(path)
    for text in shown.values():
        assert [text, text, text, "(unsupported)"] in picture.nodes
    assert (len(picture.nodes), len(picture.edges)) == (len(shown) + 2, len(shown) + 1)
    assert picture.tags <= {"svg", "g", "title", "polygon", "ellipse", "path", "text"}
    assert list(column(describe(path), "op"))[: len(names)] == names
    assert "\x1b" not in ctl("describe", path).stdout


def test_a_plot_has_colours_by_kind_shapes_on_edges_and_weights_on_request(cnn):
    picture = plot(cnn, IMAGE)
    colours = picture.colours
    assert list(colours) == ["data", *CNN_PARAMETERS, "softmax_output"]
    assert colours["conv"] == colours["groups"] == colours["fc"]
    assert colours["relu"] == colours["prelu"]
    assert len({colours[name] for name in ("data", "conv", "norm", "relu", "pool", "softmax")}) == 6
    assert [lines[0].strip() for lines in picture.edges[:2]] == ["2x3x8x8", "2x16x4x4"]

    picture = plot(cnn, IMAGE, "--weights")
    assert {"conv_weight", "norm_moving_var", "fc_bias"} <= set(picture.colours)
    assert "16x3x3x3" in [lines[0].strip() for lines in picture.edges]


def test_the_format_follows_the_flag_or_the_file_name(cnn, tmp_path):
    dot = ctl("plot", cnn).stdout
    assert Picture(draw(dot)).nodes == plot(cnn).nodes
    for name in ("plot.dot", "plot.svg", "plot.PNG"):
        assert ctl("plot", cnn, "-o", tmp_path / name).stdout == ""
    assert (tmp_path / "plot.dot").read_text() == dot
    assert Picture((tmp_path / "plot.svg").read_text()).nodes == plot(cnn).nodes
    with open(tmp_path / "piped", "wb") as file:
        ctl("plot", cnn, "--format=png", stdout=file)
    for name in ("plot.PNG", "piped"):
        assert Image.open(io.BytesIO((tmp_path / name).read_bytes())).format == "PNG"
    report = parse_json(ctl("plot", cnn, "--json", "--format=svg", "-o", tmp_path / "other"))
    assert report == {"format": "svg", "file": str(tmp_path / "other")}


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        (None, "install it"),
        ("echo 'no memory' >&2; exit 3", "failed with status 3: no memory"),
        ("echo '<svg'; kill -SEGV $$", "ended by signal 11"),
        (f"exec {shutil.which('sleep')} 100", "did not lay the graph out within"),
        (f"exec {shutil.which('yes')}", "more than 64 MiB"),
    ],
)
def test_a_missing_or_failing_graphviz_is_reported(cnn, tmp_path, script, complaint):
    if script:
        (tmp_path / "dot").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "dot").chmod(0o755)
    env = {**os.environ, "PATH": str(tmp_path)}
    limit = "--timeout=0.2" if "within" in complaint else "--timeout=100"
    result = ctl("plot", cnn, "-o", tmp_path / "plot.svg", limit, env=env, exit_code=1)
    assert complaint in result.stderr
    assert not (tmp_path / "plot.svg").exists()
    assert ctl("plot", cnn, env=env).stdout.startswith("digraph")


def test_a_profile_times_layers_and_marks_the_fused_ones(cnn):
    found = describe(cnn, IMAGE, "--profile")
    assert found["profile"]["runs"] >= 1
    assert [name for name, fused in column(found, "fused").items() if fused] == ["norm", "relu"]
    for layer in found["layers"]:
        assert (layer["seconds"] is None) == layer["fused"]
        assert layer["fused"] or 0 < layer["seconds"] <= found["profile"]["seconds"]
    assert "a fused layer has no step of its own" in found["notes"][0]
    assert "fused" in ctl("describe", cnn, IMAGE, "--profile", "--random").stdout


def test_a_served_model_is_shown_as_it_was_loaded(cnn, tmp_path):
    shutil.copytree(cnn, tmp_path / "cnn")
    versions.scaler(tmp_path / "net" / "1", 1, width=3)
    flags = "--allow-introspection", "--model-control-mode=none"
    with Daemon(tmp_path, *flags, env={"PATH": "/nonexistent"}) as daemon:
        server = f"--server={daemon.grpc_address}"
        versions.scaler(tmp_path / "net" / "1", 1, width=9)
        assert describe("net", server)["parameters"] == 3
        assert describe("cnn", server, IMAGE) == describe(cnn, IMAGE)
        profile = describe("cnn", server, IMAGE, "--profile")
        assert (column(profile, "fused")["relu"], column(profile, "seconds")["fc"] > 0) == (
            True,
            True,
        )
        # The server has no Graphviz.
        assert plot("cnn", server, IMAGE, "--weights").nodes == plot(cnn, IMAGE, "--weights").nodes
        assert "'absent'" in ctl("describe", "absent", server, exit_code=1).stderr


def test_a_model_on_a_gpu_is_described_but_not_profiled(cnn):
    with Daemon(cnn, "--allow-introspection", "--device=cuda:0", env=SIMULATED_GPUS) as daemon:
        arguments = "cnn", f"--server={daemon.grpc_address}", IMAGE
        assert describe(*arguments) == describe(cnn, IMAGE)
        assert "only on the CPU" in ctl("describe", *arguments, "--profile", exit_code=1).stderr
