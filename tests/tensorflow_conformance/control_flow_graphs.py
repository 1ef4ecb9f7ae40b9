"""Writes graphs with loops, branches and lists, and what TensorFlow gives for them.

It runs in the environment that has TensorFlow: `python control_flow_graphs.py FOLDER`. Each model's
folder gets `runs.json`: a list of inputs, each with its outputs, or with null for an error.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.grappler import tf_optimizer

v1 = tf.compat.v1
raw = tf.raw_ops
FLOATS = {"element_dtype": tf.float32}

X = np.array([[1, -2], [-3, 0.5], [4, 2], [-1, -1]], np.float32)
# Every program takes x, float32 [rows, 2], and n, an int32 scalar.
INPUTS = [(X, 3), (-X[:3], 2), (X[1:2], 1), (X, 0), (X[:2], 5), (X, -1)]


def nested_branches(x, n):
    def inner():
        return tf.cond(n > 2, lambda: (x * 2, n), lambda: (tf.tanh(x)[:1], n + 7))

    return tf.cond(tf.reduce_sum(x) > 0, inner, lambda: (x - 1, tf.constant(-5)))


def one_predicate_twice(x, n):
    big = n > 1
    first = tf.cond(big, lambda: tf.exp(x), lambda: -x)
    return tf.cond(
        big, lambda: tf.cond(big, lambda: first + tf.exp(x), lambda: x), lambda: first * 3
    )


def branch_guards_an_error(x, n):
    fits = (n >= 0) & (n < tf.shape(x)[0])
    return tf.cond(fits, lambda: tf.gather(x, n), lambda: tf.constant([9.0, 9.0]))


def bounds_that_are_partly_data(x, n):
    column = tf.abs(n) % 2
    return x[1:, column:], x[:n, :1], x[0, :column], tf.slice(x, [1, column], [-1, -1])


def many_branches(x, n):
    return tf.switch_case(n, [lambda: x + 1, lambda: x * x, lambda: -x, lambda: x[::-1]])


def nested_loops(x, n):
    def outer(i, total):
        def inner(j, part):
            return j + 1, part + tf.cond(tf.equal(j % 2, 0), lambda: x, lambda: -part / 2)

        return i + 1, tf.while_loop(lambda j, _: j <= i, inner, (0, total))[1]

    return tf.while_loop(lambda i, _: i < n, outer, (0, tf.zeros_like(x)))


def loop_in_branch_in_loop(x, n):
    def halve(y):
        return tf.while_loop(lambda z: tf.reduce_max(z) > 1, lambda z: (z / 2,), (y,))[0]

    def body(i, y):
        return i + 1, tf.cond(i > 0, lambda: halve(y) * 5, lambda: y + 3)

    return tf.while_loop(lambda i, _: i < n, body, (0, x))[1]


def branch_in_condition(x, n):
    def more(i, y):
        return tf.cond(i < 2, lambda: i < n, lambda: tf.reduce_sum(tf.abs(y)) < 100)

    return tf.while_loop(more, lambda i, y: (i + 1, y * 3), (0, x))


def swapped_and_growing_states(x, n):
    shapes = (tf.TensorShape([]), tf.TensorShape([None, 2]), tf.TensorShape([None, 2]))
    return tf.while_loop(
        lambda i, *_: i < n, lambda i, a, b: (i + 1, b, tf.concat([a, b], 0)), (0, x, -x), shapes
    )


def scan_of_maps(x, n):
    def step(total, row):
        return total + tf.map_fn(lambda item: item * tf.cast(n, tf.float32), row)

    return tf.scan(step, x, tf.zeros([2]))


def rows_kept_by_a_branch(x, n):
    def body(i, count, kept):
        return i + 1, *tf.cond(
            x[i, 0] < tf.cast(n, tf.float32),
            lambda: (count + 1, kept.write(count, x[i])),
            lambda: (count, kept),
        )

    kept = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[2])
    kept = tf.while_loop(lambda i, *_: i < tf.shape(x)[0], body, (0, 0, kept))[2]
    return kept.stack(), kept.size()


def partly_filled(x, n):
    array = tf.TensorArray(tf.float32, 4, element_shape=[2], clear_after_read=False)
    array = tf.while_loop(lambda i, _: i < n, lambda i, a: (i + 1, a.write(i, x[0])), (0, array))[1]
    return array.stack(), array.gather([3, 0, 0, 1, 2, 0]), array.read(2)


def split_and_joined(x, n):
    array = tf.TensorArray(tf.float32, 2, infer_shape=False, clear_after_read=False)
    first = tf.clip_by_value(n, 0, tf.shape(x)[0])  # TensorFlow aborts on a negative length.
    array = array.split(x, [first, tf.shape(x)[0] - first])
    return array.read(1), array.concat()


def scattered(x, n):
    array = tf.TensorArray(tf.float32, 8, element_shape=[2])
    return array.scatter(tf.range(tf.shape(x)[0])[::-1] + tf.abs(n), x).stack()


def called_functions(x, n):
    @tf.function
    def best(y):
        values, indices = tf.math.top_k(y, 1)
        return indices, values, y

    @tf.function
    def twice(y):
        tf.debugging.assert_greater(tf.size(y), 0)
        return best(best(y)[1] - y)

    return *twice(x), n + 1


def pushed_and_popped(x, n):
    stack = raw.EmptyTensorList(element_shape=-1, max_num_elements=n, **FLOATS)
    for row in (x[0], x[-1] * 2):
        stack = raw.TensorListPushBack(input_handle=stack, tensor=row)

    @tf.function
    def pop(handle):
        return raw.TensorListPopBack(input_handle=handle, element_shape=-1, **FLOATS)

    rest, last = pop(stack)
    lengths = [raw.TensorListLength(input_handle=one) for one in (rest, stack)]
    return last, *lengths, raw.TensorListElementShape(input_handle=rest, shape_type=tf.int64)


def resized(x, n):
    rows = raw.TensorListFromTensor(tensor=x, element_shape=[-1])
    rows = raw.TensorListResize(
        input_handle=raw.TensorListResize(input_handle=rows, size=n), size=4
    )
    item = raw.TensorListGetItem(input_handle=rows, index=3, element_shape=-1, **FLOATS)
    return item, raw.TensorListStack(input_handle=rows, element_shape=-1, **FLOATS)


def joined_with_gaps(x, n):
    pieces = raw.TensorListScatterV2(
        tensor=x[None], indices=[n], element_shape=[-1, 2], num_elements=4
    )
    return tuple(
        raw.TensorListConcatV2(
            input_handle=pieces,
            element_shape=[-1, 2],
            leading_dims=tf.constant([1, 0, 2, 1], tf.int64),
            **FLOATS,
        )
    )


def ordered_by_control_alone(x, n):
    handle, flow = raw.TensorArrayV3(size=n, dtype=tf.float32, element_shape=[2])
    write = raw.TensorArrayWriteV3(handle=handle, index=1, value=x[0], flow_in=flow)
    with tf.control_dependencies([write]):
        return raw.TensorArrayReadV3(handle=handle, index=1, flow_in=flow, dtype=tf.float32)


def _zeros():
    return tf.TensorArray(tf.float32, 4, element_shape=[2], clear_after_read=False)


def _stacked_after(array, *controls):
    """Through the array's first flow, which no write has made."""
    with tf.control_dependencies(controls):
        return array.stack()


