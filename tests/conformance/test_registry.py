"""The operator table against MXNet's registry, the conformance cases and the manual."""

from conformance import manual
from conformance.cases import OPERATORS
from harness.ctl import ctl, parse_json


def test_the_manual_is_up_to_date() -> None:
    assert manual.PAGE.read_text() == manual.fresh_page(), manual.__doc__


def test_every_name_has_cases() -> None:
    """Control flow needs whole subgraphs, and has tests of its own."""
    listed = parse_json(ctl("ops", "--format", "mxnet", "--json"))
    rows = [op for op in listed if op["category"] != "Control flow"]
    assert {name for op in rows for name in [op["name"], *op["aliases"]]} == set(OPERATORS)


def test_an_operator_runs_or_is_refused_alike_under_all_its_names() -> None:
    operators = manual.registered()
    kinds = manual.refusals([name for names in operators.values() for name in names])
    for operator, names in operators.items():
        assert {kinds[name] for name in names} == {kinds[operator]}, names


def test_no_registered_operator_is_taken_for_a_forks() -> None:
    [of_a_fork] = manual.refusals(["SliceSplitEmbeddingConcatFuse"]).values()
    kinds = manual.refusals(list(manual.registered()))
    assert [name for name, kind in kinds.items() if kind == of_a_fork] == []
