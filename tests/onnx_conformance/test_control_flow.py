"""If, Loop, Scan, sequences and optionals, beside ONNX Runtime."""

import numpy as np
import pytest

from harness.calls import Call
from harness.paths import SIMULATED_GPUS
from harness.properties import properties
from onnx_conformance.graphs import floats, int64, parse
from onnx_conformance.serving import Server, message_of

TRUE, FALSE = np.array(True), np.array(False)

COUNTED = parse("""
    counted (int64 count, bool go, float[N, 3] x) => (float[N, 3] y, float[?, ?, 3] trail) {
      y, trail = Loop (count, go, x) <body = step (int64 i, bool on, float[?, 3] a) =>
                                                  (bool on2, float[?, 3] b, float[?, 3] c) {
        on2 = Identity (on)
        f = Cast <to = 1> (i)
        half = Constant <value_float = 0.5> ()
        h = Mul (a, half)
        g = Add (h, f)
        b = Add (g, x)
        c = Neg (a)
      }>
    }""")

ENDLESS = parse("""
    endless (int64[N] count, float[N] x) => (float[N] y) {
      y = Loop (count, "", x) <body = step (int64 i, bool on, float[N] a) => (bool on, float[N] b) {
        b = Neg (a)
      }>
    }""")


def test_if_runs_only_the_chosen_branch(server: Server):
    model = parse("""
        choose (bool c, float[N] x) => (float[?] y, int64[1] size) {
          y = If (c) <
            then_branch = yes () => (float[?] t) { t = Concat <axis = 0> (x, x) },
            else_branch = no () => (float[?] e) <int64[1] six = {6}> { e = Reshape (x, six) }>
          size = Shape (y)
        }""")
    server.compare(model, {"c": TRUE, "x": floats(4)}, {"c": FALSE, "x": floats(6)})
    assert "node 'e' (Reshape)" in server.refusal(model, {"c": FALSE, "x": floats(4)})


def test_if_on_a_shape_is_batched(server: Server):
    model = parse("""
        squeeze (float[N, ?] x) => (float[N, ?] y) <int64[1] one = {1}> {
          width = Shape <start = 1> (x)
          thin = Equal (width, one)
          y = If (thin) <then_branch = yes () => (float[N, ?] t) { t = Neg (x) },
                         else_branch = no () => (float[N, ?] e) { e = Relu (x) }>
        }""")
    server.compare(model, {"x": floats(2, 1)}, {"x": floats(3, 4)}, is_batched=True)


def test_loop_counts_and_collects(server: Server):
    requests = [
        {"count": int64(count), "go": go, "x": floats(rows, 3)}
        for count, go, rows in [
            (5, TRUE, 2),
            (1, TRUE, 1),
            (0, TRUE, 2),
            (-3, TRUE, 2),
            (4, FALSE, 2),
        ]
    ]
    server.compare(COUNTED, *requests[:2])
    with server.serving(COUNTED) as name:
        for inputs in requests[2:]:
            found = server.daemon.infer(name, inputs)
            np.testing.assert_array_equal(found["y"], inputs["x"])
            assert (found["trail"].shape, found["trail"].dtype) == ((0, 0, 3), np.float32)


def test_loop_ends_on_its_condition_with_a_state_that_grows(server: Server):
    model = parse("""
        grow (float[N] x, float limit) => (float[?] y, int64[?, 1] steps) {
          go = Constant <value = bool[1] {1}> ()
          y, steps = Loop ("", go, x) <body = step (int64[1] i, bool[1] on, float[?] a) =>
                                                   (bool[1] more, float[?] b, int64[1] j) {
            b = Concat <axis = 0> (a, x)
            size = Abs (b)
            total = ReduceSum (size)
            more = Less (total, limit)
            j = Identity (i)
          }>
        }""")
    limits = [np.array(limit, np.float32) for limit in (0, 9, 30)]
    server.compare(model, *({"x": floats(3), "limit": limit} for limit in limits))


