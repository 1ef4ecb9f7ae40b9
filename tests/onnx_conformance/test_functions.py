"""A model's own functions."""

import pytest

from onnx_conformance.graphs import floats, function, int64, parse
from onnx_conformance.serving import Server

LEAKY = function("""
    Leaky <slope> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }""")


def test_attributes_are_passed_down_or_take_their_defaults(server: Server):
    model = parse(
        """
        calls (float[N] x) => (float[N] given, float[N] defaulted, float[N] absent) {
          given = local.Twice <inner = 0.5, shift = float[1] {3}> (x)
          defaulted = local.Twice (x)
          absent = local.Leaky (x)
        }"""
        + function("""
            Twice <inner: float = 0.25, shift: tensor = float[1] {-1}> (a) => (d) {
              b = local.Leaky <slope: float = @inner> (a)
              k = Constant <value: tensor = @shift> ()
              c = Add (b, k)
              d = local.Leaky <slope: float = @inner> (c)
            }""")
        + LEAKY
    )
    server.compare(model, {"x": floats(8)})


def test_overloads_and_inputs_and_outputs_that_are_left_out(server: Server):
    model = parse(
        """
        calls (float[N] x, float low) => (float[N] p, float[N] q, float[N] r) {
          p, unused = local.Bound:below (x, low)
          "", q = local.Bound:below (x)
          r = local.Bound:above (x, low)
        }"""
        + function("Bound (a, b) => (c, d) { c = Clip (a, b) d = Neg (c) }", overload="below")
        + function('Bound (a, b) => (c) { c = Clip (a, "", b) }', overload="above")
    )
    server.compare(model, {"x": floats(8), "low": floats()})


def test_function_holds_a_loop_and_is_called_in_one(server: Server):
    model = parse(
        """
        calls (int64 n, float[N] a) => (float[N] y) {
          y = Loop (n, "", a) <body = step (int64 i, bool on, float[N] s) => (bool o, float[N] t) {
            o = Identity (on)
            t = local.Repeat <slope = 0.7> (i, s)
          }>
        }"""
        + function("""
            Repeat <slope> (count, a) => (y) {
              y = Loop (count, "", a) <body = again (int64 j, bool go, float[N] u) =>
                                                    (bool g, float[N] w) {
                g = Identity (go)
                v = LeakyRelu <alpha: float = @slope> (u)
                w = Sub (a, v)
              }>
            }""")
    )
    server.compare(model, {"n": int64(4), "a": floats(5)})


def calling(functions: str):
    return parse("calls (float[N] x) => (float[N] y) { [call] y = local.F0 (x) }" + functions)


def chain(length: int, body: str) -> str:
    """Each function's body names the next as NEXT."""
    links = (
        function(f"F{i} (a) => (b) {{ {body.replace('NEXT', f'local.F{i + 1}')} }}")
        for i in range(length)
    )
    return "".join(links) + function(f"F{length} (a) => (b) {{ b = Identity (a) }}")


@pytest.mark.parametrize(
    ("functions", "expected"),
    [
        (
            function("F0 (a) => (b) { b = local.F1 (a) }")
            + function("F1 (a) => (b) { b = local.F0 (a) }"),
            "calls itself",
        ),
        (chain(100, "b = NEXT (a)"), "more than 64 deep"),
        (chain(40, f"c = NEXT <unused = {[0] * 5000}> (a) b = NEXT (c)"), "more than the limit of"),
        (function("F0 (a) => (b) { b = Add (a, x) }"), "nothing defines the tensor 'x'"),
        (function("F0 () => (b) { b = Constant <value_int = 1> () }"), "at most 0 inputs, found 1"),
        (function("F0 (a) => (b) { b = local.Missing (a) }"), "operator 'local.Missing'"),
        (function("F0 (a) => (b) { b = Relu (a) }", opset=5), "operator set 5 is not supported"),
    ],
    ids=["recursive", "deep", "doubling", "outer name", "inputs", "unknown", "old"],
)
def test_refusals(server: Server, functions: str, expected: str):
    assert expected in server.refusal(calling(functions))


def test_error_names_the_call_and_the_node_within(server: Server):
    model = calling(function("F0 (a) => (b) { [flip] b = Transpose <perm = [1, 0]> (a) }"))
    assert "node 'call' (Transpose 'flip' in local.F0)" in server.refusal(model, {"x": floats(3)})
