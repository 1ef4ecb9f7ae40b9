"""What each field of config.pbtxt does. One daemon serves a model for each config."""

import re
import shutil

import mxnet as mx
import numpy as np
import pytest
import tritonclient.grpc as triton
from PIL import Image
from tritonclient.utils import InferenceServerException

from harness import ROOT, Daemon, infer_inputs, small_models
from harness.calls import Call, await_queue
from harness.oracle import assert_agree
from harness.small_models import rows
from harness.versions import ONE, PARAMS, factor_of, reason, scaler, states, write_config

FOR_EVER = "max_queue_delay_microseconds: 18446744073709551615"


def tensor(kind, name, rest=""):
    return f'{kind} {{ name: "{name}" {rest} }}\n'


def parameter(key, value):
    return f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}\n'


def warm_up(data, rest=""):
    return f'model_warmup {{ name: "w" {rest} inputs {{ key: "data" value {{ {data} }} }} }}\n'


def labelled(file):
    return tensor("output", "softmax_output", f'label_filename: "{file}"')


TYPICAL = """# As Triton's examples are written.
name: "typical"
platform: "mxnet_mxnet"
max_batch_size: 4
input [
  {
    name: "data"
    data_type: TYPE_FP32
    dims: [ 8 ]
  }
]
output [
  { name: "hidden_output", data_type: TYPE_FP32, dims: [ 16 ] },
  { name: "softmax_output", data_type: TYPE_FP32, dims: [ 5 ], label_filename: "labels.txt" }
]
dynamic_batching { }
instance_group [ { count: 1, kind: KIND_CPU } ]
"""

WORKING = {
    "typical": TYPICAL,
    "from_windows": "\ufeff" + TYPICAL.replace("typical", "from_windows").replace("\n", "\r\n"),
    "old_mac": TYPICAL.replace("typical", "old_mac").replace("\n", "\r"),
    "empty": "",
    "unbatched": "max_batch_size: 0" + "\n" + tensor("input", "data", "dims: [-1, 8]"),
    "reshaped": "max_batch_size: 4\n"
    + tensor("input", "data", "dims: [2, 4] reshape { shape: 8 }")
    + tensor("output", "scores_output", "dims: [5, 1, 1] reshape { shape: 5 }"),
    "fixed": tensor("input", "data", "dims: [4, 8]")
    + tensor("output", "scores_output", "dims: [4, 5]"),
    "no_dims": tensor("output", "hidden_output"),
    "shared_labels": labelled("../labels.txt"),
    "patient": f"max_batch_size: 4 dynamic_batching {{ {FOR_EVER} }}",
    "brief": "max_batch_size: 4 dynamic_batching { max_queue_delay_microseconds: 1000 }",
    "choosy": f"max_batch_size: 8 dynamic_batching {{ preferred_batch_size: [3] {FOR_EVER} }}",
    "ranked": f"""max_batch_size: 4 dynamic_batching {{
        {FOR_EVER} priority_levels: 2 default_priority_level: 2
        default_queue_policy {{ max_queue_size: 1 }}
        priority_queue_policy {{ key: 1 value {{ default_timeout_microseconds: 1000 }} }} }}""",
    "warmed": "max_batch_size: 4\n"
    + warm_up('data_type: TYPE_FP32 dims: 8 input_data_file: "row"', "batch_size: 2 count: 2")
    + warm_up("data_type: TYPE_FP32 dims: 8 random_data: true", "batch_size: 3")
    + warm_up("data_type: TYPE_FP32 dims: 8 zero_data: true", "batch_size: 4"),
}

# These are served, and the log has the second part.
WARNED = [
    ("optimization { cuda { graphs: true } }", "optimization has no effect"),
    ('model_repository_agents { agents { name: "checksum" } }', "model_repository_agents has no"),
    ("response_cache { enable: true }", "response_cache has no effect"),
    ('metric_tags { key: "a" value: "b" }', "metric_tags has no effect"),
    ("dynamic_batching { preserve_ordering: true }", "preserve_ordering has no effect"),
    ("instance_group { rate_limiter { priority: 1 } }", "rate_limiter has no effect"),
    ("instance_group { kind: KIND_GPU gpus: 1 count: 2 }", "running on the CPU"),
    (tensor("input", "data", "optional: true"), "optional has no effect"),
    (tensor("input", "softmax_label", "dims: 1"), "only training"),
    ('backend: "pytorch"', "backend has no effect"),
    ('platform: "onnxruntime_onnx"', "the files are mxnet_mxnet"),
    ('name: "another"', "named after its folder"),
    (parameter("precison", "fp16"), "'precison' has no effect"),
]