def test_nested_loops_and_branches_read_every_outer_scope(server: Server):
    model = parse("""
        nest (int64 n, float[2] x) => (float[2] y) <int64 two = {2}, int64 zero = {0}> {
          y = Loop (n, "", x) <body = outer (int64 i, bool on, float[2] a) => (bool o, float[2] b) {
            o = Identity (on)
            b = Loop (i, "", a) <body = inner (int64 j, bool go, float[2] c) =>
                                              (bool g, float[2] d) {
              g = Identity (go)
              k = Add (i, j)
              rest = Mod (k, two)
              even = Equal (rest, zero)
              d = If (even) <then_branch = yes () => (float[2] t) { t = Add (c, x) },
                             else_branch = no () => (float[2] e) { e = Sub (a, c) }>
            }>
          }>
        }""")
    server.compare(model, *({"n": int64(n), "x": floats(2)} for n in (0, 1, 6)))


def test_loop_swaps_its_states_at_once(server: Server):
    model = parse("""
        swap (int64 n, float[2] p, float[2] q) => (float[2] r, float[2] s) {
          r, s = Loop (n, "", p, q) <body = step (int64 i, bool on, float[2] a, float[2] b) =>
                                                 (bool o, float[2] c, float[2] d) {
            o = Identity (on)
            c = Identity (b)
            d = Identity (a)
          }>
        }""")
    pair = {"p": floats(2), "q": floats(2, seed=1)}
    server.compare(model, *({"n": int64(n), **pair} for n in (1, 2, 3)))


def test_scan_output_must_keep_its_shape(server: Server):
    model = parse("""
        ragged (int64 n, float[N] x) => (float[?] y, float[?, ?] all) {
          y, all = Loop (n, "", x) <body = step (int64 i, bool on, float[?] a) =>
                                                (bool on, float[?] b, float[?] a) {
            b = Concat <axis = 0> (a, a)
          }>
        }""")
    message = server.refusal(model, {"n": int64(2), "x": floats(1)})
    assert "(Loop)" in message
    assert "expected float32[1], found float32[2]" in message


def test_loop_body_is_planned_once_for_each_shape(server: Server):
    with server.serving(COUNTED) as name:

        def plans_after(count: int, rows: int) -> float:
            server.daemon.infer(name, {"count": int64(count), "go": TRUE, "x": floats(rows, 3)})
            return server.daemon.metrics().total("predictd_plan_cache_misses_total", model=name)

        first = plans_after(2, rows=2)
        assert plans_after(300, rows=2) == first
        assert first < plans_after(300, rows=5) <= 2 * first


def test_loop_stops_at_the_iteration_limit(tmp_path):
    limited = Server(tmp_path, "--max-loop-iterations", "50")
    with limited, limited.serving(ENDLESS) as name:

        def run(count: int):
            return limited.daemon.infer(name, {"count": int64([count]), "x": floats(1)})

        assert "--max-loop-iterations" in message_of(lambda: run(51))
        assert run(50)["y"] == floats(1)


def test_a_constant_whose_size_the_request_decides_is_within_the_scratch_limit(tmp_path):
    model = parse("g (int64[2] size) => (float[?, ?] y) { y = ConstantOfShape (size) }")
    limited = Server(tmp_path, "--max-scratch-bytes", "1048576")
    with limited, limited.serving(model) as name:

        def run(rows: int):
            return limited.daemon.infer(name, {"size": int64([rows, 1024])})

        assert "--max-scratch-bytes" in message_of(lambda: run(257))
        assert run(256)["y"].shape == (256, 1024)


