"""Files and bodies as people save them give the clean one's result, or a message with the cause."""

import json
import shutil
import subprocess
import tarfile
import urllib.parse
from pathlib import Path
from typing import NamedTuple

import mxnet as mx
import numpy as np
import pytest

from harness import PREDICTD, ROOT, Daemon, tfjs
from harness.clients import post
from harness.ctl import ctl, outputs_of, parse_json
from harness.daemon import PATIENCE_SECONDS, daemon_environment

DIGITS = ROOT / "examples/models/digits"
SEVEN = ROOT / "examples/seven.npy"
SYMBOL = (DIGITS / "digits-symbol.json").read_text()
LABELS = "zéro\nun\ndeux\ntrois\nquatre\ncinq\nsix\nsept, 七\nhuit\nneuf\n"
CONFIG = '# Café\nmax_batch_size: 3\noutput { name: "softmax_output" label_filename: "l.txt" }\n'
SIGNATURE = json.dumps({"inputs": [{"data_name": "data", "data_shape": [0, 1, 8, 8]}]}, indent=1)
TENSOR = {"name": "data", "datatype": "FP32", "shape": [1, 1, 8, 8]}
REQUEST = json.dumps({"inputs": [{**TENSOR, "data": np.load(SEVEN).ravel().tolist()}]}, indent=1)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
TOP = ("--input", SEVEN, "--top", "10", "--json")

SAVED = {
    "byte order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no final newline": str.rstrip,
    "blank lines at the end": lambda text: text + "\n \t\n\n",
}

# What is found in a text's place, and what the message calls it.
LOOKALIKES = {
    "UTF-16": lambda text: text.encode("utf-16"),
    "Git LFS pointer": lambda _: LFS_POINTER,
    "web page": lambda _: b"\n\n<!DOCTYPE html>\n<html>Sign in</html>",
}

# Each spoils the second line of an indented object.
TYPOS = {
    "comment": lambda text: text.replace("\n", "\n// note\n", 1),
    "single quotes": lambda text: text.replace('"', "'", 2),
    "stray comma": lambda text: text.replace("\n", "\n,", 1),
}


def each(table):
    return pytest.mark.parametrize("change", table.values(), ids=table)


class Server(NamedTuple):
    daemon: Daemon
    folder: Path

    def add(self, files):
        """A new model with these files beside the example's. Gives its name."""
        name = f"mon modèle {len(list(self.folder.iterdir()))}"
        digits_with(self.folder / name, files)
        return name

    def load(self, name, body=b""):
        return post(self.daemon, f"/v2/repository/models/{urllib.parse.quote(name)}/load", body)

    def max_batch_size(self, name):
        return self.daemon.client.get_model_config(name).config.max_batch_size

    def labels(self, name):
        return labels_of(ctl("--server", self.daemon.grpc_address, "infer", name, *TOP))


def labels_of(result):
    (classes,) = parse_json(result)["outputs"][0]["classes"]
    return [entry["label"] for entry in sorted(classes, key=lambda entry: entry["index"])]


def as_bytes(contents):
    return contents.encode() if isinstance(contents, str) else contents


def digits_with(folder, files):
    shutil.copytree(DIGITS, folder)
    for name, contents in files.items():
        (folder / name).write_bytes(as_bytes(contents))
    return folder


def scores(path, *inputs):
    result = ctl("run", path, *(inputs or ("--input", SEVEN)), "--json")
    assert result.stderr == ""
    return parse_json(result)["outputs"]


def refusal(*arguments):
    return ctl(*arguments, exit_code=1).stderr


