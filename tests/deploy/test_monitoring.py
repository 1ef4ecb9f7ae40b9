"""The Compose file, the alert rules and the dashboard."""

import json
import math
import os
import re
from pathlib import Path

import pytest
import yaml

from harness import ROOT, Daemon, small_models
from harness.calls import Call
from harness.prometheus import prometheus
from harness.small_models import rows
from harness.tools import output_of, tool

DEPLOY = ROOT / "deploy"
RULE_TESTS = Path(__file__).with_name("alerts_test.yml")


def read(path):
    return yaml.safe_load((DEPLOY / path).read_text())


RULES = read("prometheus/alerts.yml")["groups"][0]["rules"]
DASHBOARD = json.loads((DEPLOY / "grafana/dashboard.json").read_text())


def test_the_rules_pass_their_unit_tests_and_each_has_one():
    output_of(tool("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yml")
    output_of(tool("promtool"), "test", "rules", RULE_TESTS)
    groups = yaml.safe_load(RULE_TESTS.read_text())["tests"]
    cases = [case for group in groups for case in group["alert_rule_test"]]
    fired = {case["alertname"] for case in cases if "exp_alerts" in case}
    assert fired == {rule["alert"] for rule in RULES}


def test_compose_takes_its_file_and_the_services_find_each_other(tmp_path):
    command = [tool("docker-compose"), "-f", DEPLOY / "compose/compose.yaml", "config"]
    env = {**os.environ, "MODELS": str(tmp_path)}
    services = yaml.safe_load(output_of(*command, env=env))["services"]
    mounts = {
        volume["target"]: Path(volume["source"])
        for service in services.values()
        for volume in service["volumes"]
        if volume["type"] == "bind"
    }
    assert [source for source in mounts.values() if not source.exists()] == []
    assert mounts["/models"] == tmp_path
    assert {x["host_ip"] for service in services.values() for x in service["ports"]} == {
        "127.0.0.1"
    }
    build = services["predictd"]["build"]
    assert f" AS {build['target']}\n" in (Path(build["context"]) / "Dockerfile").read_text()

    (job,) = read("prometheus/prometheus.yml")["scrape_configs"]
    assert job["static_configs"][0]["targets"] == ["predictd:8002"]
    (source,) = read("grafana/datasource.yaml")["datasources"]
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    (provider,) = read("grafana/provider.yaml")["providers"]
    assert mounts[provider["options"]["path"] + "/predictd.json"].name == "dashboard.json"


@pytest.fixture(scope="module")
def query(tmp_path_factory):
    """Of a Prometheus that has watched successes, refusals, a failed load and too many shapes."""
    models, folder = tmp_path_factory.mktemp("models"), tmp_path_factory.mktemp("prometheus")
    small_models.classifier(models / "small")
    small_models.truncated(models / "broken")
    with Daemon(models, "--max-cached-plans=2", "--model-control-mode=none") as daemon:
        config = read("prometheus/prometheus.yml")
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        pod = {"targets": [daemon.metrics_address], "labels": {"namespace": "n", "pod": "p"}}
        config["scrape_configs"][0]["static_configs"] = [pod]
        with prometheus(daemon, folder, config) as query:

            def send_more():
                for count in range(1, 6):
                    daemon.infer("small", rows(count))
                Call(daemon, "small", {"wrong": rows(1)["data"]}).outcome()
                return query("min(changes(predictd_requests_total{model='small'}[1h]) > 0) > 1")

            daemon.wait_for(send_more, "three scrapes")
            yield query


def as_grafana_sends(expression):
    variables = {"$instance": ".*", "$model": ".*", "$__rate_interval": "1h"}
    return re.sub(r"\$\w+", lambda name: variables[name[0]], expression)


def test_every_query_of_the_dashboard_has_something_to_show(query):
    for panel in DASHBOARD["panels"]:
        for target in panel["targets"]:
            series = query(as_grafana_sends(target["expr"]))
            shown = [labels for labels, value in series if math.isfinite(value)]
            assert shown, target["expr"]
            assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= shown[0].keys()

    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            metric, label = re.fullmatch(r"label_values\((.*), (.*)\)", variable["query"]).groups()
            assert label in query(metric)[0][0]


def test_the_rules_name_real_metrics_and_notice_the_real_faults(query):
    expressions = " ".join(rule["expr"] for rule in RULES)
    for metric in set(re.findall(r"predictd_\w+", expressions)):
        assert query(metric), metric
    for reason in re.search(r'reason=~"(.*?)"', expressions)[1].split("|"):
        assert query(f'predictd_refusals_total{{reason="{reason}"}}'), reason
    raised = {rule["alert"] for rule in RULES if query(rule["expr"])}
    # A busy machine can be slow, and a scrape may have come before the load failed.
    raised -= {"PredictdSlow", "PredictdLoadFailed"}
    assert raised == {"PredictdModelNotReady", "PredictdPlanCacheThrash"}


def test_the_autoscalers_metric(query):
    (rule,) = read("helm/prometheus-adapter.yaml")["rules"]["custom"]
    assert query(rule["seriesQuery"])
    expression = rule["metricsQuery"].replace("<<.GroupBy>>", "pod")
    expression = expression.replace("<<.LabelMatchers>>", 'namespace="n",pod=~"p"')
    ((labels, wait),) = query(expression.replace("[2m]", "[1h]"))
    assert labels == {"pod": "p"}
    assert 0 < wait < math.inf
    # With no request in the window it must not be NaN, on which an autoscaler stops.
    assert query(expression.replace("[2m]", "[1ms]")) == [({"pod": "p"}, 0)]
