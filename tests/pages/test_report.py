"""The reports that the commands write, and how Chromium shows them."""

import html
import json
import re
import tracemalloc
from contextlib import chdir, closing

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from fedgrav.cli.commands import fedgrav
from fedgrav.pages import figures, run_report
from fedgrav.pages.run_report import Findings, RunReport
from fedgrav.pipeline import Pipeline
from fedgrav.pipeline.device import Device
from tests.cli.test_detect import pumps
from tests.pipeline.plant import batch_of, dated, healthy, site

DEVICE = "<b>x</b>&amp;"
COLUMN = "<a href=#x>%{y}</a>"
PHONE = {"width": 390, "height": 800}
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
    return re.search("<main.*?<script>", report.read_text(), re.DOTALL)[0]


def verdicts_of(report):
    return re.findall(r'class="verdict (\w+)">\s*<h\d[^>]*>(.*?)</h', body_of(report))


def figures_in(report):
    pairs = re.findall("aria-label=\"Chart: (.*?)\".*?data-figure='(.*?)'", body_of(report))
    return {html.unescape(title): json.loads(html.unescape(figure)) for title, figure in pairs}


def draw_all(tab):
    for chart in tab.locator(".chart:visible").all():
        chart.scroll_into_view_if_needed()
        chart.locator(".main-svg").first.wait_for()


def overprinted(tab):
    """The texts in charts that run into a neighbour, or out of their chart."""
    return tab.evaluate(
        """() => [...document.querySelectorAll(".chart")].flatMap((chart) => {
            const whole = chart.getBoundingClientRect();
            const texts = [...chart.querySelectorAll(".xtick text, .ytick text, .annotation-text")];
            const boxes = texts.map((text) => text.getBoundingClientRect());
            const meet = (a, b) => a !== b && a.left < b.right - 1 && b.left < a.right - 1
                && a.top < b.bottom - 4 && b.top < a.bottom - 4;
            const isBad = (a) => a.right > whole.right + 1 || boxes.some((b) => meet(a, b));
            return texts.filter((_, k) => isBad(boxes[k])).map((text) => text.textContent);
        })"""
    )


def test_the_demos_report_draws_offline_on_a_phone_and_opens_by_keyboard(visit, tmp_path):
    with chdir(tmp_path):
        assert "fedgrav-demo/report.html" in run("demo")
    address = (tmp_path / "fedgrav-demo/report.html").as_uri()
    tab = visit(address, viewport=PHONE, color_scheme="dark")
    assert re.match("Joining helped . of 6 gateways", tab.inner_text("h1"))
    assert "Missed even with the fleet" in tab.inner_text("#verdicts")
    assert tab.locator("#the-planted-faults tbody tr").count() == 31
    assert "flood" in tab.locator(".tag.attack").all_inner_texts()
    for row in tab.locator("#the-planted-faults tr", has_text="no incident was opened").all():
        assert f"{row.locator('td').first.inner_text()} at" in tab.inner_text("#verdicts")
    titles = set(tab.locator("figcaption h3").all_inner_texts())
    assert titles >= {
        "AUC",
        "Precision and recall",
        "Confusion matrix of the alarms",
        "The gravity field",
        "G1, by round",
        "Bandwidth, by round",
        "Bytes sent in a round",
    }
    draw_all(tab)
    assert overprinted(tab) == []
    tab.locator("summary").first.focus()
    for key in "Enter", "Tab", "Enter":
        tab.keyboard.press(key)
    expect(tab.locator("details").nth(1)).to_contain_text("What to do")
    tab.locator("#the-planted-faults tr", has_text="stuck").get_by_role("link").first.click()
    expect(tab.locator("details[open]")).to_contain_text("temperature is stuck")
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    assert (tab.errors, tab.requests) == ([], [address])


