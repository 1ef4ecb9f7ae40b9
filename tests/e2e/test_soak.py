"""A soak of a few seconds passes, and one with a fault does not."""

import contextlib
import signal
import time

import numpy as np
import pytest

from harness.clients import PROTOCOLS, Client
from harness.daemon import PATIENCE_SECONDS
from soak import levels
from soak.__main__ import main
from soak.clock import Clock
from soak.ledger import OK, Answer, Ledger, Model, Release, Role
from soak.networks import NETWORKS, write
from soak.publisher import folder_of
from soak.run import Options, Soak

# Three protocols, one of them in two forms; four ways to give up; six changes to files.
KINDS_OF_EVENT = 14


def test_a_short_soak_finds_nothing(tmp_path):
    soak = Soak(tmp_path, Options())
    ledger = soak.ledger

    def has_done_everything():
        answered = all(ledger.outcomes[model, OK] for model in soak.models)
        return answered and len(ledger.events) == KINDS_OF_EVENT and len(ledger.shapes) > 500

    soak.run(lambda seconds: has_done_everything() or seconds > PATIENCE_SECONDS)
    assert not ledger.faults
    assert has_done_everything()


@pytest.mark.parametrize(("growth", "code", "verdict"), [(1e6, 0, "Passed"), (-1e6, 1, "grew")])
def test_the_program_prints_the_figures_and_its_verdict(monkeypatch, capsys, growth, code, verdict):
    monkeypatch.setattr("sys.argv", ["soak", "--minutes", "0.01", "--cores", "0.5"])
    monkeypatch.setattr(levels, "MIN_REQUESTS", 0)
    monkeypatch.setattr(levels, "quarters", lambda samples: [samples[0]] * 4)
    monkeypatch.setattr(levels, "ALLOWED_GROWTH", levels.Level(growth, 0, 0))
    assert main() == code
    printed = capsys.readouterr().out
    assert "answered, and checked" in printed
    assert verdict in printed


def first(soak, role):
    return next(model for model in soak.models if model.role is role)


def swap_weights(soak, repository):
    model = first(soak, Role.STEADY)
    write(folder_of(repository, model), model.network.files(model.network.weights(seed=99)))


def crash(soak, repository):
    soak.daemon.stop(signal.SIGKILL)


@pytest.mark.parametrize(
    ("sabotage", "fault"), [(swap_weights, "wrong answer"), (crash, "the daemon ended with -9")]
)
def test_a_fault_ends_the_soak(tmp_path, sabotage, fault):
    soak = Soak(tmp_path, Options())
    to_do = [sabotage]

    def is_over(seconds):
        if to_do:
            to_do.pop()(soak, tmp_path)
        return seconds > PATIENCE_SECONDS

    soak.run(is_over)
    assert fault in soak.ledger.faults[0]


def test_counters_and_descriptors_are_checked_at_rest(tmp_path):
    soak = Soak(tmp_path, Options(settling=0))
    model = first(soak, Role.OVERWRITTEN)
    with contextlib.ExitStack() as stack:

        def leave_traces(seconds):
            x = np.ones(model.network.shape(np.random.default_rng(0)), np.float32)
            for protocol in PROTOCOLS:
                client = stack.enter_context(contextlib.closing(Client(soak.daemon, protocol)))
                client.infer(model.name, {"x": x})
            return True

        soak.run(leave_traces)
    faults = "\n".join(soak.ledger.faults)
    assert f"{model.name} counted" in faults
    assert "descriptors are open at rest" in faults


@pytest.fixture
def ledger():
    return Ledger(Clock())


@pytest.fixture
def model():
    return Model(next(one for one in NETWORKS if one.name == "onnx-tiny"), Role.OVERWRITTEN)


def ask(ledger, model):
    return ledger.open(model, np.ones((2, 8), np.float32))


def answer(question, seed=0, spoil=lambda y: y, **fields):
    network = question.model.network
    y = spoil(network.reference(network.weights(seed), question.x))
    return Answer(
        **{"id": question.id, "model": question.model.name, "version": 1, "y": y} | fields
    )


@pytest.mark.parametrize(
    "mistake",
    [
        {"spoil": lambda y: y * 1.001},
        {"spoil": lambda y: y * np.nan},
        {"spoil": lambda y: y[:1]},
        {"seed": 1},
        {"version": 2},
        {"id": "another"},
    ],
)
def test_a_wrong_answer_is_a_fault(ledger, model, mistake):
    right, wrong = ask(ledger, model), ask(ledger, model)
    ledger.answered(right, answer(right))
    assert not ledger.faults
    ledger.answered(wrong, answer(wrong, **mistake))
    assert ledger.faults


def test_old_weights_may_answer_only_what_was_sent_before_new_ones_did(ledger, model):
    model.releases.append(Release(version=1, seed=1))
    early, fresh = ask(ledger, model), ask(ledger, model)
    ledger.answered(fresh, answer(fresh, seed=1))
    late = ask(ledger, model)
    ledger.answered(early, answer(early))
    assert not ledger.faults
    ledger.answered(late, answer(late))
    assert ledger.faults


@pytest.mark.parametrize("status", ["NOT_FOUND", "UNAVAILABLE", "INVALID_ARGUMENT", "INTERNAL"])
def test_a_refusal_without_cause_is_a_fault(ledger, model, status):
    ledger.failed(ask(ledger, model), status, "why")
    assert status in ledger.faults[0]


def test_a_request_is_lost_after_a_long_wait_but_not_after_a_pause(model, monkeypatch):
    now = 0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    ledger = Ledger(Clock())
    ask(ledger, model)
    for step in [600, *[1] * 10]:
        assert not ledger.faults
        now += step
        ledger.check_for_lost(patience=10)
    assert "was lost" in ledger.faults[0]


@pytest.mark.parametrize("name", levels.Level._fields)
def test_growth_is_told_from_warming_up_and_from_peaks(name):
    flat = levels.Level(memory=100, threads=30, descriptors=20)

    def samples(extra):
        return [flat._replace(**{name: getattr(flat, name) + extra(n)}) for n in range(400)]

    assert not levels.growth(samples(lambda n: min(n, 100) + (50 if n % 10 == 0 else 0)))
    (found,) = levels.growth(samples(lambda n: n / 20))
    assert found.startswith(name)