@pytest.mark.parametrize("ending", ["cancelled", "expired"])
def test_loop_stops_with_its_request(tmp_path, ending: str):
    """There is one worker, so the last request is answered only if the loop has let go of it."""
    single = Server(tmp_path, "--threads", "1", "--max-loop-iterations", str(2**31 - 1))
    with single, single.serving(ENDLESS) as name:
        daemon = single.daemon
        short = {"count": int64([2]), "x": floats(1)}
        daemon.infer(name, short)

        def lookups() -> float:
            return daemon.metrics().total("predictd_plan_cache_hits_total", model=name)

        before = lookups()
        options = {"client_timeout": 1.0} if ending == "expired" else {}
        call = Call(daemon, name, {**short, "count": int64([10**15])}, **options)
        if ending == "cancelled":
            daemon.wait_for(
                lambda: (
                    lookups() > before
                    and daemon.metrics().total("predictd_queue_requests", model=name) == 0
                ),
                "the loop to start",
            )
            call.cancel()
        assert ("CANCELLED" if ending == "cancelled" else "DEADLINE_EXCEEDED") in call.outcome()
        assert daemon.infer(name, short)["y"] == floats(1)


def scan(attributes: str):
    return parse(f"""
        sweep (float[3] h, float[?, ?] x, float[?, ?] z) =>
              (float[3] last, float[?, ?] sums, float[?, ?] products) {{
          last, sums, products = Scan (h, x, z) <num_scan_inputs = 2, {attributes}
            body = step (float[3] s, float[3] a, float[3] b) =>
                        (float[3] s2, float[3] sum, float[3] product) {{
              product = Mul (s, b)
              s2 = Add (product, a)
              sum = Identity (s2)
            }}>
        }}""")


@pytest.mark.parametrize(
    ("attributes", "x", "z"),
    [
        ("", (5, 3), (5, 3)),
        ("scan_input_directions = [1, 0], scan_output_directions = [0, 1],", (4, 3), (4, 3)),
        ("scan_input_axes = [1, 0], scan_output_axes = [0, 1],", (3, 4), (4, 3)),
        ("scan_input_axes = [-2, -1], scan_output_axes = [-1, -2],", (2, 3), (3, 2)),
    ],
)
def test_scan(server: Server, attributes: str, x: tuple[int, ...], z: tuple[int, ...]):
    server.compare(scan(attributes), {"h": floats(3), "x": floats(*x), "z": floats(*z, seed=1)})


def test_scan_of_nothing_and_of_unequal_inputs(server: Server):
    found = server.run(scan(""), {"h": floats(3), "x": floats(0, 3), "z": floats(0, 3)})
    np.testing.assert_array_equal(found["last"], floats(3))
    assert found["sums"].shape == (0, 3)
    unequal = {"h": floats(3), "x": floats(2, 3), "z": floats(4, 3)}
    assert "one length to scan, found 2 and 4" in server.refusal(scan(""), unequal)


@pytest.mark.parametrize("direction", [0, 1])
def test_scan_of_opset_8_has_a_length_for_each_row(server: Server, direction: int):
    text = f"""
        sweep (int64[B] lengths, float[B, 2] h, float[B, T, 2] x) =>
              (float[B, 2] last, float[B, T, 2] sums) {{
          last, sums = Scan (lengths, h, x) <num_scan_inputs = 1, directions = [{direction}],
            body = step (float[2] s, float[2] a) => (float[2] s2, float[2] sum) {{
              s2 = Add (s, a)
              sum = Identity (s2)
            }}>
        }}"""
    model = parse(text, opset=8)
    inputs = {"lengths": int64([4, 1, 3]), "h": floats(3, 2), "x": floats(3, 4, 2)}
    server.compare(model, inputs)
    assert "1 to 4, found 5" in server.refusal(model, {**inputs, "lengths": int64([4, 5, 3])})


EDITED = parse("""
    edit (float[N, 2] x, float[M, 2] z, int64 at) =>
         (float[?, 2] before, float[?, 2] after, float[?, 2] picked, int64 count) {
      pair = SequenceConstruct (x, z)
      negative = Neg (x)
      three = SequenceInsert (pair, negative, at)
      fewer = SequenceErase (three)
      after = ConcatFromSequence <axis = 0> (fewer)
      picked = SequenceAt (three, at)
      count = SequenceLength (three)
      first = SequenceErase (pair, at)
      before = ConcatFromSequence <axis = -2> (first)
    }""")


