"""Every operator's gradients against MXNet's autograd, and against what the reference says."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pytest

from conformance.cases import draw_cases
from conformance.models import Case, Checkpoint, write_cases
from harness.ctl import ctl, parse_json
from harness.daemon import Daemon
from harness.introspection import Arrays, Introspection, refused, tensors
from harness.oracle import TOLERANCE

# What the reference says of each operator's gradient. test_control_flow.py has those left out.
SUPPORT = {
    op["name"]: op["gradient"]
    for op in parse_json(ctl("ops", "--format", "mxnet", "--json"))
    if op["category"] != "Control flow"
}
OPERATORS = list(SUPPORT)
MODEL_NAMES = {op: f"model{number}" for number, op in enumerate(OPERATORS)}

# For each, the position of its indices. All of their cases are run, to meet every axis and mode.
INDEX_SLOTS = {"take": 1, "Embedding": 0, "pick": 1, "gather_nd": 1, "scatter_nd": 1}
CASES_OF_OTHERS = 4

# Where MXNet is no guide, finite differences are.
NO_ORACLE = {
    "it differentiates a loss, not the output": """
        SoftmaxOutput LinearRegressionOutput MAERegressionOutput LogisticRegressionOutput SVMOutput
        MakeLoss make_loss IdentityAttachKLSparseReg WarpCTC""",
    "it has no gradient, or gives zeros": """
        batch_take khatri_rao _slice_assign _slice_assign_scalar _contrib_RROIAlign
        _contrib_ModulatedDeformableConvolution _contrib_box_iou _contrib_box_decode
        _contrib_box_encode _contrib_MultiBoxDetection _contrib_MultiBoxTarget _contrib_Proposal
        _contrib_MultiProposal _npi_std _npi_var _np_atleast_1d _np_atleast_2d _np_atleast_3d
        _histogram""",
    "its gradient is not the derivative of its output": """
        SoftmaxActivation _contrib_box_nms _image_flip_left_right _image_flip_top_bottom
        _image_to_tensor _npi_rot90 _npi_where_lscalar _npi_where_rscalar _npi_rarctan2_scalar
        _npi_average _npi_norm _linalg_potrf""",
    "it fails or crashes on some cases": """
        gather_nd _npi_copysign_scalar _image_resize _contrib_SparseEmbedding _npi_solve
        softmax_cross_entropy _contrib_BatchNormWithReLU GroupNorm _npi_pad _square_sum sort""",
}
BY_DIFFERENCES = {op for names in NO_ORACLE.values() for op in names.split()}

# For these it is wrong, or fails, only in the cases that meet the condition.
UNLESS: dict[str, Callable[[Case], object]] = {
    "FullyConnected": lambda case: any(bias.ndim > 1 for bias in case.weights[1:]),
    "LayerNorm": lambda case: case.outputs > 1,
    "LeakyReLU": lambda case: case.attributes.get("act_type") in ("selu", "rrelu"),
    "RNN": lambda case: (
        case.attributes.get("p")  # It drops values whenever it records.
        or case.attributes.get("projection_size")
        or case.attributes["num_layers"] > 2
    ),
    "_mod": lambda case: not case.inputs[1].all(),
    "_contrib_DeformableConvolution": lambda case: is_whole(case.inputs[1]).all(),  # At kinks.
}


def is_whole(x: np.ndarray) -> np.ndarray:
    return x == x.round()


def cases_of(op: str) -> list[Case]:
    """Those in float32 that MXNet runs as they are, if there are any."""

    def is_plain(case: Case) -> bool:
        dtypes = {x.dtype.name for x in [*case.inputs, *case.weights]}
        dtypes |= {case.attributes.get(key) for key in ("dtype", "out_dtype")}
        return "float32" in dtypes and not dtypes & {"float16", "float64"} and not case.reference

    cases = [case for case in draw_cases(op) if not (op in UNLESS and UNLESS[op](case))]
    cases = [case for case in cases if is_plain(case)] or cases
    return cases if op in INDEX_SLOTS or op in UNLESS else cases[:CASES_OF_OTHERS]


@dataclass
class Served:
    daemon: Daemon
    service: Introspection
    checkpoints: dict[str, Checkpoint]


@pytest.fixture(scope="module")
def served(request, tmp_path_factory) -> Iterator[Served]:
    repository = tmp_path_factory.mktemp("gradients")
    selected = {
        item.callspec.params["op"]
        for item in request.session.items
        if getattr(item, "function", None) is test_gradients
    }
    checkpoints = {
        op: write_cases(repository / MODEL_NAMES[op], [(op, case) for case in cases_of(op)])
        for op in selected
    }
    with Daemon(repository, "--threads", "1", "--allow-introspection") as daemon:
        yield Served(daemon, Introspection(daemon), checkpoints)


def check_differences(served: Served, op: str, seeds: Arrays, found: Arrays) -> None:
    """Along one direction for each input, in which ties stay tied and whole numbers stay."""
    inputs = served.checkpoints[op].inputs
    for name, x in inputs.items():
        if x.dtype != np.float32 or not np.isfinite(x).all() or is_whole(x).all():
            continue
        step = np.float32(np.sin(1e3 * x) * (1 + np.abs(x)) * 2**-15 * ~is_whole(x))
        above = served.daemon.infer(MODEL_NAMES[op], inputs | {name: np.asarray(x + step)})
        below = served.daemon.infer(MODEL_NAMES[op], inputs | {name: np.asarray(x - step)})
        rises = [(np.float64(above[y]) - below[y]) * seed / 2 for y, seed in seeds.items()]
        scale = np.sqrt(sum(np.square(rise).sum() for rise in rises))
        rounding = 2**-23 * np.sqrt(
            sum(np.square(above[y][above[y] != below[y]]).sum() for y in seeds)
        )
        expected = pytest.approx(sum(rise.sum() for rise in rises), abs=0.02 * scale + rounding)
        assert (found[name] * step).sum() == expected, name


@pytest.mark.parametrize("op", OPERATORS)
def test_gradients(op: str, served: Served, plain_autograd) -> None:
    model, checkpoint, cases = MODEL_NAMES[op], served.checkpoints[op], cases_of(op)
    variables = {
        f"case{number}_in{slot}": x
        for number, case in enumerate(cases)
        for slot, x in enumerate([*case.inputs, *case.weights])
    }
    random = np.random.default_rng(0)
    seeds = {
        name: random.uniform(-1, 1, y.shape).astype(y.dtype)
        for name, y in served.daemon.infer(model, checkpoint.inputs).items()
        if y.dtype.kind == "f"
    }

    def differentiate() -> Arrays:
        wrt = dict.fromkeys(variables, "write")
        return served.service.gradients(
            model, checkpoint.inputs, wrt, output_gradients=tensors(seeds)
        )

    if SUPPORT[op] == "no" or not seeds:
        assert SUPPORT[op] != "yes"
        with refused("INVALID_ARGUMENT", "node 'case", "not differentiable"):
            differentiate()
        return
    found = differentiate()
    for name, x in variables.items():
        assert (found[name].dtype, found[name].shape) == (x.dtype, x.shape), name
    assert SUPPORT[op] == ("yes" if any(x.any() for x in found.values()) else "zero")
    indices = [name for name in variables if name.endswith(f"_in{INDEX_SLOTS.get(op)}")]
    assert not any(found[name].any() for name in indices)

    if op in BY_DIFFERENCES:
        check_differences(served, op, seeds, found)
    elif SUPPORT[op] == "yes":
        wrt = [name for name, x in variables.items() if x.dtype.kind == "f" and name not in indices]
        for name, wanted in plain_autograd(checkpoint, seeds, wrt).items():
            known = np.isfinite(wanted)
            limit = TOLERANCE * np.abs(wanted[known]).max(initial=1)
            message = f"{name} of {cases[int(name[4:].partition('_')[0])]}"
            np.testing.assert_allclose(found[name][known], wanted[known], 0, limit, err_msg=message)


def test_every_exception_is_an_operator() -> None:
    assert BY_DIFFERENCES | set(UNLESS) | set(INDEX_SLOTS) <= set(OPERATORS)
