"""The status page, in headless Chromium."""

import json
import os
import re
import shutil
import subprocess
import urllib.parse

import mxnet as mx
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from tritonclient.utils import InferenceServerException

from harness import ROOT, Daemon, small_models, versions
from harness.daemon import PATIENCE_SECONDS
from harness.plots import Picture
from harness.small_models import rows

HOSTILE = "<img src=x onerror=alert(1)>'\"{{data}} $(exit 1) %41#?<!--<script>"
HOSTILE_INPUT = "</script><b>it's</b>"

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium") or "chromium")


@pytest.fixture
def visit(browser):
    """Opens a daemon's page, which must raise no error and ask nothing of any other server."""
    pages, trouble = [], []

    def open_page(daemon, **options):
        page, origin = browser.new_page(**options), f"http://{daemon.http_address}/"
        own = (origin, f"blob:{origin}", "data:")
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: trouble.append(dialog))
        page.on("request", lambda sent: sent.url.startswith(own) or trouble.append(sent.url))
        page.on(
            "console", lambda line: "Security Policy" in line.text and trouble.append(line.text)
        )
        pages.append(page)
        page.goto(origin)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert trouble == []


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for version in ("1", "2"):
        small_models.classifier(folder / "classifier" / version)
    versions.write_config(folder / "classifier", "version_policy { all {} }")
    small_models.deep(folder / "mixer", layers=1, mix_rows=True)
    wide = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, no_bias=True, name="fc")
    small_models.save(folder / "wide", wide, {"fc_weight": np.ones((1, 100_000))})
    small_models.truncated(folder / "broken")
    shutil.copytree(ROOT / "examples" / "models" / "digits", folder / "digits")
    small_models.classifier(folder / HOSTILE)
    symbol = folder / HOSTILE / "model-symbol.json"
    symbol.write_text(symbol.read_text().replace('"data"', json.dumps(HOSTILE_INPUT)))
    with Daemon(folder, "--allow-introspection", wait_for_ready=False) as daemon:
        index = daemon.client.get_model_repository_index
        daemon.wait_for(lambda: sum(x.state == "READY" for x in index().models) == 6, "the models")
        yield daemon


def card(page, name):
    return page.locator("section").filter(has=page.get_by_role("heading", name=name, exact=True))


def fact(section, title):
    return section.locator(f"dt:text-is('{title}') + dd")


def run_request(section, **variables):
    """Runs the command that the card offers, and gives the answer."""
    section.get_by_text("A request to copy").click()
    env = {**os.environ, "no_proxy": "*", **variables}
    command = ["sh", "-c", section.locator("pre").inner_text()]
    result = subprocess.run(command, capture_output=True, env=env, timeout=PATIENCE_SECONDS)
    return json.loads(result.stdout)


def test_it_shows_each_version_with_its_state_device_memory_and_batching(daemon, visit):
    daemon.infer("mixer", rows(2))
    page = visit(daemon)
    expect(page.locator("header")).to_contain_text("serving 5 of 6 models")
    titles = card(page, "classifier").locator(".title")
    expect(titles).to_have_text([re.compile(f"READYversion {n} ") for n in (1, 2)])
    broken = card(page, "broken")
    expect(broken.locator(".badge")).to_have_text("UNAVAILABLE")
    expect(broken.locator(".reason")).to_have_text(versions.reason(daemon, "broken"))

    mixer = card(page, "mixer")
    expect(fact(mixer, "Device")).to_have_text("cpu, in fp32")
    expect(fact(mixer, "Memory")).to_have_text(re.compile(r"[\d.]+ MiB of weights, .+ of plans"))
    expect(fact(mixer, "Batching")).to_have_text(re.compile("off: .*'over_rows'"))
    expect(fact(mixer, "Inputs")).to_have_text("data FP32 ?\u00d78")


def test_predictors_and_charts_follow_the_traffic(daemon, visit):
    section = card(visit(daemon), "classifier").first
    expect(section).to_contain_text("No requests in the last 5 minutes")
    for count in (3, 3, 7):
        daemon.infer("classifier", rows(count), model_version="1")
    with pytest.raises(InferenceServerException):
        daemon.infer("classifier", {"data": rows(1)["data"][:, :5]}, model_version="1")

    rate, latency = (section.locator("figure").nth(index) for index in (0, 1))
    expect(rate).to_contain_text("3 answered, 1 failed")
    expect(rate.locator("rect.failed")).to_be_visible()
    expect(latency.locator("strong")).to_have_text(re.compile(r"[\d.]+ m?s"))
    expect(latency.locator("rect.main").first).to_be_visible()
    expect(fact(section, "Predictors").locator("li")).to_contain_text(["3\u00d78", "7\u00d78"])
    expect(fact(section, "Batching")).to_have_text("on")


