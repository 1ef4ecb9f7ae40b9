"""libmxnet_predict.so beside MXNet's own library, as C programs see them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest

from harness import BUILD, ROOT
from harness.oracle import assert_agree
from harness.paths import SIMULATED_GPUS
from harness.sanitizers import LINKER, loads_our_libraries

OURS = BUILD / "lib" / "libmxnet_predict.so"
OUR_INCLUDES = ROOT / "core" / "c_api" / "include"
WHEEL = Path(mx.__file__).parent
DIGITS = ROOT / "examples" / "models" / "digits"
TOUR = Path(__file__).with_name("c_api_tour.c")
STRICT_C = ["cc", "-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]

# MXNet's MXPredCreateMultiThread needs the engine, and its fusion changes answers and names.
MXNET_SETTINGS = {"MXNET_ENGINE_TYPE": "NaiveEngine", "MXNET_SUBGRAPH_BACKEND": "NONE"}
# What MXNet shows a monitor although inference has no use for it.
TRAINING_ONLY = re.compile(r".*_label|.*(?<!moving)(?<!running)_(mean|var)|.*pool.*_workspace")


def run(*command, **options) -> str:
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def tours(tmp_path_factory) -> dict[str, Path]:
    """One object file, compiled against MXNet's header and linked with each library."""
    folder = tmp_path_factory.mktemp("tour")
    run(*STRICT_C, "-isystem", WHEEL / "include", "-c", TOUR, "-o", folder / "tour.o")
    for name, library, linker in [("ours", OURS, LINKER), ("mxnet", WHEEL / "libmxnet.so", ["cc"])]:
        rpath = f"-Wl,-rpath,{library.parent}"
        run(*linker, folder / "tour.o", library, rpath, "-o", folder / name)
    return {name: folder / name for name in ("ours", "mxnet")}


def take_tour(program: Path, arguments: list, settings: dict[str, str]) -> dict[str, list[str]]:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("MXNET_")} | settings
    lines = run(program, *map(str, arguments), env=environment).splitlines()
    return {topic: words.split() for topic, _, words in (line.rpartition(":") for line in lines)}


def assert_tours_agree(tours: dict[str, Path], *arguments, settings=None) -> None:
    found = take_tour(tours["ours"], arguments, settings or {})
    expected = take_tour(tours["mxnet"], arguments, MXNET_SETTINGS)
    assert list(found) == list(expected)
    assert expected["new weight values"] != expected["created values"]
    for topic, words in expected.items():
        if topic.endswith(" values"):
            assert_agree({topic: np.float64(found[topic])}, {topic: np.float64(words)})
        elif topic.endswith(" names"):
            shown = [name for name in words if not TRAINING_ONLY.fullmatch(name)]
            assert found[topic] == [name.replace("_input0", "_data") for name in shown]
        else:
            assert found[topic] == words, topic


def test_one_program_prints_the_same_for_the_example_model(tours):
    files = DIGITS / "digits-symbol.json", DIGITS / "digits-0020.params"
    assert_tours_agree(tours, *files, "fc1", "conv1_weight", 1, 8, 8)


def test_one_program_prints_the_same_on_a_simulated_gpu(tours):
    files = DIGITS / "digits-symbol.json", DIGITS / "digits-0020.params"
    settings = {"DEV_TYPE": "2", **SIMULATED_GPUS}
    assert_tours_agree(tours, *files, "fc1", "conv1_weight", 1, 8, 8, settings=settings)


def test_a_missing_gpu_is_an_error_with_its_cause(tours):
    arguments = [DIGITS / "digits-symbol.json", DIGITS / "digits-0020.params", "fc1", "x", *"188"]
    environment = os.environ | {"DEV_TYPE": "2", "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(
        [tours["ours"], *arguments], capture_output=True, text=True, env=environment
    )
    assert result.returncode == 1
    assert re.search("cannot use GPU 0: .*(driver|module|libraries)", result.stderr)


@pytest.mark.parametrize(
    ("folder", "layer", "weight", "image"),
    [
        ("lenet-matlab-2016", "pooling1", "convolution0_weight", (1, 28, 28)),
        (
            "cifar-resnet20-v1",
            "cifarresnetv10_pool0_fwd",
            "cifarresnetv10_conv0_weight",
            (3, 32, 32),
        ),
    ],
)
def test_one_program_prints_the_same_for_real_checkpoints(
    tours, corpus, folder, layer, weight, image
):
    (symbol,) = (corpus / folder).glob("*-symbol.json")
    (params,) = (corpus / folder).glob("*.params")
    assert_tours_agree(tours, symbol, params, layer, weight, *image)


def test_the_library_exports_what_mxnets_header_declares_and_nothing_else():
    header = (WHEEL / "include" / "mxnet" / "c_predict_api.h").read_text()
    declared = re.findall(r"^MXNET_DLL .*?(\w+)\(", header, re.MULTILINE)
    exported = run("nm", "--dynamic", "--defined-only", "--just-symbols", OURS).split()
    assert len(declared) == 17
    assert sorted(exported) == sorted(declared)


def test_the_library_needs_nothing_of_the_server():
    needed = run("ldd", OURS)
    assert "libdnnl" in needed
    assert not re.search("grpc|protobuf|prometheus", needed)


def test_the_two_headers_declare_the_same_types():
    # C refuses a function or typedef that is declared again differently.
    headers = [top / "mxnet" / "c_predict_api.h" for top in (OUR_INCLUDES, WHEEL / "include")]
    source = "".join(f'#include "{header}"\n' for header in headers)
    run(*STRICT_C, "-fsyntax-only", "-x", "c", "-", input=source)


COUNT_NEW_THREADS = """
import ctypes as c, os, sys
library = c.CDLL(sys.argv[1])
symbol, params = (open(path, "rb").read() for path in sys.argv[2:])
before = len(os.listdir("/proc/self/task"))
handle, count = c.c_void_p(), 256 * 64
shapes = 1, (c.c_char_p * 1)(b"data"), (c.c_uint32 * 2)(0, 4), (c.c_uint32 * 4)(256, 1, 8, 8)
assert library.MXPredCreate(symbol, params, len(params), 1, 0, *shapes, c.byref(handle)) == 0
assert library.MXPredSetInput(handle, b"data", (c.c_float * count)(), count) == 0
assert library.MXPredForward(handle) == 0
print(len(os.listdir("/proc/self/task")) - before)
"""


@pytest.mark.parametrize(("setting", "threads"), [("1", 1), ("3", 3), ("5,2", 5)])
@loads_our_libraries
def test_omp_num_threads_decides_how_many_threads_run(setting, threads):
    files = DIGITS / "digits-symbol.json", DIGITS / "digits-0020.params"
    environment = os.environ | {"OMP_NUM_THREADS": setting}
    printed = run(sys.executable, "-c", COUNT_NEW_THREADS, OURS, *files, env=environment)
    assert 1 + int(printed) == threads


@loads_our_libraries
def test_the_manuals_example_prints_what_the_manual_says(tmp_path):
    manual = (ROOT / "docs" / "c-api.md").read_text()
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", manual, re.MULTILINE | re.DOTALL))
    (tmp_path / "digit.c").write_text(blocks["c"])
    for name, target in [
        ("build", BUILD),
        ("core", ROOT / "core"),
        ("examples", ROOT / "examples"),
    ]:
        (tmp_path / name).symlink_to(target)
    lines = blocks["console"].splitlines()
    commands = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
    printed = run("bash", "-ec", "\n".join(commands), cwd=tmp_path)
    assert printed.splitlines() == [line for line in lines if not line.startswith("$ ")]
