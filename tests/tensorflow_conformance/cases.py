"""All the cases, which one TensorFlow process records."""

from tensorflow_conformance import (
    array_cases,
    layer_cases,
    math_cases,
    network_cases,
    variant_cases,
)
from tensorflow_conformance.case import numbered

MODULES = (math_cases, array_cases, layer_cases, variant_cases, network_cases)
CASES = numbered([case for module in MODULES for case in module.CASES])