def daemon_refusal(*flags):
    command, env = [PREDICTD, DIGITS, *flags], daemon_environment({})
    done = subprocess.run(command, env=env, capture_output=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == 1
    return done.stderr.decode()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "dépôt 一"
    shutil.copytree(DIGITS, folder / "digits")
    with Daemon(folder, "--model-control-mode", "explicit", "--load-model", "digits") as daemon:
        yield Server(daemon, folder)


@pytest.fixture(scope="module")
def clean():
    return scores(DIGITS)


@pytest.fixture
def doubler(tmp_path):
    """The path of a TF.js model.json, whose text is indented."""
    product = tfjs.node("y", "Mul", "x", "two", T=tfjs.FLOAT)
    path = tfjs.save(tmp_path / "tfjs", [tfjs.placeholder("x", 3), tfjs.const("two", 2), product])
    path.write_text(json.dumps(json.loads(path.read_text()), indent=1) + "\n")
    return path


@each(SAVED)
def test_a_models_json_and_labels(tmp_path, clean, doubler, change):
    files = {"digits-symbol.json": SYMBOL, "signature.json": SIGNATURE, "synset.txt": LABELS}
    folder = digits_with(tmp_path / "m", {name: change(text) for name, text in files.items()})
    assert scores(folder) == clean
    assert scores(folder, "--random")[0]["shape"] == [1, 10]
    assert labels_of(ctl("run", folder, *TOP)) == LABELS.splitlines()

    before = scores(doubler, "--random")
    doubler.write_bytes(change(doubler.read_text()).encode())
    assert scores(doubler, "--random") == before


@each(SAVED)
def test_a_config_and_its_labels(server, change):
    name = server.add({"config.pbtxt": change(CONFIG), "l.txt": change(LABELS)})
    assert server.load(name)[0] == 200
    assert server.max_batch_size(name) == 3
    assert server.labels(name) == LABELS.splitlines()


@each(SAVED)
def test_rest_bodies(server, change):
    infer = "/v2/models/digits/infer"
    reply = post(server.daemon, infer, REQUEST.encode())
    assert reply[0] == 200
    assert post(server.daemon, infer, change(REQUEST).encode()) == reply

    name = server.add({})
    config = change('{\n"max_batch_size": 5\n}\n')  # Scripts read it from a file too.
    body = json.dumps({"parameters": {"config": config}}, indent=1)
    assert server.load(name, change(body).encode())[0] == 200
    assert server.max_batch_size(name) == 5
    assert post(server.daemon, "/v2/repository/index", change("").encode())[0] == 200


@each(SAVED)
def test_tokens_and_certificates(tmp_path, change):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a"
    command += " -keyout key -out cert -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    texts = {"tokens": "first admin # On call\n\nsecond infer\n", "token": "second\n"}
    if change is not SAVED["CR"]:  # OpenSSL reads the server's own, and refuses that.
        texts |= {name: (tmp_path / name).read_text() for name in ("cert", "key")}
    for name, text in texts.items():
        (tmp_path / name).write_bytes(change(text).encode())
    tls = ["--tls-cert", tmp_path / "cert", "--tls-key", tmp_path / "key"]
    with Daemon(DIGITS, *tls, "--token-file", tmp_path / "tokens") as daemon:
        access = ["--tls-ca", tmp_path / "cert", "--token-file", tmp_path / "token"]
        result = ctl("--server", daemon.grpc_address, *access, "infer", "digits", "--input", SEVEN)
    assert "index 7" in result.stdout


@each(SAVED)
def test_a_text_graph_is_known_for_one(tmp_path, change):
    (tmp_path / "graph.pbtxt").write_bytes(change('# Frozen\nnode {\nname: "x"\n}\n').encode())
    assert "GraphDef in text form" in refusal("run", tmp_path, "--random")


@pytest.mark.parametrize("kind", LOOKALIKES)
def test_a_lookalike_is_named_wherever_text_is_read(server, tmp_path, doubler, kind):
    change = LOOKALIKES[kind]
    for name, text in {"config.pbtxt": CONFIG, "l.txt": LABELS}.items():
        model = server.add({"config.pbtxt": CONFIG, "l.txt": LABELS, name: change(text)})
        error = server.load(model)[1]["error"]
        assert name in error
        assert kind in error
    for route in ("models/digits/infer", "repository/index"):
        assert kind in post(server.daemon, f"/v2/{route}", change(REQUEST))[1]["error"]

    folder = digits_with(tmp_path / "m", {"signature.json": change(SIGNATURE)})
    assert kind in ctl("run", folder, "--input", SEVEN).stderr
    doubler.write_bytes(change(doubler.read_text()))
    assert kind in refusal("run", doubler, "--random")

    secret = tmp_path / "secret"
    secret.write_bytes(change("token\n"))
    assert kind in daemon_refusal("--token-file", secret)
    assert kind in daemon_refusal("--tls-cert", secret, "--tls-key", secret)
    assert kind in refusal("--server", server.daemon.grpc_address, "--token-file", secret, "health")


def test_a_symbol_in_utf16_is_found_under_any_name(tmp_path):
    folder = digits_with(tmp_path / "m", {"deploy.json": SYMBOL.encode("utf-16")})
    (folder / "digits-symbol.json").unlink()
    assert "deploy.json: this is UTF-16" in refusal("run", folder, "--random")


def test_a_pointer_is_named_in_place_of_numbers(server, doubler):
    shard = doubler.with_name("weights.bin")
    shard.write_bytes(LFS_POINTER)
    assert "shard 'weights.bin': this is a Git LFS pointer" in refusal("run", doubler, "--random")
    assert "Git LFS pointer" in refusal("run", DIGITS, "--input", shard)
    assert "LFS" in refusal("--server", server.daemon.grpc_address, "infer", "digits", shard)


def test_weights_may_begin_as_utf16_does(doubler, tmp_path):
    weight = b"\xff\xfe\x00\x40"
    doubler.with_name("weights.bin").write_bytes(weight)
    np.save(tmp_path / "x.npy", np.ones(3))
    found = outputs_of(ctl("run", doubler, "--input", tmp_path / "x.npy", "--json"))
    np.testing.assert_array_equal(found["y"], np.frombuffer(weight * 3, np.float32))


@each(TYPOS)
def test_a_typo_in_json_has_its_line(server, tmp_path, doubler, change):
    folder = digits_with(tmp_path / "a", {"digits-symbol.json": change(SYMBOL)})
    messages = [refusal("run", folder, "--random")]
    folder = digits_with(tmp_path / "b", {"signature.json": change(SIGNATURE)})
    messages.append(ctl("run", folder, "--input", SEVEN).stderr)
    doubler.write_text(change(doubler.read_text()))
    messages.append(refusal("run", doubler, "--random"))
    body = change(REQUEST).encode()
    messages.append(post(server.daemon, "/v2/models/digits/infer", body)[1]["error"])
    assert [message for message in messages if "line 2 goes wrong" not in message] == []


def test_a_typo_in_a_load_has_its_line(server):
    spoilt = TYPOS["comment"]("{\n}")
    for body in (spoilt.encode(), {"parameters": {"config": spoilt}}):
        error = server.load(server.add({}), body)[1]["error"]
        assert "line 2 goes wrong at '// note'" in error


@pytest.mark.parametrize("line", ["max_batch_size:\u00a03", "name: \u201cdigits\u201d"])
def test_typography_in_a_config_is_named(server, line):
    error = server.load(server.add({"config.pbtxt": f"# Pasted\n{line}\n"}))[1]["error"]
    assert "line 2" in error
    assert "curly quotes or no-break spaces" in error


@pytest.mark.parametrize("file", ["synset.txt", "l.txt"])
@pytest.mark.parametrize(
    ("labels", "warning"),
    [
        ("\n" + LABELS, "11 labels, but 'softmax_output' has 10 classes; a blank line counts"),
        (LABELS.encode("cp1252", "replace"), r"has 'z\xe9ro' on line 1; save it as UTF-8"),
    ],
    ids=["blank first line", "Windows-1252"],
)
def test_doubtful_labels_get_one_warning(server, file, labels, warning):
    start = len(server.daemon.log)
    name = server.add({"config.pbtxt": CONFIG.replace("l.txt", file), file: labels})
    assert server.load(name)[0] == 200
    assert server.daemon.log[start:].count(warning) == 1


def test_a_config_in_another_letter_case_is_read(server):
    name = server.add({"Config.PBTXT": CONFIG, "l.txt": LABELS})
    assert server.load(name)[0] == 200
    assert server.max_batch_size(name) == 3


def test_a_config_that_notepad_renamed_gets_a_warning(server):
    assert server.load(server.add({"config.pbtxt.txt": CONFIG}))[0] == 200
    assert "config.pbtxt.txt' is not read: rename it to config.pbtxt" in server.daemon.log


def test_an_archive_in_capitals_is_found(tmp_path, clean):
    with tarfile.open(tmp_path / "DIGITS.TGZ", "w:gz") as archive:
        for path in DIGITS.iterdir():
            archive.add(path, path.name.upper())
    assert parse_json(ctl("run", tmp_path, "--input", SEVEN, "--json"))["outputs"] == clean


AS_NUMPY_WRITES = {
    "float64": lambda array: array.astype("<f8"),
    "big-endian": lambda array: array.astype(">f4"),
    "Fortran order": np.asfortranarray,
}


@each(AS_NUMPY_WRITES)
def test_npz_as_input_and_as_weights(tmp_path, clean, change):
    image = change(np.load(SEVEN))
    np.savez(tmp_path / "only.npz", image)
    np.savez_compressed(tmp_path / "named.npz", label=np.array([7]), data=image)
    for name in ("only.npz", "named.npz"):
        assert scores(DIGITS, "--input", tmp_path / name) == clean

    params = digits_with(tmp_path / "m", {}) / "digits-0020.params"
    weights = {name: change(array.asnumpy()) for name, array in mx.nd.load(str(params)).items()}
    with params.open("wb") as file:
        np.savez(file, **weights)
    assert scores(params) == clean