@pytest.mark.parametrize("name", ["digits", "wide", HOSTILE])
def test_the_request_can_be_copied_and_works(daemon, visit, name):
    page = visit(daemon, permissions=["clipboard-read", "clipboard-write"])
    section = card(page, name)
    answer = run_request(section)
    assert answer.get("model_name") == name, answer
    section.get_by_role("button", name="Copy").click()
    expect(section.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == section.locator("pre").inner_text()


def test_names_stay_text_in_the_page_and_its_graph(daemon, visit):
    page = visit(daemon)
    section = card(page, HOSTILE)
    expect(fact(section, "Inputs").locator("code")).to_have_text(HOSTILE_INPUT)
    expect(page.locator("main img, main b, main script")).to_have_count(0)
    section.get_by_text("Graph", exact=True).click()
    expect(section.locator(".picture img")).to_be_visible()
    assert section.locator(".picture img").evaluate("x => x.decode().then(() => x.naturalHeight)")
    with page.expect_download() as download:
        section.get_by_role("button", name="Save as DOT").click()
    assert download.value.path().read_text().startswith("digraph")

    path = f"/ui/models/{urllib.parse.quote(HOSTILE, safe='')}/versions/1/graph.svg"
    assert [HOSTILE_INPUT] in Picture(daemon.get(path)[1]).nodes


def test_the_policy_lets_nothing_else_run(daemon, browser):
    page = browser.new_page()
    response = page.goto(f"http://{daemon.http_address}/")
    assert "default-src 'none'" in response.headers["content-security-policy"]
    page.evaluate("""document.body.append(
        Object.assign(document.createElement("script"), {textContent: "window.ran = true"}))""")
    assert page.evaluate("window.ran") is None
    page.close()


def test_it_suits_a_narrow_screen_in_light_and_dark(daemon, visit):
    backgrounds = set()
    for scheme in ("light", "dark"):
        page = visit(daemon, color_scheme=scheme, viewport={"width": 340, "height": 700})
        for summary in card(page, "digits").locator("summary").all():
            summary.click()
        expect(page.locator(".picture img")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 340
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    page.get_by_placeholder("Filter models").fill("MIX")
    expect(page.locator("section:visible h2")).to_have_text(["mixer"])


def test_it_follows_a_rollout_and_a_stop_and_hides_graphs_by_default(tmp_path, visit):
    versions.scaler(tmp_path / "net" / "1", 1)
    with Daemon(tmp_path, *versions.FAST_POLL) as daemon:
        page = visit(daemon)
        page.get_by_text("Graph", exact=True).click()
        expect(page.get_by_text("--allow-introspection")).to_be_visible()
        status, body = daemon.get("/ui/models/net/versions/1/graph.dot")
        assert (status, "--allow-introspection" in body) == (403, True)
        versions.scaler(tmp_path / "net" / "2", 2)
        expect(page.locator("section:has(.good) .title")).to_have_text([re.compile("version 2")])
    expect(page.locator("#health")).to_have_text("NO ANSWER")


def test_with_tokens_it_shows_nothing_until_it_is_given_one(tmp_path, visit):
    versions.scaler(tmp_path / "models" / "secret-model", 1)
    reader, admin = "r" * 32, "a" * 32
    (tmp_path / "tokens").write_text(f"{reader} infer\n{admin} admin\n")
    flags = "--token-file", tmp_path / "tokens", "--allow-introspection"
    with Daemon(tmp_path / "models", *flags, env={"PATH": "/nonexistent"}) as daemon:
        for path in ("/", "/ui/status", "/ui/models/secret-model/versions/1/graph.dot"):
            status, body = daemon.get(path)
            assert (status, "secret-model" in body) == (401, False)

        page = visit(daemon)
        for token, complaint in (("wrong", "token"), (admin, "infer"), (reader, "")):
            page.get_by_label("bearer token").fill(token)
            page.keyboard.press("Enter")
            expect(page.locator("#trouble")).to_contain_text(complaint)
        section = card(page, "secret-model")
        assert run_request(section, TOKEN=reader)["model_name"] == "secret-model"
        assert reader not in page.content() + page.url + daemon.log
        # This server has no Graphviz.
        section.get_by_text("Graph", exact=True).click()
        expect(section.locator(".graph .reason")).to_contain_text("need Graphviz")