# These are not, and the reason has the second part.
REFUSED = [
    ("# A comment\n\nmax_batch_sise: 4", 'line 3: .* no field named "max_batch_sise"'),
    ("max_batch_size: 4\ndynamic_baching\n\n{\n}", 'line 2: .*"dynamic_baching"'),
    ("optimization {\n cuda {\n  grafs: true } }", 'line 3: .*"grafs"'),
    ("input {\n data_type: TYPE_FLOAT\n\n}", 'line 2: .*"TYPE_FLOAT"'),
    ("\nmax_batch_size: many", "line 2: Expected integer"),
    ("max_batch_size: 1\nmax_batch_size: 2", "line 2: .*multiple times"),
    ('input [ { name: "data"', "line 1"),
    (r'name: "\xff"', "not UTF-8"),
    ("max_batch_size: -1", "max_batch_size: expected 0 or more"),
    ("sequence_batching { oldest {} }", "sequence_batching is not supported"),
    ('ensemble_scheduling { step { model_name: "a" } }', "ensemble_scheduling is not supported"),
    ('backend: "python"', "'python' is not supported"),
    ('model_repository_agents { agents { name: "decrypt" } }', "'decrypt' is not supported"),
    ("model_transaction_policy { decoupled: true }", "decoupled is not supported"),
    ('batch_input { target_name: "count" }', "batch_input is not supported"),
    (tensor("input", "data", "allow_ragged_batch: true"), "allow_ragged_batch is not supported"),
    (tensor("input", "date"), "'date', but the model's are 'data'"),
    (tensor("input", "data") * 2, "listed twice"),
    (tensor("input", "data", "data_type: TYPE_INT32"), "int32, but the model has float32"),
    (tensor("input", "data", "dims: [1, 7]"), r"declared shapes.*\[1,7\]"),
    (tensor("input", "data", "dims: [-2]"), "dims: expected sizes from 1"),
    (tensor("input", "data", "dims: [9223372036854775807, 4]"), "dims"),
    (tensor("input", "data", "dims: 8 reshape { shape: [3, 3] }"), "as many elements"),
    (tensor("output", "hiden_output"), "'hiden_output'"),
    (tensor("output", "hidden_output", "data_type: TYPE_INT64"), "int64, but the model has"),
    ("max_batch_size: 2 " + tensor("output", "scores_output", "dims: 6"), r"\[-1,6\], but"),
    ("max_batch_size: 2 dynamic_batching { preferred_batch_size: 3 }", "preferred_batch_size"),
    ("dynamic_batching { priority_levels: 2 default_priority_level: 3 }", "from 1 to 2"),
    ("version_policy { specific {} }", "needs versions"),
    ("version_policy { specific { versions: 4 } }", "has no folder"),
    (parameter("precision", "fp8"), "fp32, tf32, fp16 or bf16, found 'fp8'"),
    (parameter("cross_check", "maybe"), "true or false"),
    (parameter("image_size", "7"), "declared shapes"),
    (parameter("image_sise", "7"), "'image_sise'"),
    (warm_up("dims: [1, 7]"), "model_warmup 'w'"),
    (warm_up("dims: [1, 8]", "batch_size: 2"), "batch_size: expected at most 1"),
    (warm_up('dims: [2, 8] input_data_file: "row"'), "expected the 64 bytes"),
    (warm_up("dims: [100000, 100000]"), "--max-scratch-bytes"),
    (labelled("absent.txt"), "'absent.txt' is not a file in"),
    (labelled("warmup"), "not a regular file"),
    ('default_model_filename: "model.onnx"', "no model's file called 'model.onnx'"),
    # There are real files at the ends of all these.
    (labelled("../../secret.txt"), "outside the repository"),
    (labelled("OUTSIDE/secret.txt"), "outside the repository"),
    (labelled("escape/secret.txt"), "outside the repository"),
    (warm_up('dims: [1, 8] input_data_file: "../../../secret.txt"'), "outside the repository"),
    (warm_up('dims: [1, 8] input_data_file: "../escape/secret.txt"'), "outside the repository"),
    ('default_model_filename: "../../../template/1/model-symbol.json"', "no model's file called"),
]

# MXNet reads an empty file back as a list.
NO_WEIGHTS = {"spare": np.zeros(1)}
LABELS = ["zero", "one", "two", "three", "four"]


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    return tmp_path_factory.mktemp("configs")


