"""Metrics, as Prometheus itself reads them, and the log."""

import json
import re
import subprocess

import pytest
from tritonclient.utils import InferenceServerException

from harness import PREDICTD, ROOT, Daemon, small_models
from harness.calls import Call, await_queue, blocked
from harness.daemon import PATIENCE_SECONDS
from harness.prometheus import prometheus
from harness.small_models import rows
from harness.tools import tool

MANUAL = (ROOT / "docs/metrics.md").read_text()
ODD_NAME = 'a"b\\c'
HOSTILE_ID = 'x" status="OK"\n2030-01-01T00:00:00.000Z error \x1b[2J\\ \u2028é'


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    small_models.classifier(root / "small")
    small_models.classifier(root / ODD_NAME)
    small_models.deep(root / "slow", layers=64)
    small_models.truncated(root / "broken")
    return root


@pytest.fixture(scope="module")
def daemon(repository):
    flags = ["--device", "cpu", "--threads", "1", "--max-queue-requests", "3"]
    with Daemon(repository, *flags, "--model-control-mode", "none") as daemon:
        daemon.infer("small", rows(2))
        daemon.infer(ODD_NAME, rows(1))
        yield daemon


def test_promtool_finds_nothing_wrong(daemon):
    checked = subprocess.run(
        [tool("promtool"), "check", "metrics"],
        input=daemon.metrics().text,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_prometheus_scrapes_the_daemon_and_takes_the_manuals_queries(daemon, tmp_path):
    with prometheus(daemon, tmp_path) as query:
        daemon.wait_for(lambda: query("up == 1"), "the first scrape")
        ready = {labels["model"]: value for labels, value in query("predictd_model_ready")}
        assert ready == {"small": 1, ODD_NAME: 1, "slow": 1, "broken": 0}
        assert query("sum(scrape_samples_scraped)") == [({}, len(daemon.metrics().samples))]

        expressions = re.findall(r"^\|.*\| `(.*)` \|$", MANUAL.split("## Queries")[1], re.MULTILINE)
        assert expressions
        for expression in expressions:
            query(expression)


def test_the_manual_has_every_metric_and_reason(daemon):
    metrics = daemon.metrics()
    served = set(re.findall(r"^# TYPE (\S+)", metrics.text, re.MULTILINE))
    only_on_gpus = {"predictd_device_memory_limit_bytes", "predictd_device_utilization_ratio"}
    assert set(re.findall(r"^\| `(predictd_\w+)`", MANUAL, re.MULTILINE)) == served | only_on_gpus
    reasons = {sample.labels["reason"] for sample in metrics.samples if "reason" in sample.labels}
    assert {reason for reason in reasons if f"| `{reason}` |" not in MANUAL} == set()


def test_loads_planning_memory_and_the_build_are_reported(daemon):
    def total(name, **labels):
        return daemon.metrics().total(f"predictd_{name}", **labels)

    assert total("model_loads_total", result="ok") == 3
    assert total("model_loads_total", result="failed") == 1
    assert total("model_load_duration_seconds_count") == 3
    assert total("planning_duration_seconds_count", model=ODD_NAME) == 1
    assert total("planning_duration_seconds_sum", model=ODD_NAME) > 0

    weights = total("model_memory_bytes", model="slow", use="weights")
    assert 1024 * 1024 * 4 <= weights < total("resident_memory_bytes")
    assert total("model_memory_bytes", model="small", use="plans") > 0
    assert total("device_memory_bytes", device="cpu", use="workspaces") > 0
    assert total("device_workers", device="cpu") == 1

    version = subprocess.check_output([PREDICTD, "--version"], text=True).split()[1]
    assert total("build_info", version=version) == 1


def test_the_queue_and_its_refusals_are_reported(daemon):
    def total(name, **labels):
        return daemon.metrics().total(f"predictd_{name}", model="slow", **labels)

    daemon.infer("slow", rows(1))
    with blocked(daemon, "slow"):
        held = total("queue_bytes")
        patient, cancelled = Call(daemon, "slow", rows(1)), Call(daemon, "slow", rows(1))
        await_queue(daemon, "slow", 3)
        assert total("queue_bytes") == held + 2 * rows(1)["data"].nbytes
        assert "--max-queue-requests" in Call(daemon, "slow", rows(1)).outcome()
        cancelled.cancel()
        await_queue(daemon, "slow", 2)
    assert patient.outcome() == "OK"
    assert "INVALID_ARGUMENT" in Call(daemon, "slow", {"wrong": rows(1)["data"]}).outcome()

    daemon.wait_for(lambda: total("refusals_total", reason="cancelled") == 2, "both to be counted")
    assert total("refusals_total", reason="queue_full") == 1
    assert total("refusals_total", reason="invalid") == 1
    assert total("refusals_total") == 4
    assert (total("queue_requests"), total("queue_bytes")) == (0, 0)
    assert total("queue_duration_seconds_count") == 2
    assert 0 < total("queue_duration_seconds_sum") < total("request_duration_seconds_sum")


def test_an_unknown_model_is_counted_without_its_name(daemon):
    with pytest.raises(InferenceServerException):
        daemon.infer("nameless", rows(1))
    assert daemon.metrics().total("predictd_refusals_total", reason="unknown_model") == 1
    assert "nameless" not in daemon.metrics().text


def test_unloading_removes_a_models_series(repository):
    with Daemon(repository, "--model-control-mode", "explicit", wait_for_ready=False) as daemon:
        daemon.client.load_model("small")
        daemon.infer("small", rows(1))
        assert daemon.metrics().total("predictd_requests_total", model="small") == 1
        daemon.client.unload_model("small")
        daemon.wait_for(lambda: 'model="small"' not in daemon.metrics().text, "the series to go")


def log_after_a_request(repository, *flags):
    with Daemon(repository, *flags) as daemon:
        daemon.infer("slow", rows(3), request_id=HOSTILE_ID)
    return daemon.log


def test_a_slow_request_logs_its_id_and_where_its_time_went_as_json(repository):
    log = log_after_a_request(repository, "--log-format", "json", "--slow-request-secs", "1e-6")
    lines = [json.loads(line) for line in log.splitlines()]
    assert all({"time", "level", "message"} <= line.keys() for line in lines)
    assert any(line["level"] == "error" and "'broken'" in line["message"] for line in lines)

    (slow,) = [line for line in lines if line["message"] == "slow request"]
    assert slow["id"] == HOSTILE_ID.replace("\n", r"\x0a").replace("\x1b", r"\x1b")
    assert (slow["model"], slow["version"], slow["status"], slow["rows"]) == ("slow", 1, "OK", 3)
    phases = [slow[f"{phase}_ms"] for phase in ("planning", "queue", "compute", "other")]
    assert sum(phases) == pytest.approx(slow["total_ms"], rel=1e-4, abs=0.01)
    assert min(slow["planning_ms"], slow["compute_ms"]) > 0


def test_a_clients_text_cannot_forge_a_line_or_a_field(repository):
    log = log_after_a_request(repository, "--slow-request-secs", "1e-6")
    (line,) = [line for line in log.splitlines() if "2030-01-01" in line]
    assert " warning slow request id=" in line
    assert line.count(' status="') == 1
    assert "\x1b" not in log


@pytest.mark.parametrize("seconds", ["0", "1000"])
def test_other_requests_are_not_logged(repository, seconds):
    assert "slow request" not in log_after_a_request(repository, "--slow-request-secs", seconds)
