"""Saves what TensorFlow gives for noise, on a TF.js model with one input and one plain shard.

It runs in the environment that has TensorFlow: `python noise_through_tfjs.py FOLDER RESULT.npz`.
"""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf.json_format import ParseDict

v1 = tf.compat.v1


def read_graph(folder):
    model = json.loads((folder / "model.json").read_text())
    graph = ParseDict(model["modelTopology"], v1.GraphDef(), ignore_unknown_fields=True)
    nodes = {node.name: node for node in graph.node}
    [group] = model["weightsManifest"]
    with (folder / group["paths"][0]).open("rb") as shard:
        for entry in group["weights"]:
            stored = np.fromfile(shard, entry["dtype"], int(np.prod(entry["shape"])))
            attributes = nodes[entry["name"]].attr
            tensor = tf.make_tensor_proto(stored, attributes["dtype"].type, entry["shape"])
            attributes["value"].tensor.CopyFrom(tensor)
    for node in graph.node:
        node.device = ""
        if node.op == "_FusedConv2D":  # This attribute is younger than the model.
            node.attr["TArgs"].list.type.append(tf.float32.as_datatype_enum)
    return graph


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    recorded = json.loads((folder / "expected.json").read_text())
    [(name, stated)] = recorded["inputs"].items()
    x = np.random.default_rng(1).uniform(-1, 1, stated["shape"]).astype(np.float32)
    with v1.Session(graph=tf.Graph()) as session:
        tf.import_graph_def(read_graph(folder), name="")
        outputs = session.run({key: key for key in recorded["outputs"]}, {f"{name}:0": x})
    np.savez(sys.argv[2], x=x, **outputs)
