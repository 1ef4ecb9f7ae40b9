"""Runs in TensorFlow's environment: python -m tensorflow_conformance.recorder FOLDER MODULE...

Writes each case's graph to FOLDER/models/NAME/model.pb, with inputs x0, x1... and outputs y0, y1...
Beside `models` go NAME.npz, which holds all of those or else TensorFlow's `error`, and
registry.json, which describes all TensorFlow's operators.

The first case of each name has TensorFlow's gradients too. That of an operator is also written as
NAME-called: the node is then in a function, which names its outputs, and has every attribute
spelled out.
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.framework import op_def_library

from tensorflow_conformance.case import Case, Const, Node, Program, floats, numbered

v1 = tf.compat.v1
Feeds = dict[str, np.ndarray]


def _registry() -> dict[str, Any]:
    listed = pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    operators = {op.name: op for op in op_def_pb2.OpList.FromString(listed).op}
    # Those that only its optimiser writes are not listed.
    for name in ("_FusedConv2D", "_FusedDepthwiseConv2dNative", "_FusedMatMul"):
        operators[name] = tf.Graph().op_def_for_type(name)
    # TF.js's own.
    operators["FusedDepthwiseConv2dNative"] = operators["_FusedDepthwiseConv2dNative"]
    operators["Prelu"] = operators["Mul"]
    return operators


REGISTRY = _registry()


def _add(nodes: Any, name: str, op: str, inputs: list[str], attributes: dict[str, Any]) -> Any:
    node = nodes.add(name=name, op=op, input=inputs)
    types = {attribute.name: attribute.type for attribute in REGISTRY[op].attr}
    for key, value in attributes.items():
        node.attr[key].CopyFrom(op_def_library.value_to_attr_value(value, types[key], key))
    return node


def _constant(value: Any) -> np.ndarray:
    if isinstance(value, Const):
        return value.array
    array = np.array(value)
    return array.astype({"i": "int32", "f": "float32"}.get(array.dtype.kind, array.dtype))


def _feed(graph: Any, feeds: Feeds, array: np.ndarray) -> str:
    if array.dtype.kind == "c":
        parts = [_feed(graph, feeds, part.copy()) for part in (array.real, array.imag)]
        types = {"T": array.real.dtype, "Tout": array.dtype}
        return _add(graph.node, f"{parts[0]}_complex", "Complex", parts, types).name
    name = f"x{len(feeds)}"
    feeds[name] = array
    _add(graph.node, name, "Placeholder", [], {"dtype": array.dtype, "shape": [None] * array.ndim})
    return name


def _implied_attributes(definition: Any, dtypes: list[Any]) -> dict[str, Any]:
    """The types of the inputs, and the lengths of their lists."""
    lists = [x for x in definition.input_arg if x.number_attr or x.type_list_attr]
    lists = [x for x in lists if x.name != "host_args"]
    singles = [x for x in definition.input_arg if not x.number_attr and not x.type_list_attr]
    length = (len(dtypes) - len(singles)) // max(len(lists), 1)
    attributes: dict[str, Any] = {}
    for argument in definition.input_arg:
        count = length if argument in lists else int(argument in singles)
        taken, dtypes = dtypes[:count], dtypes[count:]
        if argument.number_attr:
            attributes[argument.number_attr] = count
        if argument.type_list_attr:
            attributes[argument.type_list_attr] = taken
        if argument.type_attr and taken:
            attributes.setdefault(argument.type_attr, taken[0])
    return attributes


def _outputs(node: Any) -> list[tuple[str, Any]]:
    """Each one's name within a function, and its dtype. The node has all its attributes."""
    return [
        (f"{output.name}:{index}", tf.as_dtype(output.type or node.attr[output.type_attr].type))
        for output in REGISTRY[node.op].output_arg
        for index in range(node.attr[output.number_attr].i if output.number_attr else 1)
    ]


