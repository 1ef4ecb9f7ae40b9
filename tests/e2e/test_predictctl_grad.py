"""`predictctl grad`, on files and on a served model."""

import shutil
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest
from PIL import Image

from harness import ROOT, Daemon, small_models
from harness.autograd import mxnet_gradients
from harness.ctl import ctl, parse_json
from harness.oracle import Oracle, assert_agree
from harness.small_models import CLASSES, rows

SEVEN = ROOT / "examples/seven.npy"
SCORES = ["--input", "x.npy", "--output", "scores_output"]
PICTURES = """parameters [
  { key: "image_size" value { string_value: "8" } },
  { key: "image_channels" value { string_value: "grey" } },
  { key: "image_scale" value { string_value: "1/255" } }
]"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("grad")
    small_models.classifier(root / "classifier")
    shutil.copytree(ROOT / "examples/models/digits", root / "digits")
    (root / "digits/config.pbtxt").write_text(PICTURES)
    # It looks only at the top right corner of a picture that has its channels last.
    corner = mx.sym.slice(mx.sym.var("data"), (None, 0, 6), (None, 2, 8))
    small_models.save(root / "corner", mx.sym.sum(corner, axis=(1, 2)), {"unused": np.zeros(1)})
    return root


@pytest.fixture(scope="module")
def daemon(repository):
    with Daemon(repository, "--allow-introspection") as running:
        yield running


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", rows(3)["data"])


@pytest.fixture(params=["local", "served"])
def grad(request, repository, daemon):
    def run(model, *arguments, **options):
        where = [model, "--server", daemon.grpc_address]
        if request.param == "local":
            where = [repository / model]
        return ctl("grad", *where, *arguments, **options)

    return run


def saved(*names):
    return {name: np.load(f"out/{name}.npy") for name in names}


def expected_for(repository, seed, *wrt):
    seeds = {"scores_output": np.float32(seed)}
    return mxnet_gradients(repository / "classifier", rows(3), seeds, wrt)


def test_output_gradients_default_to_ones_and_targets_to_the_inputs(grad, repository):
    result = grad("classifier", *SCORES, "--output-dir", "out", "--json")
    assert_agree(saved("data"), expected_for(repository, np.ones((3, CLASSES)), "data"))
    [gradient] = parse_json(result)["gradients"]
    assert (gradient["name"], gradient["file"]) == ("data", "out/data.npy")
    assert np.float32(gradient["data"]).tolist() == saved("data")["data"].ravel().tolist()


def test_write_replaces_add_accumulates_and_null_leaves_alone(grad, repository):
    seed = np.random.default_rng(0).normal(size=(3, CLASSES))
    np.save("seed.npy", seed)
    flags = ["--input", "x.npy", "--output-grad", "scores_output=seed.npy", "--output-dir", "out"]
    flags += ["--wrt", "data=add", "--wrt", "hidden_weight=write", "--wrt", "hidden_bias=null"]
    once = expected_for(repository, seed, "data", "hidden_weight")
    grad("classifier", *flags)
    assert_agree(saved(*once), once)
    assert not Path("out/hidden_bias.npy").exists()

    Path("out/hidden_bias.npy").write_text("mine")
    grad("classifier", *flags)
    assert_agree(saved(*once), once | {"data": 2 * once["data"]})
    assert Path("out/hidden_bias.npy").read_text() == "mine"

    np.save("out/data.npy", np.zeros(2, np.float32))
    assert "float32[2]" in grad("classifier", *flags, exit_code=1).stderr
    assert saved("data")["data"].shape == (2,)


def test_one_class_or_each_rows_best(grad, repository):
    folder = repository / "classifier"
    scores = Oracle(folder / "model-symbol.json", folder / "model-0000.params").infer(rows(3))
    best = scores["scores_output"].argmax(1)
    assert len(set(best)) > 1
    for wanted, classes in [("2", [2, 2, 2]), ("top", best)]:
        grad("classifier", *SCORES, "--class", wanted, "--output-dir", "out")
        assert_agree(saved("data"), expected_for(repository, np.eye(CLASSES)[classes], "data"))


def test_a_heat_map_glows_where_the_model_looks(grad):
    np.save("pictures.npy", np.zeros((2, 8, 8, 3), np.float32))
    result = grad("corner", "--input", "pictures.npy", "--output-dir", "out")
    assert "out/data.saliency.png" in result.stdout
    both = np.asarray(Image.open("out/data.saliency.png").convert("L"))
    assert both.shape == (256, 2 * 256 + 4)
    expected = np.zeros((256, 256), bool)
    expected[:64, 192:] = True
    for half in (both[:, :256], both[:, -256:]):
        np.testing.assert_array_equal(half > 128, expected)


def test_integrated_gradients_add_up_to_the_change_in_the_score(grad, repository):
    flags = ["--input", SEVEN, "--class", "7", "--output-dir", "out"]
    grad("digits", *flags)
    plain = Path("out/data.saliency.png").read_bytes(), saved("data")
    grad("digits", *flags, "--integrated", "--steps", "200")
    assert Path("out/data.saliency.png").read_bytes() != plain[0]
    assert_agree(saved("data"), plain[1])

    folder = repository / "digits"
    oracle = Oracle(folder / "digits-symbol.json", folder / "digits-0020.params")
    start, end = (oracle.infer({"data": np.load(SEVEN) * t})["softmax_output"] for t in (0, 1))
    assert np.load("out/data.integrated.npy").sum() == pytest.approx((end - start)[0, 7], abs=0.02)


def test_a_picture_is_prepared_as_the_configuration_says(grad):
    pixels = (np.load(SEVEN) * 255).round()
    Image.fromarray(np.uint8(pixels[0, 0])).save("seven.png")
    np.save("seven.npy", pixels / 255)
    grad("digits", "--input", "seven.npy", "--class", "2", "--output-dir", "out")
    from_tensor = saved("data")
    assert grad("digits", "seven.png", "--class", "2", "--output-dir", "out").stderr == ""
    assert_agree(saved("data"), from_tensor)
    assert "image_size" in grad("classifier", "seven.png", exit_code=1).stderr


def test_an_input_is_never_replaced_by_its_gradient(grad):
    shutil.copy("x.npy", "data.npy")
    result = grad("classifier", "--input", "data=data.npy", "--output-dir", ".", exit_code=1)
    assert "would replace" in result.stderr
    assert Path("data.npy").read_bytes() == Path("x.npy").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "exit_code", "words"),
    [
        (["--wrt", "data=sum"], 2, "null, write or add"),
        (["--wrt", "data=add"], 2, "--output-dir"),
        (["--class", "seven"], 2, "'seven'"),
        (["--class", "1", "--output-grad", "x.npy"], 2, "excludes"),
        (["--steps", "8"], 2, "--integrated"),
        (["--wrt", "nothing"], 1, "'nothing'"),
        (["--class", "top"], 1, "'softmax_output', 'scores_output'"),
        (["--output-grad", "nothing=x.npy"], 1, "no output 'nothing'"),
        (["--wrt", "hidden_bias", "--integrated"], 1, "--integrated"),
    ],
)
def test_mistakes(repository, arguments, exit_code, words):
    command = ["grad", repository / "classifier", "--input", "x.npy", *arguments]
    assert words in ctl(*command, exit_code=exit_code).stderr