@pytest.fixture(scope="module")
def oracle(outside):
    return small_models.classifier(outside / "template/1")


@pytest.fixture(scope="module")
def daemon(outside, oracle):
    template, root = outside / "template", outside / "repository"
    (outside / "secret.txt").write_text("x" * 32)
    (template / "escape").symlink_to(outside)
    (template / "labels.txt").write_bytes("\r\n".join(LABELS).encode("utf-8-sig"))
    (template / "warmup").mkdir()
    (template / "warmup/row").write_bytes(rows(1)["data"].tobytes())
    configs = dict(WORKING)
    configs |= {f"warned{index}": text for index, (text, _) in enumerate(WARNED)}
    configs |= {f"refused{index}": text for index, (text, _) in enumerate(REFUSED)}
    for name, text in configs.items():
        shutil.copytree(template, root / name, symlinks=True)
        write_config(root / name, text.replace("OUTSIDE", str(outside)))
    shutil.copy(template / "labels.txt", root)
    with Daemon(root, "--model-control-mode", "none", "--device", "cpu") as daemon:
        yield daemon


def runs(daemon, model):
    """The number of runs so far, and their rows."""
    metrics = daemon.metrics()
    return tuple(metrics.total(f"predictd_batch_size_{x}", model=model) for x in ("count", "sum"))


def top_label(daemon, model, inputs, output="softmax_output"):
    top = triton.InferRequestedOutput(output, class_count=1)
    result = daemon.client.infer(model, infer_inputs(inputs), outputs=[top])
    return result.as_numpy(output).item().decode().split(":")[2:]


@pytest.mark.parametrize("model", ["typical", "from_windows", "old_mac"])
def test_a_typical_config_decides_what_clients_see(daemon, oracle, model):
    listed = ["hidden_output", "softmax_output"]
    assert_agree(daemon.infer(model, rows(4)), oracle.infer(rows(4), listed))
    metadata = daemon.client.get_model_metadata(model)
    assert [(x.name, x.shape) for x in [*metadata.inputs, *metadata.outputs]] == [
        ("data", [-1, 8]),
        ("hidden_output", [-1, 16]),
        ("softmax_output", [-1, 5]),
    ]
    config = daemon.client.get_model_config(model).config
    assert (config.max_batch_size, config.input[0].dims, config.output[1].dims) == (4, [8], [5])
    assert config.output[1].label_filename == "labels.txt"
    assert [(group.count, group.kind) for group in config.instance_group] == [(1, 2)]
    assert f"warning model '{model}'" not in daemon.log
    with pytest.raises(InferenceServerException, match="unknown output 'scores_output'"):
        daemon.infer(model, rows(1), ["scores_output"])


@pytest.mark.parametrize(
    ("shape", "message"),
    [((5, 8), "at most 4.*max_batch_size"), ((1, 2, 4), r"expected the shape \[-1,8\].*\[1,2,4\]")],
)
def test_requests_are_held_to_the_batch_size_and_dims(daemon, shape, message):
    with pytest.raises(InferenceServerException, match="INVALID_ARGUMENT.*" + message):
        daemon.infer("typical", {"data": np.zeros(shape, np.float32)})


def test_an_empty_config_changes_nothing(daemon, oracle):
    assert_agree(daemon.infer("empty", rows(100)), oracle.infer(rows(100)))
    assert daemon.client.get_model_config("empty").config.max_batch_size == 64


def test_an_internal_output_needs_only_its_name(daemon, oracle):
    assert_agree(daemon.infer("no_dims", rows(2)), oracle.infer(rows(2), ["hidden_output"]))


def test_without_a_batch_size_dims_are_whole_shapes(daemon, oracle):
    assert_agree(daemon.infer("fixed", rows(4)), oracle.infer(rows(4), ["scores_output"]))
    assert daemon.client.get_model_config("fixed").config.max_batch_size == 0


def test_reshape(daemon, oracle):
    found = daemon.infer("reshaped", {"data": rows(3)["data"].reshape(3, 2, 4)})
    expected = oracle.infer(rows(3))["scores_output"].reshape(3, 5, 1, 1)
    assert_agree(found, {"scores_output": expected})


def test_a_batch_size_of_0_joins_nothing(daemon):
    calls = [Call(daemon, "unbatched", rows(2)) for _ in range(50)]
    assert {call.outcome() for call in calls} == {"OK"}
    assert runs(daemon, "unbatched") == (50, 100)
    config = daemon.client.get_model_config("unbatched").config
    assert (config.max_batch_size, config.input[0].dims) == (0, [-1, 8])
    assert not config.HasField("dynamic_batching")