def _move_into_function(graph: Any, dtypes: list[Any], outputs: list[tuple[str, Any]]) -> None:
    node = graph.node.pop()
    function = graph.library.function.add()
    function.signature.name = "f"
    function.node_def.append(node)
    function.node_def[0].input[:] = [f"a{slot}" for slot in range(len(dtypes))]
    for slot, dtype in enumerate(dtypes):
        function.signature.input_arg.add(name=f"a{slot}", type=dtype.as_datatype_enum)
    for slot, (name, dtype) in enumerate(outputs):
        function.signature.output_arg.add(name=f"r{slot}", type=dtype.as_datatype_enum)
        function.ret[f"r{slot}"] = f"node:{name}"
    types = {"Tin": dtypes, "Tout": [dtype for _, dtype in outputs]}
    _add(graph.node, "node", "PartitionedCall", list(node.input), types).attr["f"].func.name = "f"


def _fetch(graph: Any, dtypes: list[Any]) -> None:
    sources = []
    for index, dtype in enumerate(dtypes):
        if not dtype.is_complex:
            sources.append((f"node:{index}", dtype))
            continue
        for part in ("Real", "Imag"):
            types = {"T": dtype, "Tout": dtype.real_dtype}
            name = _add(graph.node, f"{part}{index}", part, [f"node:{index}"], types).name
            sources.append((name, dtype.real_dtype))
    for index, (source, dtype) in enumerate(sources):
        _add(graph.node, f"y{index}", "Identity", [source], {"T": dtype})


def graph_of_node(case: Node, in_function: bool) -> tuple[Any, Feeds]:
    graph = v1.GraphDef(versions={"producer": tf.version.GRAPH_DEF_VERSION})
    definition = REGISTRY[case.op]
    # TensorFlow refuses a removed operator in a graph of today.
    if definition.HasField("deprecation"):
        graph.versions.producer = definition.deprecation.version - 1
    feeds: Feeds = {}
    inputs, dtypes = [], []
    for slot, value in enumerate(case.inputs):
        if isinstance(value, np.ndarray):
            inputs.append(_feed(graph, feeds, value))
        else:
            value = _constant(value)
            attributes = {"dtype": value.dtype, "value": tf.make_tensor_proto(value)}
            inputs.append(_add(graph.node, f"c{slot}", "Const", [], attributes).name)
        dtypes.append(tf.as_dtype(value.dtype))
    attributes = _implied_attributes(definition, dtypes) | case.attributes
    node = _add(graph.node, "node", case.op, inputs, attributes)
    defaults = {x.name: x.default_value for x in definition.attr if x.HasField("default_value")}
    for name in defaults.keys() - attributes.keys():
        node.attr[name].CopyFrom(defaults[name])
    outputs = _outputs(node)[: case.compared]
    if in_function:
        _move_into_function(graph, dtypes, outputs)
    else:
        for name in [name for name in defaults if node.attr[name] == defaults[name]]:
            del node.attr[name]
    _fetch(graph, [dtype for _, dtype in outputs])
    return graph, feeds


def _graph_of_program(case: Program) -> tuple[Any, Feeds]:
    feeds = {f"x{slot}": array for slot, array in enumerate(case.inputs)}
    with tf.Graph().as_default() as graph, _session(graph) as session:
        v1.set_random_seed(0)
        placeholders = [
            v1.placeholder(array.dtype, (None, *array.shape[1:])[: array.ndim], name)
            for name, array in feeds.items()
        ]
        results = tf.nest.flatten(case.build(tf, *placeholders))
        names = [tf.identity(y, f"y{index}").op.name for index, y in enumerate(results)]
        session.run(v1.global_variables_initializer())
        return v1.graph_util.convert_variables_to_constants(
            session, graph.as_graph_def(), names
        ), feeds


def _session(graph: Any) -> Any:
    """It runs the nodes as they are written."""
    config = v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    return v1.Session(graph=graph, config=config)