def awaits_a_loops_flow(x, n):
    array = _zeros()
    filled = tf.while_loop(lambda i, _: i < n, lambda i, a: (i + 1, a.write(i, x[0])), (0, array))
    return _stacked_after(array, filled[1].flow)


def awaits_a_loops_counter(x, n):
    array = _zeros()

    def body(i):
        with tf.control_dependencies([array.write(i, x[0]).flow]):
            return (i + 1,)

    return _stacked_after(array, *tf.nest.flatten(tf.while_loop(lambda i: i < n, body, (0,))))


def awaits_a_branch(x, n):
    array = _zeros()
    flow = tf.cond(n > 1, lambda: array.write(0, x[0]).flow, lambda: array.write(2, -x[0]).flow)
    return _stacked_after(array, flow)


def awaits_a_read(x, n):
    array = _zeros()
    return _stacked_after(array, array.write(n, x[0]).read(n) * 2)


def loop_awaits_a_write(x, n):
    array, first = _zeros(), (tf.constant(0), x[0])
    with tf.control_dependencies([array.write(1, x[0]).flow]):
        return tf.while_loop(lambda i, _: i < n, lambda i, y: (i + 1, y + array.read(i)), first)


def body_awaits_a_write(x, n):
    array = _zeros()
    written = array.write(1, x[0]).flow

    def body(i, y):
        with tf.control_dependencies([written]):
            return i + 1, y + array.read(i)

    return tf.while_loop(lambda i, _: i < n, body, (0, x[0]))


