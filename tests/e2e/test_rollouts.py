"""Versions come and go while clients keep asking."""

import os
import re
import shutil
import time
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from harness import Daemon, small_models
from harness.calls import Call, blocked
from harness.sanitizers import measures_memory
from harness.versions import (
    FAST_POLL,
    PARAMS,
    SYMBOL,
    Traffic,
    await_states,
    factor_of,
    reason,
    scaler,
    states,
    write_config,
)

EXPLICIT = ("--model-control-mode", "explicit")


@pytest.fixture
def root(tmp_path):
    return tmp_path / "repository"


@pytest.fixture
def net(root):
    """The model's folder, with version 1."""
    scaler(root / "net/1", 1)
    return root / "net"


def await_factor(daemon, factor):
    daemon.wait_for(lambda: factor_of(daemon) == factor, f"the factor {factor}")


def await_reason(daemon, part):
    daemon.wait_for(lambda: part in reason(daemon), part)


def relink(link, target):
    link.with_name(".next").symlink_to(target)
    link.with_name(".next").replace(link)


def truncate(folder):
    os.truncate(folder / PARAMS, 40)


def garble(folder):
    (folder / SYMBOL).write_text('{"nodes": [')


def lose_weights(folder):
    (folder / PARAMS).unlink()


def mismatch(folder):
    """Each file is whole, so only a warm-up can tell."""
    mx.nd.save(str(folder / PARAMS), {"arg:fc_weight": mx.nd.ones((3, 1))})


DAMAGE = [truncate, garble, lose_weights, mismatch]