def test_editing_a_sequence_leaves_the_original(server: Server):
    inputs = {"x": floats(1, 2), "z": floats(3, 2)}
    server.compare(EDITED, *({**inputs, "at": int64(at)} for at in (0, 1, -1, -2)))
    assert "position: expected -2 to 2, found 3" in server.refusal(
        EDITED, {**inputs, "at": int64(3)}
    )


@pytest.mark.parametrize("position", ["at", "last"])
@pytest.mark.parametrize(
    ("split", "attributes"),
    [
        ("", "axis = 1"),
        ("", "axis = -1, keepdims = 0"),
        (", two", "axis = 1"),
        (", sizes", "axis = 1"),
    ],
)
def test_split_to_sequence(server: Server, split: str, attributes: str, position: str):
    model = parse(f"""
        cut (float[N, 5, 3] x, int64 at) => (float[] part, float[] joined)
            <int64 last = {{-1}}, int64 two = {{2}}, int64[3] sizes = {{1, 0, 4}}> {{
          parts = SplitToSequence <{attributes}> (x {split})
          part = SequenceAt (parts, {position})
          joined = ConcatFromSequence <axis = 1, new_axis = {int("keepdims" in attributes)}> (parts)
        }}""")
    server.compare(model, *({"x": floats(2, 5, 3), "at": int64(at)} for at in (0, 1)))


def test_sequences_of_known_layout_leave_a_model_batched(server: Server):
    model = parse("""
        shuffle (float[N, 3, 4] x) => (float[N, 4, 2] y) <int64 zero = {0}, int64 last = {-1}> {
          parts = SplitToSequence <axis = 1, keepdims = 0> (x)
          a = SequenceAt (parts, last)
          b = SequenceAt (parts, zero)
          none = SequenceEmpty ()
          one = SequenceInsert (none, a)
          two = SequenceInsert (one, b)
          y = ConcatFromSequence <axis = -1, new_axis = 1> (two)
        }""")
    server.compare(model, {"x": floats(2, 3, 4)}, is_batched=True)


def test_loop_carries_a_sequence_that_is_then_mapped(server: Server):
    model = parse("""
        prefixes (int64 n, float[N] x, float[1] scale) => (float[?] y) <int64[1] zero = {0}> {
          none = SequenceEmpty ()
          all = Loop (n, "", none) <body = step (int64 i, bool on, seq(float[?]) s) =>
                                                (bool o, seq(float[?]) s2) {
            o = Identity (on)
            end = Unsqueeze (i, zero)
            prefix = Slice (x, zero, end)
            s2 = SequenceInsert (s, prefix)
          }>
          mapped = SequenceMap (all, all, scale) <body = f (float[?] a, float[?] b, float[1] k) =>
                                                           (float[?] c) {
            square = Mul (a, b)
            c = Mul (square, k)
          }>
          y = ConcatFromSequence <axis = 0> (mapped)
        }""")
    inputs = {"x": floats(6), "scale": floats(1)}
    server.compare(model, {"n": int64(5), **inputs}, {"n": int64(2), **inputs})
    assert "the sequence is empty" in server.refusal(model, {"n": int64(0), **inputs})


