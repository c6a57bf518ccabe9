import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fedgrav import Detector
from fedgrav.cli import main
from fedgrav.pipeline import Pipeline
from tests.pipeline.plant import dated, healthy, site


@pytest.fixture
def detect(monkeypatch, capsys, tmp_path):
    """Runs the command in a scratch folder, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def detect(*arguments):
        monkeypatch.setattr(sys, "argv", ["fedgrav", "detect", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return detect


def pumps(n_rows=1_500, names=("north", "south"), day="2026-03-02", fault=slice(1_000, 1_099)):
    """The last pump's pressure is high on the rows of `fault`, which are labelled."""
    times = pd.date_range(day, periods=n_rows, freq="s")
    frames = [
        healthy(n_rows, seed).round(2).assign(time=times, pump=name, label="normal")
        for seed, name in enumerate(names)
    ]
    frames[-1].loc[fault, ["bar", "label"]] = 75, "blocked"
    return pd.concat(frames).sort_values("time", kind="stable")


def write(frame, name="in.csv"):
    frame.to_csv(name, index=False)
    return name


def test_it_lists_the_incident_and_what_it_assumed(detect):
    status, out, err = detect(write(pumps()))
    assert (status, err) == (0, "")
    assert "assumed normal: each device's first 400 rows (lines 2 to 801)" in out
    assert "extrapolated" in out
    assert "1 incident (1 high)" in out
    [line] = [line for line in out.splitlines() if "south" in line]
    assert "2026-03-02 00:16:40" in line
    assert "bar 75, usually 4" in line
    assert "recall 100.0% (100 of 100)" in out


def test_it_says_how_many_incidents_came_while_the_week_was_being_learnt(detect):
    readings = site(20, period=900)
    for day in 6, 17:
        readings.loc[day : day + 0.2, "bar"] += 3
    _, out, _ = detect(write(readings.assign(time=dated(readings).times)))
    assert "2 incidents" in out and "1 of the incidents began in the first two weeks" in out
    assert "two weeks" not in detect("in.csv", "--train-rows", "500")[1]


def test_json_and_the_out_folder_hold_the_same_incidents(detect):
    _, out, err = detect(write(pumps()), "--json", "--out", "results")
    assert out == Path("results/incidents.jsonl").read_text()
    record = json.loads(out)
    assert (record["device"], record["start"]) == ("south", "2026-03-02T00:16:40Z")
    assert record["reasons"][0]["seen"] == 75
    assert "assumed normal" in err


def test_scores_have_a_line_for_each_row_and_no_formula(detect):
    lines = pumps(names=("=1+1", "south")).to_csv(index=False).splitlines()
    lines[1_500] += ",one,too,many"
    Path("in.csv").write_text("\n".join(lines))
    _, out, _ = detect("in.csv", "--scores", "scores.csv")
    scores = pd.read_csv("scores.csv", index_col="line")
    assert "line 1501" in out
    assert scores.index.tolist() == list(range(2, 3_002))
    assert scores.verdict[[2, 1_501, 2_003]].tolist() == ["warming up", "unread", "anomaly"]
    assert set(scores.device.dropna()) == {"'=1+1", "south"}
    assert ((scores.score > 0.5) == (scores.verdict == "anomaly")).all()


def test_labels_reach_no_score(detect):
    detect(write(pumps()), "--scores", "a.csv")
    detect(write(pumps().assign(label="blocked")), "--scores", "b.csv")
    assert pd.read_csv("a.csv").score.equals(pd.read_csv("b.csv").score)


def test_it_warns_when_labels_contradict_the_warm_up(detect):
    _, out, _ = detect(write(pumps(fault=slice(100, 149))))
    assert "warning: 50 of the 800 rows assumed normal are labelled anomalous" in out


@pytest.mark.parametrize("n_rows", [0, 1, 10])
def test_a_short_file_is_warming_up_and_not_normal(detect, n_rows):
    status, out, _ = detect(write(pumps(names=["north"])[:n_rows]))
    assert status == 0
    assert f"warming up, so nothing was judged: it needs {30 - n_rows} more rows" in out
    assert "No incidents" not in out


@pytest.mark.parametrize("history", [("--train", "monday.csv"), ("--model", "saved")])
def test_an_earlier_file_spares_the_warm_up(detect, history):
    detect(write(pumps(fault=[]), "monday.csv"), "--out", "saved")
    today = write(pumps(200, day="2026-03-09", fault=slice(5, 50)))
    _, out, _ = detect(today, *history, "--json", "--scores", "scores.csv")
    assert [json.loads(line)["start"] for line in out.splitlines()] == ["2026-03-09T00:00:05Z"]
    assert pd.read_csv("scores.csv").score.notna().all()


def test_train_rows_are_learnt_and_not_scored(detect):
    _, out, _ = detect(write(pumps()), "--train-rows", "1200", "--scores", "scores.csv")
    assert "assumed normal: the 1,200 rows on lines 2 to 1,201" in out
    assert np.array_equal(pd.read_csv("scores.csv").score.isna(), np.arange(3_000) < 1_200)


def test_a_device_that_stops_before_the_others_is_silent(detect):
    frame = pumps(fault=[])
    _, out, _ = detect(write(frame[(frame.pump == "north") | (frame.index < 900)]), "--json")
    record = json.loads(out)
    assert (record["device"], record["kind"], record["open"]) == ("south", "silence", True)


