"""`./dev system-test`: predictd on systems that have nothing of this one's. Each takes minutes."""

import os
import re
import shlex
import signal
import subprocess
import sys

import pytest

from harness import BUILD, CORPUS, ROOT, Daemon, wait_until
from harness.container import EXAMPLE_MODELS, Container
from harness.roots import JOBS, bare_root, clone, run, vacant, within
from harness.tools import output_of

APT_INSTALL = "apt-get update -qq && apt-get install -y -qq --no-install-recommends"
CLASSIFIED = "reshaped: 0 7\noriginal: 7\n"
# Intel's wheel of oneDNN 3.1, the series that Ubuntu 24.04 has.
ONEDNN = "onednn-devel-cpu-gomp==2023.1.0", "onednn-cpu-gomp==2023.1.0"


@pytest.fixture(scope="module")
def deb_root():
    run("cpack", cwd=BUILD)
    package = max(BUILD.glob("predictd_*.deb"), key=lambda file: file.stat().st_mtime)
    root = bare_root("deb")
    run(*within(root, f"{APT_INSTALL} /run/predictd.deb", {"/run/predictd.deb": package}))
    yield root
    vacant("deb")


def test_the_deb_serves_a_model_as_its_unit_says(deb_root):
    unit = (deb_root / "lib/systemd/system/predictd.service").read_text()
    settings = dict(line.split("=", 1) for line in unit.splitlines() if re.match(r"\w+=", line))
    env = dict(setting.split("=") for setting in settings["Environment"].split())
    models = deb_root / env["PREDICTD_MODEL_REPOSITORY"].lstrip("/")
    env["PREDICTD_HOST"] = "0.0.0.0"
    with Container(shlex.split(settings["ExecStart"]), 61184, {}, env, deb_root) as server:
        server.await_status("/v2/health/live", 8000)
        run("cp", "--recursive", EXAMPLE_MODELS / "digits", models)
        server.await_status("/v2/health/ready", 8000)
        server.assert_infers(8001)
        assert server.execute("predictctl", "health") == 0
        server.send(signal.SIGTERM)
        assert server.exit_code() == 0


def test_the_deb_lets_an_outside_project_build_and_infer(deb_root):
    run(*within(deb_root, f"{APT_INSTALL} g++ cmake make libabsl-dev"))
    script = """cmake -S /run/examples/embed -B /tmp/embed >&2 && cmake --build /tmp/embed >&2
        /tmp/embed/classify /run/examples/models/digits"""
    assert output_of(*within(deb_root, script, {"/run/examples": ROOT / "examples"})) == CLASSIFIED


def test_the_deb_has_a_sound_unit_and_can_be_purged(deb_root):
    run(*within(deb_root, f"{APT_INSTALL} systemd"))
    assert output_of(*within(deb_root, "systemd-analyze verify predictd.service 2>&1")) == ""
    run(*within(deb_root, "dpkg --purge predictd"))
    assert [*deb_root.glob("usr/**/*predictd*"), *deb_root.glob("etc/**/*predictd*")] == []


def test_fetch_content_from_a_git_url():
    folder = vacant("fetch")
    commit = output_of("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    flags = [f"-DPREDICTD_URL=file://{ROOT}", f"-DPREDICTD_TAG={commit}", "-G", "Ninja"]
    flags += ["-DCMAKE_CXX_COMPILER_LAUNCHER=env;CCACHE_SLOPPINESS=pch_defines,time_macros;ccache"]
    run("cmake", "-S", ROOT / "examples/embed", "-B", folder, *flags)
    run("cmake", "--build", folder, "--parallel", JOBS)
    with Daemon(EXAMPLE_MODELS) as daemon:
        printed = output_of(folder / "classify", EXAMPLE_MODELS / "digits", daemon.grpc_address)
    assert printed == CLASSIFIED + "served: 0 7\n"
    assert not (folder / "_deps/predictd-build/bin/predictd").exists()
    vacant("fetch")


def test_the_engine_on_onednn_3():
    source = clone(vacant("onednn"))
    prefix = source / "build/onednn"
    run(
        sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-I", "--prefix", prefix, *ONEDNN
    )
    (header,) = prefix.glob("**/include/oneapi/dnnl/dnnl.hpp")
    (library,) = prefix.glob("**/libdnnl.so.3")
    flags = [f"-DDNNL_INCLUDE_DIR={header.parents[2]}", f"-DDNNL_LIBRARY={library}"]
    run("cmake", "--preset=test", "-DPREDICTD_CUDA=OFF", *flags, cwd=source)
    run("cmake", "--build", source / "build", "--parallel", JOBS, "--target", "tests/core/all")
    programs = sorted((source / "build/tests/bin").iterdir())
    assert any(str(library) in output_of("ldd", program) for program in programs)
    for program in programs:
        run(program, "--gtest_brief=1", env=os.environ | {"PREDICTD_TEST_DATA": str(CORPUS.parent)})
    vacant("onednn")


@pytest.fixture(scope="module")
def readme_root():
    """With a fresh clone, no CUDA, and no corpus beside it."""
    root = bare_root("readme")
    clone(root / "src")
    yield root
    vacant("readme")


def test_the_readme_serves_in_a_bare_root(readme_root):
    readme = (readme_root / "src/README.md").read_text()
    command, answer = re.search(r"```console\n\$ (.*?)\n(.*?)```", readme, re.DOTALL).groups()
    ports = " ".join(f"--{name}-port 0" for name in ("grpc", "http", "metrics"))
    log = readme_root / "serve.log"
    log.touch()
    script = f"cd /src && ./dev serve {ports} 2>&1 | tee /serve.log"
    with subprocess.Popen(within(readme_root, script)) as server:
        try:
            while not (listening := re.search(r"listening: gRPC (\S+),", log.read_text())):
                with pytest.raises(subprocess.TimeoutExpired):
                    server.wait(1)
            health = within(
                readme_root, f"/src/build/bin/predictctl --server {listening[1]} health"
            )
            wait_until(lambda: subprocess.run(health).returncode == 0, "readiness")
            script = f"cd /src && {command} --server {listening[1]}"
            assert output_of(*within(readme_root, script)) == answer
        finally:
            server.kill()


def test_the_readme_tests_in_a_bare_root(readme_root):
    run(*within(readme_root, "cd /src && ./dev test"))
