"""A TensorFlow loop is planned once, and stops when its request does or at a limit."""

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from harness import Daemon
from harness.calls import Call
from harness.tfjs import FLOAT, INT32, const, func, function, node, placeholder, save, text

STYLES = ["functional", "frames"]
ENDLESS = 2**31 - 1


def step(counter, rows, x, one, output):
    """Appends x * counter to the list `rows`."""
    return [
        node("factor", "Cast", counter, SrcT=INT32, DstT=FLOAT),
        node("row", "Mul", x, "factor" + output, T=FLOAT),
        node("longer", "TensorListPushBack", rows, "row" + output, element_dtype=FLOAT),
        node("later", "AddV2", counter, one, T=INT32),
    ]


def save_loop(folder, style):
    """Stacks x * i for each i below n."""
    nodes = [
        placeholder("x", -1),
        placeholder("n", dtype=INT32),
        const("zero", 0, "int32"),
        const("any", -1, "int32"),
        node("empty", "EmptyTensorList", "any", "any", element_dtype=FLOAT),
        node(
            "y",
            "TensorListStack",
            "loop:1" if style == "functional" else "exit",
            "any",
            element_dtype=FLOAT,
        ),
    ]
    if style == "functional":
        states = ["i", "rows", "x", "n"]
        body = [const("one", 1, "int32"), *step("i", "rows", "x", "one:output:0", ":z:0")]
        functions = [
            function("more", states, [node("less", "Less", "i", "n", T=INT32)], ["less:z:0"]),
            function("step", states, body, ["later:z:0", "longer:output_handle:0", "x", "n"]),
        ]
        loop = node(
            "loop", "While", "zero", "empty", "x", "n", cond=func("more"), body=func("step")
        )
        return save(folder, [*nodes, loop], functions)
    for name in ("zero", "empty", "x", "n"):
        nodes.append(node(f"enter_{name}", "Enter", name, frame_name=text("frame")))
    for state, first, following in (("i", "zero", "later"), ("rows", "empty", "longer")):
        nodes += [
            node(f"merge_{state}", "Merge", f"enter_{first}", f"next_{state}"),
            node(f"switch_{state}", "Switch", f"merge_{state}", "loop"),
            node(state, "Identity", f"switch_{state}:1"),
            node(f"next_{state}", "NextIteration", following),
        ]
    nodes += [
        node("less", "Less", "merge_i", "enter_n", T=INT32),
        node("loop", "LoopCond", "less"),
        const("one", 1, "int32", after="i"),
        *step("i", "rows", "enter_x", "one", ""),
        node("exit", "Exit", "switch_rows"),
    ]
    return save(folder, nodes)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("loops")
    for style in STYLES:
        save_loop(root / style, style)
    save(
        root / "reserve",
        [
            placeholder("n", dtype=INT32),
            placeholder("shape", -1, dtype=INT32),
            node("list", "TensorListReserve", "shape", "n", element_dtype=FLOAT),
            node("y", "TensorListStack", "list", "shape", element_dtype=FLOAT),
        ],
        config='parameters { key: "list_rules" value { string_value: "tensorflow" } }',
    )
    return root


@pytest.fixture(scope="module")
def daemon(repository):
    with Daemon(repository, "--max-loop-iterations", str(ENDLESS), "--threads", "1") as running:
        yield running


@pytest.fixture(scope="module")
def strict_daemon(repository):
    limits = "--max-loop-iterations", "50", "--max-scratch-bytes", "1000000"
    with Daemon(repository, *limits) as running:
        yield running


def request(count, width=2):
    return {"x": np.arange(1, width + 1, dtype=np.float32), "n": np.array(count, np.int32)}


def check_loop(daemon, style, count, width=2):
    inputs = request(count, width)
    expected = np.outer(np.arange(count), inputs["x"])
    np.testing.assert_array_equal(daemon.infer(style, inputs)["y"], expected)


@pytest.mark.parametrize("style", STYLES)
def test_a_body_is_planned_once_for_each_shape(daemon, style):
    def plans_for(count, width):
        before = daemon.metrics().total("predictd_plan_cache_misses_total", model=style)
        check_loop(daemon, style, count, width)
        return daemon.metrics().total("predictd_plan_cache_misses_total", model=style) - before

    first = plans_for(3, width=5)
    assert first > 1
    assert plans_for(200, width=5) == 0
    assert 1 < plans_for(200, width=6) <= first


@pytest.mark.parametrize("style", STYLES)
def test_a_long_list_is_filled(daemon, style):
    check_loop(daemon, style, 5000)


@pytest.mark.parametrize("style", STYLES)
def test_a_cancelled_loop_frees_the_only_worker(daemon, style):
    def hits():
        return daemon.metrics().total("predictd_plan_cache_hits_total", model=style)

    before = hits()
    call = Call(daemon, style, request(ENDLESS))
    daemon.wait_for(lambda: hits() > before + 100, "the loop to run")
    call.cancel()
    assert "CANCELLED" in call.outcome()
    check_loop(daemon, style, 3)


@pytest.mark.parametrize("style", STYLES)
def test_an_expired_loop_frees_the_only_worker(daemon, style):
    with pytest.raises(InferenceServerException, match="DEADLINE_EXCEEDED"):
        daemon.infer(style, request(ENDLESS), client_timeout=0.3)
    check_loop(daemon, style, 3)


@pytest.mark.parametrize("style", STYLES)
def test_a_loop_stops_at_the_limit(strict_daemon, style):
    check_loop(strict_daemon, style, 50)
    with pytest.raises(InferenceServerException, match=r"node 'loop'.*--max-loop-iterations"):
        strict_daemon.infer(style, request(51))


@pytest.mark.parametrize("style", STYLES)
def test_a_list_grows_no_larger_than_the_room(strict_daemon, style):
    with pytest.raises(InferenceServerException, match=r"RESOURCE_EXHAUSTED.*--max-scratch-bytes"):
        strict_daemon.infer(style, request(50, width=10_000))


@pytest.mark.parametrize(
    ("count", "shape", "message"),
    [
        (ENDLESS, [1], "--max-scratch-bytes"),
        (2, [ENDLESS], "--max-scratch-bytes"),
        (2, [ENDLESS] * 4, "too large|too many"),
        (-1, [1], "found -1"),
        (2, [-2], "expected a shape"),
    ],
)
def test_sizes_from_data_are_checked(strict_daemon, count, shape, message):
    inputs = {"n": np.array(count, np.int32), "shape": np.array(shape, np.int32)}
    with pytest.raises(InferenceServerException, match=message):
        strict_daemon.infer("reserve", inputs)