def test_names_cannot_steer_the_terminal(detect):
    _, out, _ = detect(write(pumps(names=("north", "so\x1b[2Juth"))))
    assert "so\\x1b[2Juth" in out
    assert "\x1b" not in out


def test_standard_input_gives_what_the_file_does(detect):
    _, out, _ = detect(write(pumps()), "--json")
    command = [sys.executable, "-c", "from fedgrav.cli import main; main()", "detect", "--json"]
    piped = subprocess.run(
        command, input=Path("in.csv").read_text(), capture_output=True, text=True
    )
    found, expected = json.loads(piped.stdout), json.loads(out)
    # A kernel that was just compiled and one from the cache can differ in the last digit.
    assert found == expected | {"score": pytest.approx(expected["score"], abs=1e-5)}
    assert "incident 1 opened (south" in piped.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.csv", "absent.csv: No such file"),
        ("empty.csv", "empty"),
        ("binary", "binary"),
        ("in.csv --time when", "no column 'when'"),
        ("in.csv --window fast", "a window is"),
        ("in.csv --time none --window 5min", "needs a time column"),
        ("in.csv --false-alarm-rate 2", "must lie in"),
        ("in.csv --train in.csv --train-rows 9", "not both"),
        ("in.csv --train other.csv", "none of the readings"),
        ("in.csv --model in.csv", "not a fedgrav Pipeline"),
        ("in.csv --scores in.csv", "would be overwritten"),
        ("in.csv --scores no/folder.csv", "No such file"),
        ("crowd.csv", "limit of 2,000 devices"),
    ],
)
def test_bad_input_gets_one_line(detect, arguments, cause):
    write(pumps(50))
    write(healthy(50, names=["rpm"]), "other.csv")
    write(healthy(2_001).assign(device_id=[f"d{k}" for k in range(2_001)]), "crowd.csv")
    Path("empty.csv").touch()
    Path("binary").write_bytes(bytes(range(256)) * 9)
    status, out, err = detect(*arguments.split())
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert cause in err


def test_a_history_that_takes_every_row_is_not_called_a_warm_up(detect):
    _, out, _ = detect(write(pumps()), "--train-rows", "999999")
    assert "no row is left after the history" in out


def test_a_device_with_no_readings_costs_no_other_its_incident(detect):
    frame = pumps(names=("dead", "south"))
    frame.loc[frame["pump"] == "dead", frame.columns.difference(["time", "pump", "label"])] = None
    write(frame)
    status, output, _ = detect("in.csv")
    assert status == 0
    assert "not watched: dead: a device with no readings" in output
    assert "south" in output


def test_a_name_that_the_terminal_cannot_show_is_spelt_out(tmp_path):
    write(pumps(names=("north", "ポンプ")), tmp_path / "in.csv")
    done = subprocess.run(
        [Path(sys.executable).with_name("fedgrav"), "detect", tmp_path / "in.csv"],
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
        check=True,
    )
    assert rb"\u30dd" in done.stdout


def write_site(readings):
    times = pd.to_datetime(dated(readings).times, unit="s", utc=True)
    return write(readings.assign(time=times))


def test_a_stream_scores_the_same_through_the_command_a_pipeline_and_a_detector(detect):
    readings = site(6)
    readings.loc[5.25:5.5, "bar"] += 2
    detect(write_site(readings), "--train-rows", "1000", "--scores", "scores.csv")
    pipeline, rows = Pipeline(), dated(readings)
    pipeline.teach(rows.take(slice(1_000)))
    scores = pipeline.feed(rows.take(slice(1_000, None))).scores
    frame = readings.set_index(pd.to_datetime(rows.times, unit="s"))
    detector = Detector(window="auto", random_state=0).fit(frame[:1_000])
    assert (scores > 0.5).any()
    np.testing.assert_allclose(pd.read_csv("scores.csv").score[1_000:], scores, atol=1e-4)
    np.testing.assert_allclose(detector.watch(frame[1_000:]), scores, atol=1e-4)


def test_it_says_what_it_took_each_column_for_and_shows_the_sites_own_time(detect):
    readings = site(6)
    readings.loc[5.5:5.75, "flow"] += 60
    readings["litres"] = readings.pop("flow").cumsum() / 12
    zone = "--timezone", "America/New_York"
    _, out, err = detect(write_site(readings), *zone, "--json", "--out", "results")
    record = json.loads(out)
    assert (record["start"], record["timezone"]) == ("2027-03-20T08:00:00-04:00", zone[1])
    assert (record["reasons"][0]["per"], round(record["reasons"][0]["seen"], -1)) == ("hour", 90)
    assert "judged by their rate: litres" in err
    assert "2027-03-20 08:00:00  14:00:00 (6 h)" in err
    assert "2027-03-20 08:00:00 America/New_York" in Path("results/report.html").read_text()
    _, out, _ = detect("in.csv", "--kind", "lit*=level", "--kind", "liters=total")
    assert "judged by their rate" not in out
    assert re.findall(r"--kind (.*) matches no", out) == ["liters=total"]


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--kind=bar", "COLUMN=KIND"),
        ("--kind=bar=sum", "the kinds are level, total"),
        ("--timezone=Mars/Olympus", "Mars/Olympus"),
    ],
)
def test_a_bad_kind_or_zone_gets_one_line(detect, option, cause):
    status, _, err = detect(write(pumps(10)), option)
    assert (status, err.count("\n"), cause in err) == (1, 1, True)