def _answer(graph_def: Any, feeds: Feeds) -> dict[str, Any]:
    names = {node.name for node in graph_def.node}
    outputs = [name for index in range(len(names)) if (name := f"y{index}") in names]
    try:
        with tf.Graph().as_default() as graph, _session(graph) as session:
            tf.import_graph_def(graph_def, name="")
            fed = {f"{name}:0": array for name, array in feeds.items()}
            return session.run({name: f"{name}:0" for name in outputs}, fed)
    except (ValueError, tf.errors.OpError) as error:
        return {"error": str(error)[:600]}


def _gradients(graph_def: Any, feeds: Feeds, output: str, y: np.ndarray) -> dict[str, Any]:
    """Of `output`, for the random `dy`. There is none for an input that TensorFlow gives none."""
    dy = floats(*y.shape)
    with tf.Graph().as_default() as graph, _session(graph) as session:
        tf.import_graph_def(graph_def, name="")
        names = [name for name, array in feeds.items() if array.dtype == np.float32]
        sources = [graph.get_tensor_by_name(f"{name}:0") for name in names]
        try:
            found = v1.gradients(graph.get_tensor_by_name(f"{output}:0"), sources, tf.constant(dy))
            dense = {
                f"gradient of {name}": tf.convert_to_tensor(gradient)
                for name, gradient in zip(names, found, strict=True)
                if gradient is not None
            }
            return {"dy": dy} | session.run(dense, {f"{n}:0": x for n, x in feeds.items()})
        except (LookupError, NotImplementedError, ValueError, tf.errors.OpError):
            return {"dy": dy}


def _reference_answer(case: Node) -> dict[str, Any]:
    inputs = [x if isinstance(x, np.ndarray) else _constant(x) for x in case.inputs]
    return {"y0": np.asarray(case.reference(tf, *inputs))}


def _record(folder: Path, name: str, case: Case, graph_def: Any, feeds: Feeds) -> None:
    (folder / "models" / name).mkdir(parents=True)
    (folder / "models" / name / "model.pb").write_bytes(graph_def.SerializeToString())
    if isinstance(case, Node) and case.reference:
        answer = _reference_answer(case)
    else:
        answer = _answer(graph_def, feeds)
        y = answer.get(case.differentiated)
        if name.endswith("-0") and y is not None and y.dtype == np.float32:
            answer |= _gradients(graph_def, feeds, case.differentiated, y)
    np.savez(folder / f"{name}.npz", **feeds, **answer)


def _plain(value: Any, kind: str) -> Any:
    if kind.startswith("list"):
        return [x for _, entries in value.list.ListFields() for x in entries]
    if kind == "type":
        return tf.as_dtype(value.type).name
    return value.s.decode() if kind == "string" else getattr(value, kind[0], None)


def _describe(definition: Any) -> dict[str, Any]:
    attributes = {
        x.name: {"type": x.type}
        | ({"default": _plain(x.default_value, x.type)} if x.HasField("default_value") else {})
        for x in definition.attr
    }
    return {"inputs": [x.name for x in definition.input_arg], "attributes": attributes}


def main(folder: Path, modules: list[str]) -> None:
    v1.logging.set_verbosity(v1.logging.ERROR)
    cases = [case for module in modules for case in importlib.import_module(module).CASES]
    for name, case in numbered(cases).items():
        print(name, flush=True)  # Names the culprit, should TensorFlow abort.
        if isinstance(case, Program):
            _record(folder, name, case, *_graph_of_program(case))
            continue
        _record(folder, name, case, *graph_of_node(case, in_function=False))
        if name.endswith("-0"):
            _record(folder, f"{name}-called", case, *graph_of_node(case, in_function=True))
    registry = {name: _describe(definition) for name, definition in REGISTRY.items()}
    (folder / "registry.json").write_text(json.dumps(registry, default=str))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
