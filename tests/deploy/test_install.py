"""`cmake --install` of this build, used from outside: the libraries, protos and completions."""

import os
import pty
import re
import select
import shlex
import subprocess

import pytest

from harness import BUILD, ROOT, Daemon, wait_until
from harness.container import EXAMPLE_MODELS
from harness.daemon import PATIENCE_SECONDS
from harness.sanitizers import loads_our_libraries
from harness.tools import output_of, tool


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after it was installed, so that a path into either place or the build would show."""
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_the_dockerfile_passes_hadolint():
    output_of(tool("hadolint"), ROOT / "Dockerfile")


def test_nothing_points_back_into_the_sources(prefix):
    for file in [*prefix.glob("lib*/cmake/*/*"), *prefix.glob("lib*/pkgconfig/*")]:
        assert str(ROOT) not in file.read_text(), file
    assert str(BUILD) not in output_of("objdump", "-p", prefix / "bin/predictd")
    assert sorted(os.listdir(prefix / "include")) == ["mxnet", "predictd"]


@loads_our_libraries
def test_an_outside_project_finds_the_package_and_infers(prefix, tmp_path):
    configure = ["cmake", "-S", ROOT / "examples/embed", "-B", tmp_path, "-G", "Ninja"]
    output_of(*configure, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path)
    with Daemon(EXAMPLE_MODELS) as daemon:
        printed = output_of(tmp_path / "classify", EXAMPLE_MODELS / "digits", daemon.grpc_address)
    assert printed == "reshaped: 0 7\noriginal: 7\nserved: 0 7\n"

    models = tmp_path / "models"
    models.mkdir()
    for names, complaint in [((), "holds no model"), (("a", "b"), "several models.*'a', 'b'")]:
        for name in names:
            (models / name).symlink_to(EXAMPLE_MODELS / "digits")
        result = subprocess.run([tmp_path / "classify", models], capture_output=True, text=True)
        assert result.returncode == 1
        assert re.search(complaint, result.stderr)


@loads_our_libraries
def test_pkg_config_builds_the_c_manuals_example(prefix, tmp_path):
    source = (ROOT / "docs/c-api.md").read_text().split("```c\n")[1].split("```")[0]
    (tmp_path / "digit.c").write_text(source)
    (folder,) = prefix.glob("lib*/pkgconfig")
    env = {**os.environ, "PKG_CONFIG_PATH": str(folder), "LD_LIBRARY_PATH": str(folder.parent)}
    flags = shlex.split(output_of("pkg-config", "--cflags", "--libs", "mxnet_predict", env=env))
    output_of("cc", tmp_path / "digit.c", "-o", tmp_path / "digit", *flags)
    assert output_of(tmp_path / "digit", cwd=ROOT, env=env) == "It is a 7.\n"


def test_every_proto_is_published_and_compiles_there(prefix, tmp_path):
    names = [f"protos/{file.name}" for file in ROOT.glob("protos/*.proto")]
    output_of(
        "protoc", "-I", prefix / "share/predictd", "-o", tmp_path / "set", *names, cwd=tmp_path
    )


def test_the_manuals_protoc_command_works(prefix, tmp_path):
    command = re.search(r"`(protoc .*?)`", (ROOT / "docs/embedding.md").read_text())[1]
    output_of(*command.replace("PREFIX", str(prefix)).split(), cwd=tmp_path)
    assert sorted(os.listdir(tmp_path / "protos")) == ["inference_pb2.py", "model_config_pb2.py"]


def complete(prefix, program, *words):
    return output_of(prefix / "libexec/predictd/complete", prefix / "bin" / program, *words).split()


def test_every_command_and_flag_is_offered(prefix):
    listing = output_of(prefix / "bin/predictctl", "--help").split("Subcommands:")[1]
    commands = re.findall(r"^  (\S+)", listing, re.MULTILINE)
    assert {"infer", "bench", "health"} <= set(commands)
    assert complete(prefix, "predictctl", "") == commands
    for program, *words in [["predictd"], ["predictctl"], *(["predictctl", x] for x in commands)]:
        usage = output_of(prefix / "bin" / program, *words, "--help")
        flags = ",".join(re.findall(r"^  (-\S+)", usage, re.MULTILINE)).split(",")
        assert complete(prefix, program, *words, "-") == flags


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["predictd", "--model-control-mode", ""], ["poll", "none", "explicit"]),
        (["predictd", "--device", "c"], ["cpu", "cuda"]),
        (["predictd", "--allow-http=f"], ["--allow-http=false"]),
        (["predictd", "--tls-key", ""], []),
        (["predictd", "--allow-compression", "--hos"], ["--host"]),
        (["predictctl", "--token-file", "run", "hea"], ["health"]),
        (["predictctl", "--json", "bench", "health", "--conc"], ["--concurrency"]),
        (["predictctl", "infer", ""], []),
    ],
)
def test_values_are_told_from_commands(prefix, words, expected):
    assert complete(prefix, *words) == expected


# How each shell is started, and told of the installed files as it would be of those under /usr.
SHELLS = {
    "bash": (["--norc"], "for f in {0}/bash-completion/completions/*; do . $f; done"),
    "zsh": (["-f"], "fpath+=({0}/zsh/site-functions); autoload compinit; compinit -uD; bindkey -e"),
    "fish": (["--no-config"], "set fish_complete_path {0}/fish/vendor_completions.d"),
}


def drain(terminal):
    while select.select([terminal], [], [], 0)[0]:
        os.read(terminal, 4096)


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key_in_a_real_shell(prefix, tmp_path, shell):
    (tmp_path / "seven.npy").touch()
    flags, setup = SHELLS[shell]
    typed = ["predictctl --server a:1 inf\tm --output-d\tsev\t", "predictd --log-format=j\t--hos\t"]
    keys = setup.format(prefix / "share") + "\n"
    keys += "".join(f"{line}\x01echo >>lines \n" for line in typed) + "exit\n"
    path = f"{prefix / 'bin'}:{os.environ['PATH']}"
    env = {"PATH": path, "HOME": str(tmp_path), "TERM": "xterm", "LANG": "C.UTF-8"}

    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", "--wait", tool(shell), *flags, "-i"]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with subprocess.Popen(command, cwd=tmp_path, env=env, **streams) as process:
        try:
            assert select.select([ours], [], [], PATIENCE_SECONDS)[0], "no prompt"
            os.write(ours, keys.encode())
            wait_until(lambda: drain(ours) or process.poll() is not None, "the shell to exit")
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert (tmp_path / "lines").read_text().splitlines() == [
        "predictctl --server a:1 infer m --output-dir seven.npy",
        "predictd --log-format=json --host",
    ]
