"""predictctl, against the real daemon and on its own."""

import os
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import mxnet as mx
import numpy as np
import pytest
from tritonclient.grpc import service_pb2, service_pb2_grpc

from harness import ROOT, Daemon
from harness.ctl import ctl, outputs_of, parse_json
from harness.oracle import Oracle, assert_agree

DIGITS = ROOT / "examples/models/digits"
SEVEN = ROOT / "examples/seven.npy"
MANUAL = (ROOT / "docs/client.md").read_text()


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("repository")
    shutil.copytree(DIGITS, root / "digits")
    a, b, data = (mx.sym.Variable(name) for name in ("a", "b", "data"))
    symbols = {
        "echo": mx.sym.identity(data, name="echo"),
        "pair": mx.sym.Group(
            [mx.sym.elemwise_sub(a, b, name="../up"), mx.sym.elemwise_add(a, b, name='x/"y')]
        ),
    }
    for name, symbol in symbols.items():
        mx.model.save_checkpoint(str(root / name), 0, symbol, {}, {})
    return root


@pytest.fixture(scope="module")
def server(repository):
    with Daemon(repository, "--allow-introspection") as daemon:
        yield daemon.grpc_address


@pytest.fixture(params=["infer", "run"])
def predict(request, server, repository):
    """`infer` or `run`, which take the same tensors and print the same answers."""
    if request.param == "infer":
        return lambda model, *flags, **kw: ctl("infer", model, "--server", server, *flags, **kw)
    return lambda model, *flags, **kw: ctl("run", repository, "--model", model, *flags, **kw)


@pytest.fixture
def npy(tmp_path):
    def save(array, name="input.npy"):
        np.save(tmp_path / name, array)
        return tmp_path / name

    return save


