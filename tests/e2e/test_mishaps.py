"""Files of every format are spoilt while in service, and the daemon is killed."""

import contextlib
import os
import shutil
import signal
import uuid
from pathlib import Path

import numpy as np
import pytest

from harness import Daemon
from harness.clients import Client, connect
from harness.versions import FAST_POLL, reason, write_config
from soak.formats import graph_def_node
from soak.ledger import agrees
from soak.networks import NETWORKS, write
from soak.publisher import DAMAGE

FILES = {network: network.files(network.weights(seed=0)) for network in NETWORKS}


def assert_answers(client, name, network, seed):
    """Each seed draws its own shape."""
    random = np.random.default_rng(seed)
    x = random.standard_normal(network.shape(random), np.float32)
    (y,) = client.infer(name, {"x": x}).values()
    assert agrees(y, network.reference(network.weights(seed=0), x.astype(np.float64))), name


def assert_plans_new_shapes(daemon, models):
    def misses():
        metrics = daemon.metrics()
        return [metrics.total("predictd_plan_cache_misses_total", model=name) for name in models]

    before = misses()
    for name, network in models.items():
        for seed in (1, 2, 3):
            assert_answers(daemon, name, network, seed)
    assert all(now > then for now, then in zip(misses(), before, strict=True))


def lay_out(root):
    for network, files in FILES.items():
        write(root / network.name, files)
    return {network.name: network for network in NETWORKS}


@pytest.mark.parametrize("damage", DAMAGE)
def test_any_one_file_may_be_damaged_in_service(tmp_path, damage):
    models, victims = {}, []
    for network, files in FILES.items():
        for index, file in enumerate(files):
            name = f"{network.name}-{index}"
            models[name] = network
            write(tmp_path / name / "1", files)
            victims.append(tmp_path / name / "1" / file)
    with Daemon(tmp_path, *FAST_POLL) as daemon:
        for path in victims:
            damage(path)
        daemon.wait_for(lambda: all(reason(daemon, name) for name in models), "the failures")
        assert_plans_new_shapes(daemon, models)


def test_a_graph_def_that_is_cut_after_a_node_displaces_nothing(tmp_path):
    network = next(one for one in NETWORKS if one.name == "tensorflow-graphdef")
    whole = FILES[network]["model.graphdef"]
    # The last node follows a tag and a length, and the versions follow it.
    before, _, versions = whole.partition(graph_def_node("y", "Relu", "biased"))
    cut = before[:-2]

    def outputs():
        return [output.name for output in daemon.client.get_model_metadata("net").outputs]

    write(tmp_path / "net/1", FILES[network])
    with Daemon(tmp_path, *FAST_POLL) as daemon:
        os.truncate(tmp_path / "net/1/model.graphdef", len(cut))
        daemon.wait_for(lambda: "seems truncated" in reason(daemon), "the failure")
        assert_answers(daemon, "net", network, seed=0)

        write(tmp_path / "net/1", {"model.graphdef": cut + versions})
        daemon.wait_for(lambda: outputs() == ["biased"], "a smaller graph that is whole")

        write(tmp_path / "net/1", {"model.graphdef": whole.removesuffix(versions)})
        daemon.wait_for(lambda: outputs() == ["y"], "a larger graph without versions")

        write(tmp_path / "net/1", {"model.graphdef": cut})
        write_config(tmp_path / "net", 'output { name: "biased" }')
        daemon.wait_for(lambda: outputs() == ["biased"], "the listed output")


@pytest.mark.parametrize("is_used_first", [False, True])
def test_nothing_is_read_from_the_files_after_the_load(tmp_path, is_used_first):
    models = lay_out(tmp_path)
    with Daemon(tmp_path, "--model-control-mode", "none") as daemon:
        if is_used_first:
            for name, network in models.items():
                assert_answers(daemon, name, network, seed=0)
        process = Path(f"/proc/{daemon.process.pid}")
        assert str(tmp_path) not in (process / "maps").read_text()
        for descriptor in (process / "fd").iterdir():
            with contextlib.suppress(FileNotFoundError):  # A connection has just ended.
                assert str(tmp_path) not in os.readlink(descriptor)

        for name, network in models.items():
            write(tmp_path / name, network.files(network.weights(seed=1)))
        assert_plans_new_shapes(daemon, models)
        for name, network in models.items():
            shutil.rmtree(tmp_path / name)
            assert_answers(daemon, name, network, seed=4)


@pytest.fixture
def memory():
    path = Path("/dev/shm", f"predictd-test-{uuid.uuid4()}")
    yield path
    path.unlink(missing_ok=True)


def assert_reads_shared_memory(daemon, network, memory):
    x = np.ones(network.shape(np.random.default_rng(0)), np.float32)
    if not memory.exists():
        memory.write_bytes(x.tobytes())
    with contextlib.closing(Client(daemon, "grpc")) as client:
        client.api.register_system_shared_memory("x", memory.name, x.nbytes)
        tensor = client.triton.InferInput("x", x.shape, "FP32")
        tensor.set_shared_memory("x", x.nbytes)
        y = client.api.infer(network.name, [tensor]).as_numpy("y")
    assert agrees(y, network.reference(network.weights(seed=0), x))


def test_after_kill_9_a_restart_serves_on_the_same_ports(tmp_path, memory):
    root, scratch = tmp_path / "repository", tmp_path / "scratch"
    models = lay_out(root)
    scratch.mkdir()
    environment = {"TMPDIR": str(scratch), "HOME": str(scratch)}
    files = sorted(tmp_path.rglob("*"))
    with contextlib.ExitStack() as connections:
        # Their clients keep them open, so the kernel holds on to each port's old connections.
        for _ in range(2):
            with Daemon(
                root, "--allow-shared-memory", env=environment, exit_code=-signal.SIGKILL
            ) as daemon:
                for name in ("grpc", "http", "metrics"):
                    address = getattr(daemon, f"{name}_address")
                    port = address.partition(":")[2]
                    assert environment.setdefault(f"PREDICTD_{name.upper()}_PORT", port) == port
                    connections.enter_context(connect(address))
                rest = connections.enter_context(contextlib.closing(Client(daemon, "http")))
                for name, network in models.items():
                    assert_answers(daemon, name, network, seed=0)
                    assert_answers(rest, name, network, seed=1)
                assert_reads_shared_memory(daemon, models["onnx-tiny"], memory)
                daemon.stop(signal.SIGKILL)
            assert sorted(tmp_path.rglob("*")) == files