def test_names_stay_text_and_lead_to_their_devices(visit, tmp_path):
    names = [INTRUDER, "var(--main)", "👩\u200d🔧 a+b%20c", DEVICE]
    frame = pumps(names=names).rename(columns={"bar": COLUMN})
    frame["var(--ink)"] = frame[COLUMN] + np.random.default_rng(0).normal(size=len(frame))
    tab = visit(report_of("detect", frame, tmp_path).as_uri())
    draw_all(tab)
    assert DEVICE in tab.inner_text("summary")
    assert "var(--ink)" in tab.evaluate("document.querySelector('.chart').data.map(t => t.name)")
    assert any(COLUMN in text for text in tab.locator(".annotation-text").all_text_contents())
    for name in names:
        tab.locator("#lanes").get_by_role("link", name=name).click()
        expect(tab.locator("#view h2")).to_have_text(name)
        draw_all(tab)
        tab.go_back()
    assert tab.locator("main a[href='#x'], main img").count() == 0
    assert (tab.errors, len(tab.requests)) == ([], 1)


def test_an_incident_is_drawn_against_the_bounds_of_its_time_of_day(tmp_path):
    readings = site(14)
    readings.loc[12.75:12.85, "temp"] += 4
    report = report_of("detect", readings.assign(time=dated(readings).times), tmp_path)
    figure = figures_in(report)["temp, score, around the incident"]
    (low, high, expected, temp, *_), (span, threshold) = figure["data"], figure["layout"]["shapes"]
    assert (span["x0"], threshold["y0"]) == ("2027-03-27T18:00:00", 0.5)
    steps = np.searchsorted(low["x"], temp["x"], "right") - 1
    is_inside = (np.take(low["y"], steps) < temp["y"]) & (temp["y"] < np.take(high["y"], steps))
    is_fault = (np.array(temp["x"]) >= span["x0"]) & (np.array(temp["x"]) <= span["x1"])
    assert is_inside.tolist() == (~is_fault).tolist()
    assert np.ptp(expected["y"]) > 2
    assert report.stat().st_mode & 0o077 == 0

    *_, expected, _, temp = figures_in(report)["temp"]["data"]
    assert 6 < len(expected["y"]) * expected["dx"] / 86_400_000 < 7.1
    assert max(temp["y"]) > 22 and 3 < np.ptp(expected["y"]) < 5


def test_bounds_that_are_briefly_wide_do_not_flatten_the_line():
    limits = np.array([[3.0, 4, 5]] * 20 + [[-500, 4, 500]] * 2 + [[np.nan] * 3])
    low, high = figures.reading_axis(np.array([4, np.nan, 7]), limits)["range"]
    assert 2 < low < 3 and 7 < high < 8


def test_an_incident_past_the_worst_says_why_it_has_no_chart(tmp_path, monkeypatch):
    monkeypatch.setattr(run_report, "MOST_CHARTS", 1)
    frame = healthy(2000).assign(time=1.8e9 + np.arange(2000))
    frame.loc[800:900, "bar"] += 30
    frame.loc[1500:1600, "flow"] += 30
    body = body_of(report_of("detect", frame, tmp_path))
    assert (body.count("Chart: "), body.count("incidents have a chart")) == (2 + 3, 1)


def test_no_line_is_drawn_across_a_silence_or_missing_readings(tmp_path):
    frame = healthy(1400).assign(time=1.8e9 + np.r_[0:900, 1500:2000])
    frame.loc[1200:1250, "bar"] += 30
    frame.loc[1160:1170, "bar"] = np.nan
    charts = figures_in(report := report_of("detect", frame, tmp_path))
    silence, fault = charts["score, around the incident"], charts["bar, score, around the incident"]
    lines = charts["When"]["data"][0], silence["data"][0], fault["data"][3]
    assert [line["y"].count(None) for line in lines] == [1, 1, 1]
    assert silence["layout"]["shapes"][0]["label"]["text"] == "silent"
    assert re.findall('<i class="(\\w+)" style', body_of(report))[:3] == [
        "learning",
        "quiet",
        "silent",
    ]


def test_thinning_a_long_incident_breaks_no_line(tmp_path):
    frame = healthy(9000).assign(time=1.8e9 + np.arange(9000))
    frame.loc[5000:8000, ["bar", "flow", "temp"]] += 30
    figure = next(
        one
        for title, one in figures_in(report_of("detect", frame, tmp_path)).items()
        if "around" in title
    )
    assert all(None not in line["y"] and len(line["y"]) < 2500 for line in figure["data"])