def test_optionals(server: Server):
    model = parse("""
        maybe (bool c, bool insist, float[N] x) => (bool has, float[N] y) {
          held = If (c) <
            then_branch = yes () => (optional(float[N]) t) { t = Optional (x) },
            else_branch = no () => (optional(float[N]) e) { e = Optional <type = float[N]> () }>
          has = OptionalHasElement (held)
          take = Or (has, insist)
          y = If (take) <then_branch = got () => (float[N] g) { g = OptionalGetElement (held) },
                         else_branch = not () => (float[N] n) { n = Neg (x) }>
        }""")
    server.compare(model, *({"c": c, "insist": FALSE, "x": floats(2)} for c in (TRUE, FALSE)))
    message = server.refusal(model, {"c": FALSE, "insist": TRUE, "x": floats(2)})
    assert "the optional is empty" in message


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("y = If (c) <then_branch = t () => (float[2] x) {}>", "'else_branch' is missing"),
        (
            "y = If (c) <then_branch = t () => (x) {}, else_branch = e () => (x, x) {}>",
            "with 1 results, found 2",
        ),
        (
            "y = If (c) <then_branch = t (a) => (a) {}, else_branch = e () => (x) {}>",
            "a graph with 0 inputs, found 1",
        ),
        ('y = Loop ("", c, x) <body = b (i, on) => (on, x) {}>', "a body with 3 inputs, found 2"),
        ('y = Loop ("", c, x) <body = b (i, on, a) => (on) {}>', "at least 2 outputs, found 1"),
        (
            'z, y = Loop ("", c, x) <body = b (i, on, a) => (on, a) {}>',
            "at most 1 outputs, found 2",
        ),
        ("y = Scan (x) <num_scan_inputs = 2, body = b (a) => (a) {}>", "expected 1 to 1, found 2"),
        (
            "y = Scan (x) <num_scan_inputs = 1, scan_input_axes = [0, 0], body = b (a) => (a) {}>",
            "expected 1 axes or directions",
        ),
    ],
)
def test_malformed_control_flow_is_refused_at_load(server: Server, nodes: str, expected: str):
    assert expected in server.refusal(
        parse(f"bad (bool c, float[2] x) => (float[2] y) {{{nodes}}}")
    )


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("s = SequenceConstruct (x) y = Relu (s)", "a sequence"),
        ("y = SequenceAt (x, n)", "expected a sequence, found float32[2]"),
        ("s = SequenceConstruct (x, n) y = SequenceAt (s, n)", "expected a tensor of float32"),
        ("y = SequenceConstruct (x)", "a sequence"),
        ("s = SplitToSequence (x, n) y = SequenceAt (s, n)", "a positive size, found 0"),
    ],
)
def test_misused_sequence_is_an_error(server: Server, nodes: str, expected: str):
    model = parse(f"bad (int64 n, float[N] x) => (float[N] y) {{{nodes}}}")
    assert expected in server.refusal(model, {"n": int64(0), "x": floats(2)})


def test_loops_and_sequences_run_on_a_gpu(tmp_path):
    with Server(tmp_path, "--device", "cuda:0", env=SIMULATED_GPUS) as gpu:
        gpu.compare(COUNTED, {"count": int64(4), "go": TRUE, "x": floats(2, 3)})
        gpu.compare(EDITED, {"x": floats(1, 2), "z": floats(3, 2), "at": int64(1)})


def test_normal_noise_is_drawn_anew_for_each_iteration_and_run(server: Server):
    model = parse("""
        noise (int64 n, double[N] x) => (float[?, 5000] draws, double[N] like) {
          like = RandomNormalLike <mean = 3.0, scale = 0.5, seed = 1.0> (x)
          draws = Loop (n, "") <body = step (int64 i, bool on) => (bool on, float[5000] z) {
            z = RandomNormal <shape = [5000]> ()
          }>
        }""")
    with server.serving(model) as name:
        inputs = {"n": int64(2), "x": np.zeros(10000)}
        first, second = (server.daemon.infer(name, inputs) for _ in range(2))
    assert (first["draws"].dtype, first["like"].dtype) == (np.float32, np.float64)
    for numbers in (first["draws"], (first["like"] - 3) / 0.5):
        assert (numbers.mean(), numbers.std()) == pytest.approx((0, 1), abs=0.08)
    assert len({row.tobytes() for row in (*first["draws"], *second["draws"])}) == 4


def test_noise_of_a_fixed_shape_is_not_folded_and_passes_the_check_of_a_gpu(tmp_path):
    model = parse("""
        noisy (float[1, 64] x) => (float[1, 64] y) {
          z = RandomNormal <shape = [1, 64]> ()
          t = Tanh (z)
          y = Add (x, t)
        }""")
    gpu = Server(tmp_path, "--device", "cuda:0", env=SIMULATED_GPUS)
    with gpu, gpu.serving(model) as name:
        first, second = (gpu.daemon.infer(name, {"x": floats(1, 64)})["y"] for _ in range(2))
        assert properties(gpu.daemon, name)["batching"] == "off"
    assert not np.array_equal(first, second)