@pytest.fixture
def reserved_port():
    """A socket that refuses connections, until it is told to listen."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved, f"127.0.0.1:{reserved.getsockname()[1]}"


def test_the_first_answer_is_the_one_in_the_manual(predict):
    result = predict("digits", "--input", f"data={SEVEN}")
    assert "largest: index 7" in result.stdout
    assert result.stdout in MANUAL
    assert result.stderr == ""


def test_chosen_outputs_agree_with_mxnet_in_json_and_in_files(predict, tmp_path):
    names = ["softmax_output", "bn1_output"]
    oracle = Oracle(DIGITS / "digits-symbol.json", DIGITS / "digits-0020.params")
    flags = ["--output", names[0], "--output", names[1], "--output-dir", tmp_path / "new"]
    printed = outputs_of(predict("digits", "--input", SEVEN, "--json", *flags))
    assert_agree(printed, oracle.infer({"data": np.load(SEVEN)}, names))
    for name in names:
        np.testing.assert_array_equal(np.load(tmp_path / f"new/{name}.npy"), printed[name])


def test_odd_output_names_stay_inside_the_folder(predict, npy, tmp_path):
    a, b = npy([[5.0, 7.0]], "a.npy"), npy([[1.0, 2.0]], "b.npy")
    flags = ["--input", f"b={b}", "--input", f"a={a}", "--output-dir", tmp_path / "out", "--json"]
    outputs = parse_json(predict("pair", *flags))["outputs"]
    assert [output["name"] for output in outputs] == ["../up_output", 'x/"y_output']
    assert [np.load(output["file"]).tolist() for output in outputs] == [[[4, 5]], [[6, 9]]]
    assert sorted(os.listdir(tmp_path)) == ["a.npy", "b.npy", "out"]
    assert len(list((tmp_path / "out").glob("*.npy"))) == 2


def test_json_is_valid_with_values_that_json_lacks(predict, npy):
    values = np.array([[np.nan, np.inf, -np.inf, 1 / 3]], np.float32)
    printed = outputs_of(predict("echo", "--input", npy(values), "--json"))
    np.testing.assert_array_equal(printed["echo_output"], values)


def test_messages_may_exceed_grpcs_default_limit(predict, npy, tmp_path):
    values = np.random.default_rng(0).random((2, 1 << 20), np.float32)
    assert (
        "2097152 values" in predict("echo", "--input", npy(values), "--output-dir", tmp_path).stdout
    )
    np.testing.assert_array_equal(np.load(tmp_path / "echo_output.npy"), values)


def test_top_gives_each_rows_best_classes(predict, npy):
    scores = npy([[0.25, np.nan, 7, 0.25], [-1, -3, -2, 12]])
    assert predict("echo", "--input", scores, "--top", "3").stdout == (
        "echo_output  row 0\n  7.0000  2\n  0.2500  0\n  0.2500  3\n"
        "echo_output  row 1\n  12.0000  3\n  -1.0000  0\n  -2.0000  2\n"
    )


def test_top_gives_the_labels_of_synset_txt(predict):
    oracle = Oracle(DIGITS / "digits-symbol.json", DIGITS / "digits-0020.params")
    (scores,) = oracle.infer({"data": np.load(SEVEN)})["softmax_output"]
    (output,) = parse_json(predict("digits", "--input", SEVEN, "--top", "99", "--json"))["outputs"]
    (classes,) = output["classes"]
    assert [entry["index"] for entry in classes] == np.argsort(-scores).tolist()
    assert classes[0] == {"score": pytest.approx(scores[7], abs=1e-5), "index": 7, "label": "seven"}


def test_run_without_a_gpu():
    hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    command = ["run", DIGITS, "--input", SEVEN, "--device"]
    assert "index 7" in ctl(*command, "auto", env=hidden).stdout
    assert "--device cuda:0: " in ctl(*command, "cuda:0", env=hidden, exit_code=1).stderr


def test_random_inputs_are_repeatable(predict):
    flags = ["--random", "--shape", "data=3,1,8,8", "--json"]
    first = predict("digits", *flags)
    assert outputs_of(first)["softmax_output"].shape == (3, 10)
    assert predict("digits", *flags).stdout == first.stdout


@pytest.mark.parametrize(
    ("model", "flags", "complaint"),
    [
        ("absent", ["--random"], "'absent'"),
        ("digits", ["--random"], "--shape data=1,1,SIZE,SIZE"),
        ("digits", ["--random", "--shape", "1,3,8,8"], "[1,3,8,8]"),
        ("digits", ["--input", f"image={SEVEN}"], "no input 'image'; its inputs are 'data'"),
        ("digits", ["--input", "absent.npy"], "cannot open 'absent.npy'"),
        ("digits", ["--input", ROOT / "dev"], "expected a .npy file"),
        ("digits", ["--input", SEVEN, "--output", "absent"], "'absent'"),
        ("digits", ["--input", SEVEN, "--output-dir", SEVEN], "cannot create"),
        ("pair", ["--input", f"a={SEVEN}"], "'b'"),
    ],
)
def test_failures_name_the_culprit(predict, model, flags, complaint):
    result = predict(model, *flags, exit_code=1)
    assert complaint in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("dtype", ["?", "u1", ">u2", "<i4", ">i8", "<u8", "<f2", ">f4", "<f8"])
@pytest.mark.parametrize(("version", "order"), [((1, 0), "F"), ((2, 0), "C"), ((3, 0), "F")])
def test_reads_what_numpy_writes(server, tmp_path, dtype, version, order):
    values = np.arange(24).reshape(2, 3, 4).astype(dtype, order=order)
    with open(tmp_path / "x.npy", "wb") as file:
        np.lib.format.write_array(file, values, version)
    result = ctl("--server", server, "--json", "infer", "--input", tmp_path / "x.npy", "echo")
    np.testing.assert_array_equal(outputs_of(result)["echo_output"], values)


def test_explains_what_numpy_writes_that_is_not_a_tensor(npy, tmp_path):
    np.savez(tmp_path / "many.npz", a=np.zeros(1), b=np.zeros(1))
    complaints = {
        tmp_path / "many.npz": "one array, or with one called 'data', found 2",
        npy({"data": 1}, "dict.npy"): "Python objects",
        npy(["seven"], "text.npy"): "strings",
        npy(np.zeros(1, [("x", "f4")]), "table.npy"): "structured",
    }
    for path, complaint in complaints.items():
        stderr = ctl("run", DIGITS, "--input", path, exit_code=1).stderr
        assert complaint in stderr
        assert path.name in stderr


def test_run_takes_a_file_or_folder_and_asks_which_of_several(repository, tmp_path):
    for path in (DIGITS, DIGITS.parent, DIGITS / "digits-0020.params"):
        assert "index 7" in ctl("run", path, "--input", SEVEN, "--threads", "1").stdout
    assert "'digits', 'echo', 'pair'" in ctl("run", repository, "--random", exit_code=1).stderr
    assert "holds no model" in ctl("run", tmp_path, "--random", exit_code=1).stderr


def test_models_shows_tensors_and_why_a_model_is_broken(tmp_path):
    shutil.copytree(DIGITS, tmp_path / "digits" / "3")
    shutil.copytree(DIGITS, tmp_path / "half", ignore=shutil.ignore_patterns("*.params"))
    with Daemon(tmp_path, wait_for_ready=False) as daemon:
        command = ["models", "--server", daemon.grpc_address]
        daemon.wait_for(lambda: "READY" in ctl(*command).stdout, "the good model")
        text = ctl(*command).stdout
        digits, half = parse_json(ctl(*command, "--json"))
    assert text.startswith("digits  version 3  READY\n  input   data  float32[-1,1,-1,-1]\n")
    assert f"half  version 1  UNAVAILABLE\n  {half['reason']}\n" in text
    assert "has no weights" in half["reason"]
    assert [output["name"] for output in digits["outputs"]] == ["softmax_output"]


def test_health_of_a_ready_server_ignores_a_proxy(server, reserved_port):
    env = {"http_proxy": f"http://{reserved_port[1]}"}
    assert ctl("health", "--server", server, env=env).stdout == "live: yes\nready: yes\n"


class FaultyServer(service_pb2_grpc.GRPCInferenceServiceServicer):
    """Is never ready, and sends too few bytes for its output."""

    def ServerLive(self, request, context):
        return service_pb2.ServerLiveResponse(live=True)

    def ServerReady(self, request, context):
        return service_pb2.ServerReadyResponse(ready=False)

    def ModelMetadata(self, request, context):
        return service_pb2.ModelMetadataResponse()

    def ModelInfer(self, request, context):
        output = {"name": "y", "datatype": "FP32", "shape": [9]}
        return service_pb2.ModelInferResponse(outputs=[output], raw_output_contents=[b"1234"])


@pytest.fixture
def faulty_server():
    server = grpc.server(ThreadPoolExecutor(1))
    service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(FaultyServer(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"127.0.0.1:{port}"
    server.stop(None).wait()


def test_health_fails_unless_the_server_is_ready(faulty_server):
    result = ctl("health", "--server", faulty_server, "--json", exit_code=1)
    assert parse_json(result) == {"live": True, "ready": False}


def test_a_damaged_reply_is_refused(faulty_server):
    stderr = ctl("infer", "m", "--random", "--server", faulty_server, exit_code=1).stderr
    assert f"reply of the server at {faulty_server}: expected 36 bytes" in stderr


@pytest.mark.parametrize("command", [["health"], ["models"], ["infer", "digits", "--random"]])
def test_an_unreachable_server_is_named(reserved_port, command):
    _, address = reserved_port
    stderr = ctl("--server", address, *command, exit_code=1).stderr
    assert f"cannot reach the server at {address} (Connection refused)" in stderr


def test_a_silent_server_times_out(reserved_port):
    reserved, address = reserved_port
    reserved.listen()
    stderr = ctl("models", "--server", address, "--timeout", "0.2", exit_code=1).stderr
    assert f"{address} did not answer within 0.2 s" in stderr


def test_a_full_disk_is_a_failure(server):
    with open("/dev/full", "w") as full:
        assert "cannot write" in ctl("models", "--server", server, stdout=full, exit_code=1).stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "Usage"),
        (["modles"], "modles"),
        (["run", "--random"], "PATH"),
        (["run", DIGITS], "--input NAME=FILE.npy or --random"),
        (["run", DIGITS, "--input", SEVEN, "--shape", "1"], "--random"),
        (["run", DIGITS, "--random", "--shape", "data=1x8"], "'1x8'"),
        (["run", DIGITS, "--random", "--threads", "-1"], "--threads"),
        (["--server", "8001", "run", DIGITS, "--random"], "HOST:PORT"),
        (["--timeout", "nan", "run", DIGITS, "--random"], "--timeout"),
        (["run", DIGITS, "--random", "--device", "cuda:-1"], "cuda:N"),
        (["run", DIGITS, "--random", "--top", "0"], "--top"),
        (["run", DIGITS, "--random", "--top", "1", "--output-dir", "out"], "--output-dir"),
        (["--tls-cert", SEVEN, "run", DIGITS, "--random"], "--tls-key"),
        (["--tls-ca", "", "run", DIGITS, "--random"], "--tls-ca"),
        (["load"], "MODEL"),
    ],
)
def test_wrong_usage_exits_with_2(arguments, complaint):
    assert complaint in ctl(*arguments, exit_code=2).stderr


def test_the_manual_has_every_flag():
    for command in ("infer", "run", "models", "health", "load", "unload"):
        flags = set(re.findall(r"--[a-z-]+", ctl(command, "--help").stdout)) - {"--help"}
        assert {flag for flag in flags if f"`{flag}" not in MANUAL} == set()


def test_the_manuals_tritonclient_snippet(server, capsys, monkeypatch):
    (snippet,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    assert snippet.count("127.0.0.1:8001") == 1
    monkeypatch.chdir(ROOT)
    exec(snippet.replace("127.0.0.1:8001", server), {})
    assert capsys.readouterr().out == "7\n"