@pytest.mark.parametrize(("spelling", "zone"), [("%F %T", ""), ("%FT%TZ", " UTC"), ("%s", " UTC")])
def test_a_time_with_no_zone_is_given_none(tmp_path, spelling, zone):
    times = pd.date_range("2026-03-02", periods=900, freq="s")
    frame = healthy(900).assign(
        time=times.as_unit("s").astype("int64") if spelling == "%s" else times.strftime(spelling)
    )
    frame.loc[800:, "bar"] += 30
    body = body_of(report_of("detect", frame, tmp_path)).partition("</header>")[2]
    assert f"2026-03-02 00:13:20{zone}, for" in body and ("UTC" in body) == bool(zone)


def test_a_file_that_was_read_only_in_part_gets_no_all_clear(tmp_path):
    lines = healthy(1500).to_csv(index=False).splitlines()
    lines[700:] = [line + ",1,2" for line in lines[700:]]
    (tmp_path / "in.csv").write_text("\n".join(lines))
    caveat = "but 801 of 1,500 lines could not be read"
    assert caveat in run("detect", tmp_path / "in.csv", "--out", tmp_path)
    assert verdicts_of(tmp_path / "report.html") == [("doubt", f"No incidents, {caveat}")]


def test_nor_does_a_log_whose_attacks_were_missed(tmp_path):
    frame = healthy(3000).assign(label=["normal"] * 2900 + ["scan"] * 100)
    [(tone, headline)] = verdicts_of(report_of("detect", frame, tmp_path))
    assert tone == "doubt" and "of the 100 rows labelled anomalous raised no alarm" in headline


def test_alarms_at_the_rate_of_chance_get_no_red_banner(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 3)), columns=list("abc"))
    report = report_of("simulate", frame, tmp_path, "--nodes", 2)
    assert verdicts_of(report)[1] == ("good", "No more alarms than chance gives")


def test_every_gateway_is_in_the_table_and_long_names_stay_apart_on_a_phone(visit, tmp_path):
    names = [f"plant/building-A/floor-1/line-3/pump-{k:02}/sensor" for k in range(30)]
    frame = healthy(9000).assign(site=np.repeat(names, 300), label="normal")
    frame.loc[::10, "label"] = [f"attack of the kind {k % 14}" for k in range(900)]
    frame.loc[: 29 * 300 - 1 : 10, "bar"] += 30 + 5 * (np.arange(870) % 14)
    report = report_of("simulate", frame, tmp_path, "--node", "site", "--device", "none")
    tab = visit(report.as_uri(), viewport=PHONE)
    rows = tab.locator("#every-gateway tbody th")
    assert sorted(rows.all_inner_texts()) == names
    draw_all(tab)
    recalls = tab.get_by_label("Chart: Recall").first.locator(".ytick text, .annotation-text")
    assert len(labels := set(recalls.all_text_contents())) == 24 and "…pump-29/…" in labels
    assert overprinted(tab) == []
    for width in 390, 1200:
        tab.set_viewport_size({"width": width, "height": 800})
        cut = "[...document.querySelectorAll('.scroll')].filter(s => s.scrollWidth > s.clientWidth)"
        assert tab.evaluate(f"{cut}.map(s => s.ariaLabel)") == []
    tab.get_by_label("Search").fill("pump-29")
    expect(tab.locator("#every-gateway tbody tr:visible")).to_have_count(1)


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
    with closing(RunReport(tmp_path)) as recording:
        tracemalloc.start()
        for first in range(0, 1_000_000, len(rows)):
            batch = batch_of(rows.copy(), first=first)
            recording.add(batch, np.where(batch.lines == 654_321, 0.97, 0.1))
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        report = recording.write(pipeline, Findings("long"))
    assert held < 5e6
    assert len(body_of(report)) < 150_000
    scores = figures_in(report)["When"]["data"][0]
    assert scores["y"].count(0.97) == 1
    moment = pd.Timestamp(scores["x"][scores["y"].index(0.97)]).timestamp()
    assert abs(moment - batch_of(rows, first=654_321).times[0]) < 1000