@pytest.mark.parametrize(("model", "size"), [("patient", 4), ("choosy", 3)])
def test_a_delay_holds_requests_until_a_full_or_preferred_batch(daemon, model, size):
    daemon.infer(model, rows(size))
    daemon.infer(model, rows(size))
    calls = [Call(daemon, model, rows(1)) for _ in range(size - 1)]
    await_queue(daemon, model, size - 1)
    assert not any(call.is_answered() for call in calls)
    daemon.infer(model, rows(1))
    assert {call.outcome() for call in calls} == {"OK"}
    assert runs(daemon, model) == (3, 3 * size)


def test_a_delay_ends(daemon, oracle):
    assert_agree(daemon.infer("brief", rows(1)), oracle.infer(rows(1)))


def test_each_priority_has_its_queue_policy(daemon):
    waiting = Call(daemon, "ranked", rows(1))
    daemon.wait_for(
        lambda: daemon.metrics().total("predictd_planning_duration_seconds_count", model="ranked"),
        "the plan",
    )
    await_queue(daemon, "ranked", 1)
    assert re.search("UNAVAILABLE.*max_queue_size", Call(daemon, "ranked", rows(1)).outcome())
    assert re.search("UNAVAILABLE.*time", Call(daemon, "ranked", rows(1), priority=1).outcome())
    assert not waiting.is_answered()
    waiting.cancel()


@pytest.mark.parametrize(("model", "sizes"), [("warmed", [2, 3, 4]), ("reshaped", [])])
def test_warm_ups_plan_ahead_and_are_not_traffic(daemon, model, sizes):
    def plans():
        return daemon.metrics().total("predictd_plan_cache_misses_total", model=model)

    before = plans()
    assert before >= max(len(sizes), 1)
    for size in sizes:
        daemon.infer(model, rows(size))
    assert plans() == before
    if sizes:
        assert runs(daemon, model) == (len(sizes), sum(sizes))


@pytest.mark.parametrize("model", ["typical", "shared_labels"])
def test_labels(daemon, oracle, model):
    for seed in range(8):
        best = oracle.infer(rows(1, seed))["softmax_output"].argmax()
        assert top_label(daemon, model, rows(1, seed)) == [LABELS[best]]


@pytest.mark.parametrize("index", range(len(WARNED)), ids=[part for _, part in WARNED])
def test_a_field_without_effect_is_warned_of(daemon, oracle, index):
    assert_agree(daemon.infer(f"warned{index}", rows(2)), oracle.infer(rows(2)))
    assert re.search(f"warning model 'warned{index}' .*{WARNED[index][1]}", daemon.log)
    config = daemon.client.get_model_config(f"warned{index}").config
    assert not config.response_cache.enable
    assert not config.HasField("optimization")


@pytest.mark.parametrize("index", range(len(REFUSED)), ids=[part for _, part in REFUSED])
def test_a_wrong_config_is_refused_with_the_cause(daemon, index):
    assert set(states(daemon, f"refused{index}").values()) == {"UNAVAILABLE"}
    assert re.search(REFUSED[index][1], reason(daemon, f"refused{index}"))


def test_the_schema_has_every_field_that_tritonclient_knows():
    def fields(message):
        for field in message.fields:
            if not message.GetOptions().map_entry:
                yield field
            if field.message_type:
                yield from fields(field.message_type)

    schema = (ROOT / "protos/model_config.proto").read_text()
    for field in fields(triton.model_config_pb2.ModelConfig.DESCRIPTOR):
        assert f" {field.name} = {field.number};" in schema, field.full_name


def test_the_manual_has_every_field_of_a_config():
    manual = (ROOT / "docs/configuration.md").read_text()
    for field in triton.model_config_pb2.ModelConfig.DESCRIPTOR.fields:
        assert f"`{field.name}" in manual