def typed_constants(x, n):
    """A short list of values repeats its last."""
    constants = []
    for dtype in (
        tf.half,
        tf.double,
        tf.int8,
        tf.uint16,
        tf.int64,
        tf.uint64,
        tf.bool,
        tf.complex64,
    ):
        for values in ([], [1], [0, 3]):
            proto = tf.make_tensor_proto(np.array(values or [0], dtype.as_numpy_dtype)[:1], dtype)
            [(field, stored)] = [
                item for item in proto.ListFields() if item[0].name.endswith("_val")
            ]
            for value in values[1:]:
                one = tf.make_tensor_proto(np.array([value], dtype.as_numpy_dtype), dtype)
                stored.extend(getattr(one, field.name))
            if not values:
                proto.ClearField(field.name)
            proto.tensor_shape.dim[0].size = 4
            attributes = {
                "value": v1.AttrValue(tensor=proto),
                "dtype": v1.AttrValue(type=dtype.as_datatype_enum),
            }
            op = v1.get_default_graph().create_op("Const", [], [dtype], attrs=attributes)
            constants.append(tf.math.real(op.outputs[0]) if dtype.is_complex else op.outputs[0])
    return *constants, x[0] + tf.cast(n, tf.float32)


def styles_mixed(x, n):
    """A frame that holds a functional If, and a call of a function that holds a While."""

    def body(i, y):
        v1.enable_control_flow_v2()
        y = tf.cond(i > 0, lambda: y / 2, lambda: y + 1)
        y = tf.function(nested_loops)(y, i)[1] + y
        v1.disable_control_flow_v2()
        return i + 1, y

    v1.disable_control_flow_v2()
    return tf.while_loop(lambda i, _: i < n, body, (0, x))


IN_EVERY_STYLE = [
    nested_branches,
    one_predicate_twice,
    branch_guards_an_error,
    bounds_that_are_partly_data,
    many_branches,
    nested_loops,
    loop_in_branch_in_loop,
    branch_in_condition,
    swapped_and_growing_states,
    scan_of_maps,
    rows_kept_by_a_branch,
    partly_filled,
    split_and_joined,
    scattered,
]
# An array changes in place only in this style, and there control edges may order its use.
IN_FRAMES = [
    awaits_a_loops_flow,
    awaits_a_loops_counter,
    awaits_a_branch,
    awaits_a_read,
    loop_awaits_a_write,
    body_awaits_a_write,
]
IN_ONE_STYLE = [
    called_functions,
    pushed_and_popped,
    resized,
    joined_with_gaps,
    ordered_by_control_alone,
    typed_constants,
    styles_mixed,
]


def optimised(graph, outputs):
    """As converters leave a graph: functions lowered to frames, and nodes shared and pruned."""
    config = config_pb2.ConfigProto()
    rewrites = config.graph_options.rewrite_options
    rewrites.optimizers.extend(["function", "constfold", "arithmetic", "dependency", "loop"] * 2)
    rewrites.min_graph_nodes = -1
    meta_graph = v1.MetaGraphDef(graph_def=graph.as_graph_def())
    meta_graph.collection_def["train_op"].node_list.value.extend([*outputs, "x", "n"])
    return tf_optimizer.OptimizeGraph(config, meta_graph)


def spelled(array):
    array = np.asarray(array)
    return {"dtype": array.dtype.name, "shape": array.shape, "data": array.ravel().tolist()}


def record(session, outputs):
    runs = []
    for x, n in INPUTS:
        inputs = {"x": x, "n": np.int32(n)}
        try:
            results = session.run(outputs, {f"{name}:0": value for name, value in inputs.items()})
            results = {name: spelled(value) for name, value in results.items()}
        except tf.errors.OpError:
            results = None
        runs.append([{name: spelled(value) for name, value in inputs.items()}, results])
    return runs


def build(program: Any, style: str) -> tuple[Any, dict[str, Any]]:
    (v1.disable_control_flow_v2 if style == "frames" else v1.enable_control_flow_v2)()
    with tf.Graph().as_default() as graph:
        x, n = v1.placeholder(tf.float32, [None, 2], "x"), v1.placeholder(tf.int32, [], "n")
        results = tf.nest.flatten(program(x, n))
        outputs = {f"y{i}": tf.identity(result, f"y{i}") for i, result in enumerate(results)}
    return graph, outputs


def write(root, program, style):
    graph, outputs = build(program, style)
    with v1.Session(graph=graph) as session:
        runs = record(session, outputs)
    forms = {style: graph.as_graph_def(), f"{style}_optimised": optimised(graph, outputs)}
    for form, graph_def in forms.items():
        folder = root / f"{program.__name__}.{form}"
        tf.io.write_graph(graph_def, str(folder), "model.graphdef", as_text=False)
        tensors = [("input", "x"), ("input", "n"), *(("output", name) for name in outputs)]
        (folder / "config.pbtxt").write_text(
            "".join(f'{role} {{ name: "{name}" }}\n' for role, name in tensors)
        )
        (folder / "runs.json").write_text(json.dumps(runs))


if __name__ == "__main__":
    for each in IN_EVERY_STYLE + IN_FRAMES:
        write(Path(sys.argv[1]), each, "frames")
    for each in IN_EVERY_STYLE + IN_ONE_STYLE:
        write(Path(sys.argv[1]), each, "functional")
