"""Small graphs to be run by both TensorFlow and predictd. Both environments import this.

A module of cases has a list `CASES`. See serving.py for how they are compared.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Case:
    name: str
    # Of the largest finite magnitude in each output. Integers and bools are always exact.
    tolerance: float = 1e-5
    # If set, TensorFlow must fail, and predictd's message must hold this text.
    error: str | None = None
    differentiated: str = "y0"  # The output whose gradient is compared.

    def within(self, tolerance: float) -> Self:
        return replace(self, tolerance=tolerance)

    def fails(self, error: str) -> Self:
        return replace(self, error=error)


@dataclass(frozen=True, kw_only=True)
class Program(Case):
    """`build(tf, *placeholders)` gives a tensor or several, in a graph whose variables are frozen.

    A placeholder has its input's shape, but for a first axis of any size.
    """

    build: Callable[..., Any]
    inputs: Sequence[np.ndarray]


@dataclass(frozen=True)
class Const:
    array: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Node(Case):
    """One operator. An input that is an array is fed; a Const, a number or a list is a constant.

    A complex input is fed as its two parts, and a complex output is fetched so. The node gets the
    attributes that follow from its inputs, and none that has its default value.
    """

    op: str
    inputs: Sequence[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    compared: int | None = None  # How many outputs, where TensorFlow leaves the rest unspecified.
    # For a node that TensorFlow cannot run on a CPU: `reference(tf, *inputs)` gives its answer.
    reference: Callable[..., Any] | None = None

    def like(self, reference: Callable[..., Any]) -> Self:
        return replace(self, reference=reference)

    def first(self, count: int) -> Self:
        return replace(self, compared=count)


def op(name: str, *inputs: Any, **attributes: Any) -> Node:
    return Node(name=name, op=name, inputs=inputs, attributes=attributes)


def program(*inputs: np.ndarray, **options: Any) -> Callable[[Callable[..., Any]], Program]:
    """Makes a case of the decorated `build`."""
    return lambda build: Program(name=build.__name__, build=build, inputs=inputs, **options)


def numbered(cases: Sequence[Case]) -> dict[str, Case]:
    """By names that are distinct: "Conv2D-0", "Conv2D-1"."""
    counts: dict[str, int] = {}
    named = {}
    for case in cases:
        counts[case.name] = counts.get(case.name, -1) + 1
        named[f"{case.name}-{counts[case.name]}"] = case
    return named


def _random(*key: object) -> np.random.RandomState:
    return np.random.RandomState(zlib.crc32(repr(key).encode()))


def floats(
    *shape: int, low: float = -2, high: float = 2, dtype: str = "float32", seed: int = 0
) -> np.ndarray:
    return np.asarray(_random(shape, low, high, seed).uniform(low, high, shape), dtype)


def positive(*shape: int, seed: int = 0) -> np.ndarray:
    return floats(*shape, low=0.25, high=3, seed=seed)


def ints(*shape: int, low: int = -9, high: int = 10, dtype: str = "int32", seed: int = 0) -> Any:
    return np.asarray(_random(shape, low, high, seed).randint(low, high, shape), dtype)


def bools(*shape: int, seed: int = 0) -> np.ndarray:
    return ints(*shape, low=0, high=2, dtype="bool", seed=seed)


def complexes(*shape: int, seed: int = 0) -> np.ndarray:
    parts = floats(2, *shape, seed=seed)
    return np.asarray(parts[0] + 1j * parts[1], "complex64")


def weights(*shape: int, seed: int = 0) -> Const:
    return Const(floats(*shape, low=-0.5, high=0.5, seed=seed))


def f32(values: Any) -> np.ndarray:
    return np.array(values, "float32")


def i32(values: Any) -> np.ndarray:
    return np.array(values, "int32")


def i64(values: Any) -> np.ndarray:
    return np.array(values, "int64")