def test_which_checkpoint_a_config_is_for(tmp_path):
    for folder in ("chosen/1", "both"):
        for prefix, factor in [("a", 2), ("b", 3)]:
            scaler(tmp_path / folder, factor)
            for file in list((tmp_path / folder).glob("m-*")):
                file.rename(file.with_name(prefix + file.name[1:]))
    write_config(tmp_path / "chosen", 'default_model_filename: "b-symbol.json"')
    write_config(tmp_path / "both", 'name: "a" max_batch_size: 2')
    scaler(tmp_path / "epochs", 4)
    (tmp_path / "epochs" / PARAMS).rename(tmp_path / "epochs/m-0009.params")
    scaler(tmp_path / "epochs", 5)
    write_config(tmp_path / "epochs", f'default_model_filename: "{PARAMS}"')
    with Daemon(tmp_path) as daemon:
        assert [factor_of(daemon, name) for name in ("chosen", "a", "b", "epochs")] == [3, 2, 3, 5]
        sizes = [daemon.client.get_model_config(name).config.max_batch_size for name in "ab"]
        assert sizes == [2, 64]


def test_synset_is_the_fallback_unless_it_links_out_of_the_repository(tmp_path):
    (tmp_path / "secret.txt").write_text("secret\n")
    for name in ("own", "leaky"):
        scaler(tmp_path / "repository" / name, 1)
    (tmp_path / "repository/own/synset.txt").write_text("own\n")
    (tmp_path / "repository/leaky/synset.txt").symlink_to(tmp_path / "secret.txt")
    with Daemon(tmp_path / "repository") as daemon:
        assert top_label(daemon, "own", ONE, "fc_output") == ["own"]
        assert top_label(daemon, "leaky", ONE, "fc_output") == []
        assert "leads outside the repository" in daemon.log


def test_rows_are_joined_without_proof_only_when_the_config_vouches_for_them(tmp_path):
    batching = f"max_batch_size: 2 dynamic_batching {{ {FOR_EVER} }}\n"
    for name, vouches in [("vouched", "true"), ("unproven", "false")]:
        small_models.save(
            tmp_path / name, mx.sym.softmax(mx.sym.var("data"), axis=0, name="y"), NO_WEIGHTS
        )
        write_config(tmp_path / name, batching + parameter("independent_rows", vouches))
    with Daemon(tmp_path) as daemon:
        daemon.infer("vouched", rows(2))
        first = Call(daemon, "vouched", rows(1))
        assert (daemon.infer("vouched", rows(1))["y_output"] == 0.5).all()
        assert first.outcome() == "OK"

        first = Call(daemon, "unproven", rows(1))
        assert (daemon.infer("unproven", rows(1))["y_output"] == 1).all()
        assert first.outcome() == "OK"


def test_the_inputs_of_unlisted_outputs_are_not_needed(tmp_path):
    first = mx.sym.relu(mx.sym.var("a"), name="first")
    small_models.save(tmp_path / "net", first + mx.sym.var("b"), NO_WEIGHTS)
    write_config(
        tmp_path / "net", tensor("input", "a", "dims: 2") + tensor("output", "first_output")
    )
    with Daemon(tmp_path) as daemon:
        assert [x.name for x in daemon.client.get_model_metadata("net").inputs] == ["a"]
        assert list(daemon.infer("net", {"a": np.float32([-1, 2])})["first_output"]) == [0, 2]


def test_a_picture_may_warm_a_model_up(tmp_path):
    small_models.save(tmp_path / "net", mx.sym.relu(mx.sym.var("data"), name="y"), NO_WEIGHTS)
    (tmp_path / "net/warmup").mkdir()
    Image.new("RGB", (9, 9), (10, 20, 30)).save(tmp_path / "net/warmup/plain.png")
    config = tensor("input", "data", "dims: [2, 2, 3] format: FORMAT_NHWC")
    config += "max_batch_size: 2\n" + parameter("image_size", "2") + parameter("image_mean", "5")
    config += warm_up('data_type: TYPE_STRING input_data_file: "plain.png"', "batch_size: 2")
    write_config(tmp_path / "net", config)
    picture = np.array([[(tmp_path / "net/warmup/plain.png").read_bytes()]], dtype=object)
    with Daemon(tmp_path) as daemon:
        found = daemon.infer("net", {"data": picture})["y_output"]
        np.testing.assert_allclose(found, np.tile([5, 15, 25], (1, 2, 2, 1)), atol=1e-3)


def test_the_manuals_examples_parse(tmp_path):
    examples = re.findall(
        r"```protobuf\n(.*?)```", (ROOT / "docs/configuration.md").read_text(), re.S
    )
    for index, example in enumerate(examples):
        scaler(tmp_path / f"example{index}", 1)
        write_config(tmp_path / f"example{index}", example)
    scaler(tmp_path / "plain", 1)
    with Daemon(tmp_path) as daemon:
        assert examples
        assert "config.pbtxt: " not in daemon.log
