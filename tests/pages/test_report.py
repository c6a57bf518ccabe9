"""The reports that the commands write, and how Chromium shows them."""

import html
import json
import re
import tracemalloc
from collections import Counter
from contextlib import chdir, closing

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from fedgrav.cli.commands import fedgrav
from fedgrav.pages.recording import Recording
from fedgrav.pipeline import Pipeline
from fedgrav.pipeline.device import Device
from tests.cli.test_detect import pumps
from tests.pipeline.plant import batch_of, healthy

DEVICE = "<b>x</b>&amp;"
COLUMN = "<a href=#x>%{y}</a>"
INTRUDER = "</script><img src=x onerror=alert(1)>'\""


def run(*arguments):
    result = CliRunner().invoke(fedgrav, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def report_of(command, frame, folder, *options):
    frame.to_csv(folder / "in.csv", index=False)
    run(command, folder / "in.csv", "--out", folder, *options)
    return folder / "report.html"


def body_of(report):
    return re.search("<main>.*</main>", report.read_text(), re.DOTALL)[0]


def figures_in(report):
    pairs = re.findall('aria-label="Chart: (.*?)".*?data-figure="(.*?)"', body_of(report))
    return {html.unescape(title): json.loads(html.unescape(figure)) for title, figure in pairs}


def draw_all(tab):
    for chart in tab.locator(".chart:visible").all():
        chart.scroll_into_view_if_needed()
        chart.locator(".main-svg").first.wait_for()


def test_the_demos_report_draws_offline_on_a_phone_and_opens_by_keyboard(visit, tmp_path):
    with chdir(tmp_path):
        assert "fedgrav-demo/report.html" in run("demo")
    address = (tmp_path / "fedgrav-demo/report.html").as_uri()
    tab = visit(address, viewport={"width": 390, "height": 800}, color_scheme="dark")
    assert "at 6 gateways" in tab.inner_text("h1")
    assert "attack: flood" in tab.inner_text("#incidents")
    titles = set(tab.locator("figcaption h3").all_inner_texts())
    assert titles >= {
        "Where and when",
        "AUC",
        "Precision and recall",
        "Confusion matrix of the alarms",
        "The gravity field",
        "G1, by round",
        "Bandwidth, by round",
        "Bytes sent in a round",
    }
    for key in "Tab", "Enter", "Tab", "Enter":
        tab.keyboard.press(key)
    assert tab.locator("details[open]").get_attribute("id") == "incident-2"
    draw_all(tab)
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    assert (tab.errors, tab.requests) == ([], [address])


def test_names_that_hold_markup_stay_text(visit, tmp_path):
    frame = pumps(names=(INTRUDER, DEVICE)).rename(columns={"bar": COLUMN})
    tab = visit(report_of("detect", frame, tmp_path).as_uri())
    draw_all(tab)
    assert f"{DEVICE} {COLUMN}" in tab.inner_text("summary")
    assert DEVICE in tab.locator("#overview .ytick").all_text_contents()
    assert any(COLUMN in text for text in tab.locator(".annotation-text").all_text_contents())
    assert tab.locator("main a, main img").count() == 0
    assert (tab.errors, len(tab.requests)) == ([], 1)


def test_an_incident_shows_its_reading_against_the_usual_range_and_the_threshold(tmp_path):
    report = report_of("detect", pumps(), tmp_path)
    [figure] = [one for title, one in figures_in(report).items() if title.startswith("bar")]
    (bar, *_), (span, usual, *_, threshold) = figure["data"], figure["layout"]["shapes"]
    assert bar["y"].count(75) == 100
    assert span["x0"] == bar["x"][bar["y"].index(75)] == "2026-03-02T00:16:40"
    assert 45 < usual["y0"] < 50 < usual["y1"] < 55
    assert threshold["y0"] == 0.5
    assert report.stat().st_mode & 0o077 == 0


def test_no_score_is_drawn_across_a_silence(tmp_path):
    seconds = np.r_[0:900, 1500:2000]
    report = report_of("detect", healthy(len(seconds)).assign(time=1.8e9 + seconds), tmp_path)
    charts = figures_in(report)
    assert [one["data"][0]["y"].count(None) for one in charts.values()] == [1, 1]


@pytest.mark.parametrize(
    ("n_rows", "words"), [(0, "Give it"), (10, "20 more rows"), (900, "No incidents")]
)
def test_a_run_with_nothing_to_show_says_why(tmp_path, n_rows, words):
    assert words in body_of(report_of("detect", healthy(n_rows), tmp_path))


def test_a_simulation_of_independent_rows_shows_where_they_alarmed(tmp_path):
    frame = healthy(3000).assign(label="normal")
    frame.loc[::20, ["bar", "label"]] = 90, "scan"
    report = report_of("simulate", frame, tmp_path, "--nodes", 3)
    assert "rows alarmed at 3 gateways" in body_of(report)
    assert "called scan" in body_of(report)
    _, particles, alarms = figures_in(report)["The gravity field"]["data"]
    assert np.mean(np.abs(alarms["y"]) + np.abs(alarms["x"])) > np.abs(particles["y"]).max()
    assert "scores" not in (tmp_path / "results.json").read_text()


def test_a_million_rows_take_little_memory_and_their_one_spike_shows(tmp_path):
    pipeline, rows = Pipeline(devices={"": Device.named("")}), healthy(50_000)
    with closing(Recording(tmp_path)) as recording:
        tracemalloc.start()
        for first in range(0, 1_000_000, len(rows)):
            batch = batch_of(rows.copy(), first=first)
            recording.add(batch, np.where(batch.lines == 654_321, 0.97, 0.1))
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        report = recording.write("long", pipeline, [], Counter(), [])
    assert held < 5e6
    assert len(body_of(report)) < 150_000
    scores = figures_in(report)["When"]["data"][0]
    assert scores["y"].count(0.97) == 1
    moment = pd.Timestamp(scores["x"][scores["y"].index(0.97)]).timestamp()
    assert abs(moment - batch_of(rows, first=654_321).times[0]) < 1000
