"""`./dev image-test`: builds the Dockerfile with buildah, and runs what comes of it."""

import json
import os
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import ROOT
from harness.container import EXAMPLE_MODELS, Container
from harness.roots import CCACHE, JOBS, ROOTS, base, borrowed, run, vacant
from harness.tools import output_of

STORE = ROOTS / "images"
BUILDAH = ["buildah", "--root", STORE / "root", "--runroot", STORE / "run", "--storage-driver=vfs"]
BASE = "localhost/bare-debian"
MOST_BYTES_OVER_BASE = {"cpu": 120e6, "cuda": 1.25e9}


def buildah(*arguments):
    return output_of(*BUILDAH, *arguments).strip()


def bytes_in(folder):
    return int(output_of("du", "--summarize", "--bytes", folder).split()[0])


@dataclass
class Image:
    target: str
    container: str
    root: Path
    config: dict

    def start(self, **env):
        """As `docker run --read-only -v ./models:/models`."""
        env = {**dict(setting.split("=", 1) for setting in self.config["Env"]), **env}
        command = self.config["Entrypoint"] + (self.config["Cmd"] or [])
        user = int(self.config["User"].split(":")[0])
        return Container(command, user, {"/models": EXAMPLE_MODELS}, env, self.root)

    def check_health(self, server):
        form, *command = self.config["Healthcheck"]["Test"]
        assert form == "CMD"
        return server.execute(*command)


@pytest.fixture(scope="module")
def store():
    vacant(STORE.name)
    scratch = buildah("from", "scratch")
    run("cp", "--archive", f"{base()}/.", buildah("mount", scratch))
    buildah("config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", scratch)
    buildah("commit", "--rm", scratch, BASE)
    yield
    vacant(STORE.name)


@pytest.fixture(scope="module", params=["cpu", "cuda"])
def image(request, store):
    target, name = request.param, f"localhost/predictd:{request.param}"
    # Only Docker's format has HEALTHCHECK and SHELL.
    flags = ["--isolation=chroot", "--format=docker", "--pull-never", f"--target={target}"]
    arguments = {"BASE_IMAGE": BASE, "CCACHE_DIR": CCACHE, "CMAKE_BUILD_PARALLEL_LEVEL": JOBS}
    flags += [f"--build-arg={key}={value}" for key, value in arguments.items()]
    flags += [f"--volume={outside}:{inside}" for inside, outside in borrowed().items()]
    run(*BUILDAH, "bud", *flags, "--tag", name, ROOT, env={**os.environ, "TMPDIR": str(STORE)})

    config = json.loads(buildah("inspect", "--type=image", name))["Docker"]["config"]
    container = buildah("from", "--pull-never", name)
    yield Image(target, container, Path(buildah("mount", container)), config)
    buildah("rm", container)
    buildah("rmi", name)


def test_size(image):
    added = bytes_in(image.root) - bytes_in(base())
    print(f"\nThe {image.target} image adds {added / 1e6:.1f} MB to its base.")
    assert added <= MOST_BYTES_OVER_BASE[image.target]


def test_its_user_is_not_root_and_every_library_is_found(image):
    def inside(script):
        return buildah("run", "--isolation=chroot", image.container, "--", "sh", "-ec", script)

    assert inside("id -u") == "65532"
    modules = "/usr/local/lib/lib*.so*" if image.target == "cuda" else ""
    loaded = inside(f"ldd /usr/local/bin/predictd /usr/local/bin/predictctl {modules}")
    assert "not found" not in loaded
    assert ("libcudnn.so" in loaded) == (image.target == "cuda")


def test_it_serves_with_no_arguments_and_a_read_only_root(image):
    with image.start() as server:
        server.await_status("/v2/health/ready", 8000)
        assert image.config["ExposedPorts"].keys() == {"8000/tcp", "8001/tcp", "8002/tcp"}
        server.assert_infers(8001)
        assert image.check_health(server) == 0
        assert server.execute("predictctl", "models") == 0
        assert server.execute("touch", "/tmp/file") != 0
        server.send(signal.SIGTERM)
        assert server.exit_code() == 0


def test_it_drains_on_sigterm_and_is_then_unhealthy(image):
    with image.start(PREDICTD_SHUTDOWN_DELAY_SECS="100000", PREDICTD_METRICS_PORT="9002") as server:
        server.await_status("/v2/health/ready", 9002)
        assert image.check_health(server) == 0
        server.send(signal.SIGTERM)
        server.await_status("/v2/health/ready", 9002, status=400)
        assert image.check_health(server) == 1
        server.assert_infers(8001)
        server.send(signal.SIGINT)
        assert server.exit_code() == 0
