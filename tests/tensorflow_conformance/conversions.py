"""Saves a model in each form that predictd refuses, and converts it by the refusal's own advice.

It runs in the environment that has TensorFlow: `python conversions.py FOLDER PREDICTCTL`. The
converted models go to FOLDER/models, each with `runs.json`: an input, and TensorFlow's output.
"""

import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

ROOT = Path(sys.argv[1])
X = np.linspace(-1, 1, 30, dtype=np.float32).reshape(2, 5, 3)


def convert(name, path, expected, **names):
    """Runs the code between the backticks of the refusal, with `names` defined."""
    refusal = subprocess.run([sys.argv[2], "run", path, "--random"], capture_output=True, text=True)
    advice = re.findall("`(.*?)`", refusal.stderr)
    assert advice, refusal.stderr
    folder = ROOT / "models" / name
    folder.mkdir(parents=True)
    with contextlib.chdir(folder):
        exec("\n".join(advice), {"FILE": str(path), **names})
    (folder / "runs.json").write_text(json.dumps([X.tolist(), np.asarray(expected).tolist()]))


def convert_keras():
    keras.utils.set_random_seed(1)
    layers = [keras.layers.LSTM(4), keras.layers.Dense(2, "softmax")]
    model = keras.Sequential([keras.Input((None, 3)), *layers])
    model.export(ROOT / "saved")
    convert("saved_model", ROOT / "saved", model(X), FOLDER=str(ROOT / "saved"))
    for suffix in ("keras", "h5"):
        model.save(ROOT / f"model.{suffix}")
        convert(suffix, ROOT / f"model.{suffix}", model(X), FOLDER=str(ROOT / f"from_{suffix}"))


def convert_graphs():
    v1 = tf.compat.v1
    for name, make in {
        "text": tf.constant,
        "variables": lambda value: v1.Variable(value, use_resource=False),
        "resources": tf.Variable,
    }.items():
        with tf.Graph().as_default() as graph, v1.Session() as session:
            x = v1.placeholder(tf.float32, [None, 5, 3])
            y = tf.multiply(x, make([1.0, 2.0, 3.0]), name="y")
            session.run(v1.global_variables_initializer())
            file = f"{name}.pbtxt" if name == "text" else f"{name}.pb"
            path = tf.io.write_graph(graph, str(ROOT), file, as_text=name == "text")
            convert(name, path, session.run(y, {x: X}), tf=tf, session=session, OUTPUT_NAMES=["y"])


if __name__ == "__main__":
    convert_keras()
    convert_graphs()
