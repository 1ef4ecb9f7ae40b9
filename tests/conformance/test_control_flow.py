"""Loops and branches, built with MXNet's own Python API, against MXNet."""

import ctypes
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import mxnet as mx
import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from conformance.models import Checkpoint, write_checkpoint
from harness.daemon import Daemon
from harness.introspection import Introspection, tensors
from harness.oracle import assert_agree

S = mx.sym
foreach, while_loop, cond = S.contrib.foreach, S.contrib.while_loop, S.contrib.cond

# Short loops over a sequence are unrolled, and long ones are interpreted.
LENGTHS = (1, 5, 130)
ITERATION_LIMIT = 1000


def floats(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def number(value: float, dtype: str = "float32") -> np.ndarray:
    return np.array([value], dtype)


@dataclass
class Example:
    outputs: list[mx.sym.Symbol]
    requests: list[dict[str, np.ndarray]]
    weights: dict[str, np.ndarray] = field(default_factory=dict)
    # For a `while_loop` whose first output is a stack: how many of its rows each request fills.
    # MXNet leaves the rest undefined.
    filled_rows: list[int] | None = None


EXAMPLES: dict[str, Callable[[], Example]] = {}


def example(build: Callable[[], Example]) -> Callable[[], Example]:
    EXAMPLES[build.__name__] = build
    return build


def dense(x: mx.sym.Symbol, name: str, units: int = 4) -> mx.sym.Symbol:
    return S.FullyConnected(x, num_hidden=units, name=name)


def dense_weights(name: str, inputs: int, units: int = 4) -> dict[str, np.ndarray]:
    return {f"arg:{name}_weight": floats(units, inputs) / 2, f"arg:{name}_bias": floats(units)}


@example
def foreach_with_weights_and_outer_values() -> Example:
    x, h = S.var("x"), S.var("h")
    context = S.sin(S.mean(x, axis=0))

    def body(entry, state):
        state = S.tanh(dense(entry, "in") + dense(state, "recur"))
        return [state * 2, entry + context], state

    stacks, last = foreach(body, x, h)
    requests = [{"x": floats(n, b, 3), "h": floats(b, 4)} for n in LENGTHS for b in (1, 2)]
    weights = dense_weights("in", 3) | dense_weights("recur", 4)
    return Example([*stacks, S.relu(last)], requests, weights)


@example
def foreach_over_two_sequences_of_other_dtypes() -> Example:
    def body(entries, states):
        word = S.Embedding(entries[0], input_dim=6, output_dim=2, name="words")
        total, count = states
        return [entries[0], S.cast(word, "float16")], [total + word * entries[1], count + 1]

    ids, count = S.var("ids", dtype="int32"), S.var("count", dtype="int64")
    stacks, states = foreach(body, [ids, S.var("scale")], [S.var("total"), count])
    requests = [
        {
            "ids": (np.arange(n * 3, dtype=np.int32) % 6).reshape(n, 3),
            "scale": floats(n, 3, 2),
            "total": floats(3, 2),
            "count": number(7, "int64"),
        }
        for n in LENGTHS
    ]
    return Example([*stacks, *states], requests, {"arg:words_weight": floats(6, 2)})


@example
def foreach_over_numbers_without_states() -> Example:
    stack, _ = foreach(lambda entry, _: (S.exp(entry), []), S.var("x"), [])
    return Example([stack], [{"x": floats(n)} for n in LENGTHS])


@example
def foreach_over_stored_weights_without_stacks() -> Example:
    _, y = foreach(lambda w, y: ([], S.tanh(S.dot(y, w))), S.var("layers"), S.var("x"))
    return Example([y], [{"x": floats(2, 3)}], {"arg:layers": floats(140, 3, 3) / 9 + np.eye(3)})


@example
def foreach_of_a_cell_whose_first_state_has_no_batch_size() -> Example:
    cell = mx.rnn.LSTMCell(4, prefix="cell_")
    stack, states = foreach(cell, S.swapaxes(S.var("x"), 0, 1), cell.begin_state())
    weights = dense_weights("cell_i2h", 3, 16) | dense_weights("cell_h2h", 4, 16)
    requests = [{"x": floats(b, n, 3)} for n in LENGTHS for b in (1, 3)]
    return Example([S.swapaxes(stack, 0, 1), *states], requests, weights)


@example
def foreach_of_convolutions() -> Example:
    def body(frame, state):
        y = S.Convolution(frame, kernel=(3, 3), pad=(1, 1), num_filter=2, name="conv")
        y = S.relu(S.BatchNorm(y, fix_gamma=False, name="norm"))
        return S.max(y, axis=(2, 3)), state * 0.5 + y

    stack, last = foreach(body, S.var("frames"), S.var("first"))
    weights = {"arg:conv_weight": floats(2, 3, 3, 3), "arg:conv_bias": floats(2)}
    weights |= {"arg:norm_gamma": floats(2) + 2, "arg:norm_beta": floats(2)}
    weights |= {"aux:norm_moving_mean": -floats(2), "aux:norm_moving_var": floats(2) + 3}
    requests = [{"frames": floats(n, 1, 3, 4, 4), "first": floats(1, 2, 4, 4)} for n in LENGTHS]
    return Example([stack, last], requests, weights)


def counting_loop(max_iterations: int) -> Example:
    end = S.var("end") * 1

    def body(i, h):
        h = S.tanh(dense(h, "step"))
        return [S.broadcast_mul(h, i + 1)], [i + 1, h]

    stacks, states = while_loop(
        lambda i, _: i < end, body, [S.var("i"), S.var("h")], max_iterations
    )
    ends = (1, 3, 6, 50)
    requests = [{"i": number(0), "h": floats(2, 4), "end": number(end)} for end in ends]
    filled = [min(end, max_iterations) for end in ends]
    return Example([*stacks, *states], requests, dense_weights("step", 4), filled)


@example
def while_loop_that_may_reach_its_bound() -> Example:
    return counting_loop(6)


@example
def while_loop_with_a_far_bound() -> Example:
    return counting_loop(100_000)


@example
def while_loop_with_an_integer_condition() -> Example:
    def body(left, x):
        return [], [left - 1, x * 1.5]

    start = [S.var("left", dtype="int32"), S.var("x")]
    _, states = while_loop(lambda left, _: left, body, start, 20)
    return Example(states, [{"left": number(n, "int32"), "x": floats(3)} for n in (0, 4)])


@example
def cond_with_weights_and_outer_values() -> Example:
    x = S.var("x")
    doubled = x * 2
    outputs = cond(
        S.sum(x) > 0,
        lambda: [dense(doubled, "then"), x],
        lambda: [S.relu(dense(x, "else")) - 1, doubled],
    )
    requests = [{"x": sign * np.abs(floats(rows, 3))} for sign in (1, -1) for rows in (1, 2)]
    return Example(outputs, requests, dense_weights("then", 3) | dense_weights("else", 3))


@example
def cond_in_while_loop_in_while_loop() -> Example:
    x = S.var("x")
    ceiling = S.max(x) * 40

    def step(value, count):
        return [], [cond(value < 3, lambda: value * 3, lambda: value + S.var("rise")), count + 1]

    def body(i, count):
        start = [S.take(x, i), count * 1]
        _, (value, count) = while_loop(lambda v, _: v < ceiling, step, start, 12)
        return [value], [i + 1, count]

    stacks, states = while_loop(lambda i, _: i < 5, body, [S.var("i"), S.var("count")], 5)
    requests = [{"x": np.abs(floats(n)) + 0.1, "i": number(0), "count": number(0)} for n in (5, 7)]
    return Example([*stacks, *states], requests, {"arg:rise": number(4.5)})


@example
def foreach_in_while_loop() -> Example:
    x = S.var("x")

    def body(i, h):
        return [], [i + 1, foreach(lambda entry, s: ([], S.sin(s * entry + 1)), x, h * 2)[1]]

    _, states = while_loop(lambda i, _: i < 3, body, [S.var("i"), S.var("h")], 10)
    return Example(states, [{"x": floats(n, 2), "i": number(0), "h": floats(2)} for n in LENGTHS])


@example
def foreach_in_foreach_and_in_cond() -> Example:
    def rows(row, total):
        cells, total = foreach(lambda cell, t: (dense(cell, "cell") + t, t * 0.5 + 1), row, total)
        return cells, total

    x = S.var("x")
    stack, total = foreach(rows, x, S.var("total"))
    running = cond(
        S.var("flag"),
        lambda: foreach(lambda entry, s: (entry + s, entry + s), stack, S.sum(stack, axis=0))[0],
        lambda: -stack,
    )
    requests = [
        {"x": floats(3, n, 2, 3), "total": floats(2, 4), "flag": number(flag)}
        for n, flag in zip(LENGTHS, (1, 0, -2), strict=True)
    ]
    return Example([running, total], requests, dense_weights("cell", 3))


def symbol_of(outputs: list[mx.sym.Symbol]) -> dict:
    return json.loads(S.Group(outputs).tojson())


def partitioned(symbol: mx.sym.Symbol, *operators: str) -> mx.sym.Symbol:
    """With those operators gathered into `_CachedOp` nodes, which MXNet writes but cannot read."""
    handle = mx.base.SymbolHandle()
    names = mx.base.c_str_array(operators)
    build = mx.base._LIB.MXBuildSubgraphByOpNames
    mx.base.check_call(build(symbol.handle, b"default", len(names), names, ctypes.byref(handle)))
    return S.Symbol(handle)


def small_network() -> mx.sym.Symbol:
    hidden = dense(S.var("x"), "fc")
    return S.Group([S.sin(hidden, name="wave"), S.relu(hidden, name="act")])


def guarded_lookup() -> dict:
    index = S.var("index")
    looked_up = cond(index < 3, lambda: S.take(S.var("table"), index, mode="raise"), lambda: -index)
    return symbol_of([looked_up])


# MXNet reads a file without names as a list.
UNUSED = {"arg:unused": number(0)}


@pytest.fixture(scope="module")
def served(tmp_path_factory) -> Iterator[tuple[Daemon, dict[str, tuple]]]:
    repository = tmp_path_factory.mktemp("control")
    files = {}
    for name, build in EXAMPLES.items():
        built = build()
        weights = {key: x.astype(np.float32) for key, x in built.weights.items()}
        files[name] = write_checkpoint(
            repository / name, symbol_of(built.outputs), weights | UNUSED
        )
    parts = partitioned(small_network(), "FullyConnected", "relu")
    write_checkpoint(repository / "parts", symbol_of([parts]), dense_weights("fc", 3))
    write_checkpoint(repository / "lookup", guarded_lookup(), {"arg:table": floats(3)})
    flags = ["--threads", "1", "--max-loop-iterations", str(ITERATION_LIMIT)]
    flags.append("--allow-introspection")
    with Daemon(repository, *flags) as daemon:
        yield daemon, files


@pytest.mark.parametrize("name", EXAMPLES)
def test_agrees_with_mxnet(name: str, served, plain_mxnet) -> None:
    daemon, files = served
    built = EXAMPLES[name]()
    for place, inputs in enumerate(built.requests):
        expected = plain_mxnet(Checkpoint(*files[name], inputs))
        if built.filled_rows:
            next(iter(expected.values()))[built.filled_rows[place] :] = 0
        found = daemon.infer(name, inputs)
        assert_agree(found, expected)
        for described in daemon.client.get_model_metadata(name).inputs:
            promised, shape = list(described.shape), inputs[described.name].shape
            if promised != [-1]:
                assert all(p in (-1, size) for p, size in zip(promised, shape, strict=True))


@pytest.mark.parametrize(
    "name",
    [
        "foreach_with_weights_and_outer_values",
        "foreach_over_stored_weights_without_stacks",
        "while_loop_that_may_reach_its_bound",
        "cond_with_weights_and_outer_values",
    ],
)
def test_gradients_follow_mxnets_answers(name: str, served, plain_mxnet, tmp_path) -> None:
    """By finite differences, since its autograd fails on most of these."""
    daemon, files = served
    built, symbol = EXAMPLES[name](), json.loads(files[name][0].read_text())
    inputs = built.requests[-1]  # The longest.
    seeds = {output: floats(*y.shape) for output, y in daemon.infer(name, inputs).items()}
    given = inputs | built.weights
    moved = [key for key, x in given.items() if (x != x.round()).any()]
    wrt = {key.removeprefix("arg:"): "write" for key in moved}
    found = Introspection(daemon).gradients(name, inputs, wrt, output_gradients=tensors(seeds))

    def score(key: str, step: np.ndarray, folder: str) -> float:
        values = {k: np.float32(x + step if k == key else x) for k, x in given.items()}
        weights = {k: values.pop(k) for k in built.weights} | UNUSED
        outputs = plain_mxnet(
            Checkpoint(*write_checkpoint(tmp_path / folder, symbol, weights), values)
        )
        return sum((np.float64(outputs[output]) * seed).sum() for output, seed in seeds.items())

    for key, (variable, gradient) in zip(moved, found.items(), strict=True):
        step = np.sign(gradient + 1e-6 * floats(*gradient.shape)) * 2e-4
        rise = (score(key, step, f"{variable}+") - score(key, -step, f"{variable}-")) / 2
        assert (gradient * step).sum() == pytest.approx(rise, rel=0.01), variable


def test_a_partitioned_graph_agrees_with_the_whole(served, plain_mxnet, tmp_path) -> None:
    inputs = {"x": floats(2, 3)}
    whole = write_checkpoint(
        tmp_path / "whole", symbol_of([small_network()]), dense_weights("fc", 3)
    )
    values = plain_mxnet(Checkpoint(*whole, inputs)).values()
    parts = partitioned(small_network(), "FullyConnected", "relu")
    assert "_CachedOp" in parts.tojson()
    expected = dict(zip(parts.list_outputs(), values, strict=True))
    assert_agree(served[0].infer("parts", inputs), expected)


def test_metadata_follows_the_layers_in_a_body(served) -> None:
    inputs = served[0].client.get_model_metadata("foreach_of_convolutions").inputs
    assert (inputs[0].name, list(inputs[0].shape)) == ("frames", [-1, -1, 3, -1, -1])


def test_only_the_branch_taken_runs(served) -> None:
    daemon, _ = served
    assert list(daemon.infer("lookup", {"index": number(50)}).values()) == [-50]
    with pytest.raises(InferenceServerException, match="index -9 is outside"):
        daemon.infer("lookup", {"index": number(-9)})


def test_a_loop_that_never_runs_gives_its_first_states_and_a_stack_of_zeros(served) -> None:
    """MXNet cannot tell the stack's shape then, and fails."""
    inputs = {"i": number(0), "h": floats(2, 4), "end": number(0)}
    stack, i, h = served[0].infer("while_loop_that_may_reach_its_bound", inputs).values()
    np.testing.assert_array_equal(stack, np.zeros((6, 2, 4)))
    np.testing.assert_array_equal(h, inputs["h"])
    assert i == 0


def test_a_runaway_loop_is_stopped_and_costs_the_next_request_nothing(served) -> None:
    daemon, _ = served
    inputs = {"i": number(0), "h": floats(1, 4), "end": number(np.inf)}
    with pytest.raises(InferenceServerException, match=r"1000 iterations.*--max-loop-iterations"):
        daemon.infer("while_loop_with_a_far_bound", inputs)
    outputs = daemon.infer("while_loop_with_a_far_bound", inputs | {"end": number(ITERATION_LIMIT)})
    assert list(outputs.values())[1] == ITERATION_LIMIT


@pytest.mark.parametrize("length", LENGTHS)
def test_a_shape_that_fails_inside_names_both_nodes(length: int, served) -> None:
    inputs = {"x": floats(length, 2, 7), "h": floats(2, 4)}
    with pytest.raises(InferenceServerException, match=r"\(_foreach\).*'in' \(FullyConnected\)"):
        served[0].infer("foreach_with_weights_and_outer_values", inputs)