def test_100_reloads_under_load_some_corrupt_fail_no_request(root, net, tmp_path):
    good = {1}
    with Daemon(root, *FAST_POLL) as daemon, Traffic(daemon) as traffic:
        for version in range(2, 102):
            scaler(tmp_path / "staged", version)
            is_corrupt = version % 4 == 0
            if is_corrupt:
                DAMAGE[version // 4 % len(DAMAGE)](tmp_path / "staged")
            (tmp_path / "staged").rename(net / str(version))
            if is_corrupt:
                await_states(daemon, {version - 1: "READY", version: "UNAVAILABLE"})
            else:
                good.add(version)
                await_states(daemon, {version: "READY"})
            assert factor_of(daemon) == max(good)
        series = {sample.labels.get("version") for sample in daemon.metrics().samples}
    assert traffic.factors() <= good
    assert all(seen == sorted(seen) for seen in traffic.answers)
    assert not series & set(map(str, range(1, 100)))


def test_a_version_loads_by_itself_once_it_has_been_copied_whole(root, net, tmp_path):
    scaler(tmp_path / "source", 2, width=1000)
    weights = (tmp_path / "source" / PARAMS).read_bytes()
    with Daemon(root, *FAST_POLL) as daemon, Traffic(daemon) as traffic:
        (net / "2").mkdir()
        await_reason(daemon, "holds no model")
        shutil.copy(tmp_path / "source" / SYMBOL, net / "2")
        await_reason(daemon, "has no weights")
        with (net / "2" / PARAMS).open("wb", buffering=0) as file:
            file.write(weights[:2000])
            daemon.wait_for(lambda: "no weights" not in reason(daemon), "another attempt")
            assert states(daemon) == {1: "READY", 2: "UNAVAILABLE"}
            with pytest.raises(InferenceServerException, match=r"UNAVAILABLE.*m-0000\.params"):
                factor_of(daemon, version="2")
            traffic.await_more()
            assert traffic.factors() == {1}
            file.write(weights[2000:])
        await_states(daemon, {2: "READY"})
        assert factor_of(daemon) == 2
        with pytest.raises(InferenceServerException, match=r"NOT_FOUND.*has version 2"):
            factor_of(daemon, version="1")


@pytest.mark.parametrize("damage", DAMAGE)
def test_files_may_be_overwritten_in_place(root, net, damage):
    with Daemon(root, *FAST_POLL) as daemon, Traffic(daemon) as traffic:
        damage(net / "1")
        daemon.wait_for(lambda: reason(daemon), "the failure")
        assert (states(daemon), factor_of(daemon)) == ({1: "READY"}, 1)
        scaler(net / "1", 5)
        await_factor(daemon, 5)
        assert reason(daemon) == ""
    assert traffic.factors() <= {1, 5}


def test_a_copy_that_keeps_the_size_and_time_is_noticed(root, net, tmp_path):
    scaler(tmp_path / "source", 2)
    shutil.copystat(net / "1" / PARAMS, tmp_path / "source" / PARAMS)
    with Daemon(root, *FAST_POLL) as daemon:
        shutil.copy2(tmp_path / "source" / PARAMS, net / "1")
        await_factor(daemon, 2)


def test_a_server_that_starts_on_a_corrupt_version_serves_the_one_before(root, net):
    scaler(net / "2", 2)
    truncate(net / "2")
    with Daemon(root) as daemon:
        assert (states(daemon), factor_of(daemon)) == ({1: "READY", 2: "UNAVAILABLE"}, 1)
        assert daemon.metrics().total("predictd_model_ready", version="2") == 0


def test_deleting_a_version_rolls_back_and_deleting_a_model_unloads_it(root, net):
    scaler(net / "2", 2)
    with Daemon(root, *FAST_POLL) as daemon:
        with Traffic(daemon):
            shutil.rmtree(net / "2")
            await_states(daemon, {1: "READY"})
        scaler(root / "other", 7)
        await_states(daemon, {1: "READY"}, "other")
        shutil.rmtree(net)
        await_states(daemon, {})
        assert factor_of(daemon, "other") == 7
        assert daemon.client.is_server_ready()


@pytest.mark.parametrize("path", ["", "net"])
def test_a_models_only_version_may_be_deleted_before_the_next_is_copied(root, net, path):
    with Daemon(root / path, *FAST_POLL) as daemon, Traffic(daemon) as traffic:
        shutil.rmtree(net / "1")
        (net / "2").mkdir()
        daemon.wait_for(lambda: "holds no model" in daemon.log, "a look at the empty folder")
        traffic.await_more()
        scaler(net / "2", 2)
        await_factor(daemon, 2)


def test_a_repository_that_cannot_be_read_leaves_the_models_alone(root, net, tmp_path):
    with Daemon(root, *FAST_POLL) as daemon, Traffic(daemon) as traffic:
        root.rename(tmp_path / "away")
        daemon.wait_for(lambda: "keeping the models" in daemon.log, "the warning")
        traffic.await_more()
        scaler(tmp_path / "away/net/2", 2)
        (tmp_path / "away").rename(root)
        await_factor(daemon, 2)
    assert daemon.log.count("keeping the models") == 1


@pytest.mark.parametrize("inside", ["net/1", "net", "."])
def test_kubernetes_swaps_its_data_link(tmp_path, inside):
    volume = tmp_path / "net"
    scaler(volume / "..1" / inside, 1)
    (volume / "..data").symlink_to("..1")
    for entry in (volume / "..1").iterdir():
        (volume / entry.name).symlink_to(f"..data/{entry.name}")
    with Daemon(volume, *FAST_POLL) as daemon, Traffic(daemon):
        for factor in (2, 3):
            scaler(volume / f"..{factor}" / inside, factor)
            relink(volume / "..data", f"..{factor}")
            shutil.rmtree(volume / f"..{factor - 1}")
            await_factor(daemon, factor)


def test_a_linked_root_may_be_pointed_elsewhere(root, net, tmp_path):
    scaler(tmp_path / "release/net/1", 2)
    (tmp_path / "current").symlink_to(root)
    with Daemon(tmp_path / "current", *FAST_POLL) as daemon, Traffic(daemon):
        relink(tmp_path / "current", tmp_path / "release")
        await_factor(daemon, 2)


def test_version_policies(root, net):
    for version in (2, 3):
        scaler(net / str(version), version)
    with Daemon(root, *FAST_POLL) as daemon, Traffic(daemon):
        for policy, served in [
            ("all {}", [1, 2, 3]),
            ("specific { versions: [1, 2] }", [1, 2]),
            ("latest { num_versions: 2 }", [2, 3]),
        ]:
            write_config(net, f"version_policy {{ {policy} }}")
            await_states(daemon, dict.fromkeys(served, "READY"))
            assert [factor_of(daemon, version=str(number)) for number in served] == served
            assert factor_of(daemon) == served[-1]
            assert daemon.client.get_model_metadata("net").versions == list(map(str, served))

        write_config(net, "version_policy { specific { versions: 9 } }")
        await_states(daemon, {2: "READY", 3: "READY", 9: "UNAVAILABLE"})


def test_a_config_is_reloaded_and_a_broken_one_displaces_nothing(root, net):
    with Daemon(root, *FAST_POLL) as daemon, Traffic(daemon):
        write_config(net, "\nmax_batch_sise: 3")
        await_reason(daemon, "line 2")
        assert states(daemon) == {1: "READY"}
        write_config(net, "max_batch_size: 3")
        daemon.wait_for(
            lambda: daemon.client.get_model_config("net").config.max_batch_size == 3, "the config"
        )


def test_a_new_version_is_planned_for_the_shapes_in_use_before_it_serves(root, net):
    with Daemon(root, *FAST_POLL) as daemon:
        factor_of(daemon)
        scaler(net / "2", 2)
        await_states(daemon, {2: "READY"})
        planned = daemon.metrics().total("predictd_plan_cache_misses_total", version="2")
        assert factor_of(daemon) == 2
        assert daemon.metrics().total("predictd_plan_cache_misses_total", version="2") == planned


def test_a_new_version_may_take_other_inputs(root, net):
    with Daemon(root, *FAST_POLL) as daemon:
        factor_of(daemon)
        small_models.classifier(net / "2")
        await_states(daemon, {2: "READY"})


def test_a_shape_that_only_an_internal_tensor_takes_holds_up_no_rollout(root):
    def save(version):
        hidden = mx.sym.tanh(mx.sym.var("data"), name="hidden")
        symbol = mx.sym.FullyConnected(hidden, num_hidden=1, no_bias=True, name="fc")
        small_models.save(root / "net" / version, symbol, {"fc_weight": np.ones((1, 4))})

    save("1")
    with Daemon(root, *FAST_POLL, "--allow-introspection") as daemon:
        daemon.infer("net", {"data": np.ones((1, 3), np.float32)}, ["hidden_output"])
        save("2")
        await_states(daemon, {2: "READY"})


def test_the_old_version_answers_what_it_accepted(root):
    small_models.deep(root / "net/1", layers=64)
    with Daemon(root, *FAST_POLL, "--threads", "1") as daemon:
        with blocked(daemon, "net"):
            waiting = Call(daemon, "net", small_models.rows(1), priority=3)
            daemon.wait_for(
                lambda: daemon.metrics().total("predictd_queue_requests") >= 2, "it to queue"
            )
            scaler(root / "net/2", 2)
            await_states(daemon, {1: "UNLOADING", 2: "READY"})
            assert factor_of(daemon) == 2
        assert waiting.outcome() == "OK"
        await_states(daemon, {2: "READY"})


def heavy(folder, side):
    """Its weights are far larger than anything else that a run needs."""
    x = mx.sym.var("data")
    weights = {}
    for name, shape in [("wide", (side, 1)), ("square", (side, side)), ("fc", (1, side))]:
        x = mx.sym.FullyConnected(x, num_hidden=shape[0], no_bias=True, name=name)
        weights[f"{name}_weight"] = np.ones(shape, np.float32)
    small_models.save(folder, x, weights)


def resident_mib(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) // 1024


@measures_memory
def test_the_memory_of_an_old_version_returns(root, net):
    with Daemon(root, *FAST_POLL) as daemon:
        factor_of(daemon)
        small = resident_mib(daemon)
        for version in (2, 4):
            heavy(net / ".staged", side=4096)
            (net / ".staged").rename(net / str(version))
            await_factor(daemon, 4096**2)
            assert resident_mib(daemon) > small + 60
            scaler(net / str(version + 1), version + 1)
            await_factor(daemon, version + 1)
            daemon.wait_for(lambda: resident_mib(daemon) < small + 12, "the memory to return")


@measures_memory
def test_weights_that_malloc_would_keep_return_too(root):
    """Each is too small for a mapping of its own, and they lie at the end of a thread's heap."""
    x, weights = mx.sym.var("data"), {}
    for layer in range(28):
        x = mx.sym.FullyConnected(mx.sym.tanh(x), num_hidden=512, no_bias=True, name=f"fc{layer}")
        weights[f"fc{layer}_weight"] = np.ones((512, 512), np.float32)
    small_models.save(root / "net", x, weights)
    with Daemon(root, *EXPLICIT) as daemon:
        small = resident_mib(daemon)
        daemon.client.load_model("net")
        daemon.infer("net", {"data": np.ones((1, 512), np.float32)})
        assert resident_mib(daemon) > small + 28
        time.sleep(1)  # Younger buffers are left for reuse.
        daemon.client.unload_model("net")
        daemon.wait_for(lambda: resident_mib(daemon) < small + 12, "the memory to return")


# Long enough to be seen in the index.
SLOW_WARM_UP = """max_batch_size: 64
model_warmup { batch_size: 64 count: 3 inputs { key: "data" value { dims: 8 } } }"""


def test_readiness_waits_for_the_first_warm_up_and_for_no_later_one(root):
    small_models.deep(root / "net/1", layers=64)
    write_config(root / "net", SLOW_WARM_UP)
    with Daemon(root, *FAST_POLL, wait_for_ready=False) as daemon:
        await_states(daemon, {1: "LOADING"})
        assert (daemon.client.is_server_live(), daemon.client.is_server_ready()) == (True, False)
        assert not daemon.client.is_model_ready("net")
        daemon.wait_for(daemon.client.is_server_ready, "readiness")
        assert "version 1 loaded" in daemon.log

        shutil.copytree(root / "net/1", root / "net/2")
        await_states(daemon, {1: "READY", 2: "LOADING"})
        daemon.infer("net", small_models.rows(1), model_version="1")

        def has_swapped():
            assert daemon.client.is_server_ready()
            assert daemon.client.is_model_ready("net")
            return states(daemon) == {2: "READY"}

        daemon.wait_for(has_swapped, "version 2")


def test_a_server_told_to_poll_waits_for_its_first_model(root):
    root.mkdir()
    with Daemon(root, "--model-control-mode=poll", *FAST_POLL, wait_for_ready=False) as daemon:
        daemon.wait_for(lambda: "waiting for models" in daemon.log, "the first look")
        assert not daemon.client.is_server_ready()
        scaler(root / "net/1", 4)
        daemon.wait_for(daemon.client.is_server_ready, "readiness")
        assert factor_of(daemon) == 4


def test_only_poll_mode_follows_the_files_and_only_explicit_mode_takes_commands(root, net):
    with (
        Daemon(root, *FAST_POLL, "--model-control-mode", "none") as fixed,
        Daemon(root, *FAST_POLL, *EXPLICIT, "--load-model", "*") as commanded,
        Daemon(root, *FAST_POLL) as polling,
    ):
        for version in (2, 3):
            scaler(net / str(version), version)
            await_factor(polling, version)
        assert (factor_of(fixed), factor_of(commanded)) == (1, 1)
        for daemon in (fixed, polling):
            for call in (daemon.client.load_model, daemon.client.unload_model):
                with pytest.raises(InferenceServerException, match="--model-control-mode explicit"):
                    call("net")


def test_explicit_mode(root, net):
    scaler(root / "other", 7)
    with Daemon(root, *EXPLICIT, "--load-model", "net") as daemon:
        assert states(daemon, "other") == {1: "UNAVAILABLE"}
        with pytest.raises(InferenceServerException, match=r"NOT_FOUND.*not loaded"):
            factor_of(daemon, "other")
        with Traffic(daemon):
            scaler(net / "2", 2)
            truncate(net / "2")
            with pytest.raises(InferenceServerException, match="version 2 failed to load"):
                daemon.client.load_model("net")
            assert factor_of(daemon) == 1
            scaler(net / "2", 2)
            daemon.client.load_model("net")
            assert factor_of(daemon) == 2

        daemon.client.load_model("other", config='{"max_batch_size": 3}')
        assert daemon.client.get_model_config("other").config.max_batch_size == 3
        with pytest.raises(InferenceServerException, match="max_batch_sise"):
            daemon.client.load_model("other", config='{"max_batch_sise": 4}')
        assert factor_of(daemon, "other") == 7

        daemon.client.unload_model("net")
        assert not daemon.client.is_model_ready("net")
        await_states(daemon, {2: "UNAVAILABLE"})
        assert daemon.client.is_server_ready()


def test_a_name_to_load_never_leads_outside_the_repository(root, net, tmp_path):
    scaler(tmp_path / "secret", 9)
    with Daemon(root, *EXPLICIT) as daemon:
        for name in ["../secret", str(tmp_path / "secret"), "net/1", "net/../net", "..", "."]:
            for call in (daemon.client.load_model, daemon.client.unload_model):
                with pytest.raises(InferenceServerException, match="NOT_FOUND"):
                    call(name)
        assert [row.name for row in daemon.client.get_model_repository_index().models] == ["net"]
